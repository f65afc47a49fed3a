"""A pool never hands out memory that another allocation still has.

ROCm 7 backs a pool with chunks, whose size the first allocation here reveals. The second has the size that
puts a small one at the very start of the third chunk. The small one is freed, and a whole chunk is allocated
and written to. The small one's neighbour must keep its bytes. Any mix of sizes that adds up to a chunk's
start will do the same.

The public report is an earlier fix of the faulty test, which was never merged. It does not say that data is
lost.
"""

from hip_regress import Bug, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipMemPoolAttrReservedMemCurrent

FIRST = 4 * MiB
PADDING = 256  # what the pool adds to each allocation


@reproducer("POOL-027")
@variants(offset={"at a chunk's start": 0, "inside a chunk": control(MiB)})
def test_neighbour_keeps_its_bytes(worker: Worker, offset: int) -> None:
    pool = worker.hipDeviceGetDefaultMemPool()
    worker.hipMallocAsync(FIRST)
    chunk = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent)
    worker.hipMallocAsync(2 * chunk + offset - FIRST - 2 * PADDING)
    small, neighbour = worker.hipMallocAsync(MiB), worker.hipMallocAsync(MiB)
    worker.write(neighbour, MiB, 0xA1)
    with under_test():
        worker.hipFreeAsync(small)
        worker.hipMemsetAsync(worker.hipMallocAsync(chunk), 0xB2, FIRST)
        worker.expect_bytes(neighbour, MiB, 0xA1)


case_notes(
    test_neighbour_keeps_its_bytes,
    reports=["https://github.com/ROCm/rocm-systems/pull/1840"],
    known=[
        Bug(
            Wrong("bytes"),
            title="hipMallocAsync hands out memory that another allocation still has",
            trigger=When(
                "hipFreeAsync",
                made_by="hipMallocAsync",
                unseen="on a block that begins exactly where a chunk does",
            ),
            since="7.0",
            fixed_in="7.11",
            fix="https://github.com/ROCm/rocm-systems/pull/1848",
            cause="VmHeap::Alloc keeps an allocation off a chunk's own address, but its test, "
            "offset & ~kChunkSize, works only for the first two chunks. At any other, MemObjMap keeps the "
            "chunk's entry, so the pool takes the allocation for a block of 32 MiB, and reuses it as one.",
            where="VmHeap::Alloc in CLR's vmheap.cpp",
        )
    ],
    workaround="Set DEBUG_HIP_MEM_POOL_VMHEAP=0.",
)

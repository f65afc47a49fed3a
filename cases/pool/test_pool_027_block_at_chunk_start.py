"""A pool never hands out memory that another allocation still has.

ROCm 7 backs a pool with chunks of 32 MiB. The first allocation here has the size that puts a small one at the
very start of the third chunk. The small one is freed, and a large one is allocated and filled. The small
one's neighbour must keep its bytes. Any mix of sizes that adds up to a chunk's start will do the same.

The public report is a fix of the faulty test that was never merged. It does not say that data is lost.
"""

from hip_regress import Bug, MiB, Worker, Wrong, case_notes, control, reproducer, under_test, variants

CHUNK = 32 * MiB
PADDING = 256  # what the pool adds to each allocation


@reproducer("POOL-027")
@variants(start={"at a chunk's start": 2 * CHUNK, "inside a chunk": control(2 * CHUNK + MiB)})
def test_neighbour_keeps_its_bytes(worker: Worker, start: int) -> None:
    worker.hipMallocAsync(start - PADDING)
    small, neighbour = worker.hipMallocAsync(MiB), worker.hipMallocAsync(MiB)
    worker.write(neighbour, MiB, 0xA1)
    with under_test():
        worker.hipFreeAsync(small)
        worker.hipMemsetAsync(worker.hipMallocAsync(CHUNK), 0xB2, CHUNK)
        worker.expect_bytes(neighbour, MiB, 0xA1)


case_notes(
    test_neighbour_keeps_its_bytes,
    reports=["https://github.com/ROCm/rocm-systems/pull/1840"],
    known=[
        Bug(
            Wrong("bytes"),
            since="7.0",
            cause="VmHeap::Alloc keeps an allocation off a chunk's own address, but its test, "
            "offset & ~kChunkSize, works only for the first two chunks. At any other, MemObjMap keeps the "
            "chunk's entry, so the pool takes the allocation for a block of 32 MiB, and reuses it as one.",
            checked_to="7.2.4",
        )
    ],
    workaround="Set DEBUG_HIP_MEM_POOL_VMHEAP=0.",
)

"""A small allocation does not take up a large freed block.

The report's program ran out of memory with hipMallocAsync where hipMalloc did not. That this is why is our
inference: a 1 MiB request gets a whole freed 1 GiB block, which is then lost to the next large request.
"""

from hip_regress import Bug, GiB, MiB, When, Worker, Wrong
from hip_regress import case_notes, expect, reproducer, under_test
from hip_regress import hipMemPoolAttrReleaseThreshold, hipMemPoolAttrUsedMemCurrent


@reproducer("POOL-002")
def test_small_request_uses_little(worker: Worker) -> None:
    pool, stream = worker.hipDeviceGetDefaultMemPool(), worker.hipStreamCreate()
    worker.hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, 2**64 - 1)
    worker.hipFreeAsync(worker.hipMallocAsync(GiB, stream), stream)
    worker.hipStreamSynchronize(stream)
    with under_test():
        worker.hipMallocAsync(MiB, stream)
        worker.hipStreamSynchronize(stream)
        used = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemCurrent)
        expect("used memory", used, at_least=MiB, at_most=2 * MiB)


case_notes(
    test_small_request_uses_little,
    reports=[
        "https://github.com/ROCm/hip/issues/3775",
        "https://github.com/kokkos/kokkos/issues/8008",
        "https://github.com/ROCm/clr/commit/cd59d971f",
    ],
    known=[
        Bug(
            Wrong("used memory"),
            title="hipMallocAsync gives a small request the whole of a large freed block",
            trigger=When(
                "hipMemPoolGetAttribute",
                given={"attribute": hipMemPoolAttrUsedMemCurrent},
                earlier="hipFreeAsync",
            ),
            since="6.2",
            fixed_in="7.0",
            cause="Heap::FindMemory takes a free block of any greater size, and never splits it.",
            where="Heap::FindMemory in CLR's hip_mempool_impl.cpp",
            reported_on=["6.3.3"],
        )
    ],
    workaround="Call hipMemPoolTrimTo after freeing large blocks, or allocate them with hipMalloc.",
)

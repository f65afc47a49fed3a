"""A trim releases a pool's memory, however large its allocations were.

A program takes an eighth of the GPU in one allocation, as for a model's weights. It raises the pool's
threshold, frees the buffer and trims the pool to nothing. The trim succeeds and releases nothing, unless the
pool has also made a smaller allocation at some time.

We found this in the source, and know of no public report.
"""

from hip_regress import Bug, GiB, Leak, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipMemPoolAttrReleaseThreshold, hipMemPoolAttrReservedMemCurrent


@reproducer("POOL-037")
@variants(is_large={"an eighth of the GPU": True, "256 MiB": control(False)})
def test_trim_releases_a_large_block(worker: Worker, is_large: bool) -> None:
    pool, stream = worker.hipMemPoolCreate(), worker.hipStreamCreate()
    _, total = worker.hipMemGetInfo()
    buffer = worker.hipMallocFromPoolAsync(total // 8 if is_large else 256 * MiB, pool, stream)
    worker.hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, 2**64 - 1)
    worker.hipFreeAsync(buffer, stream)
    worker.hipStreamSynchronize(stream)
    with under_test():
        worker.hipMemPoolTrimTo(pool, 0)
        reserved = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent)
        expect("memory left after the trim", reserved, equals=0)


case_notes(
    test_trim_releases_a_large_block,
    known=[
        Bug(
            Wrong("memory left after the trim"),
            title="hipMemPoolTrimTo releases nothing from a pool that has made only large allocations",
            trigger=When(
                "hipMemPoolTrimTo",
                after="hipMallocAsync",
                earlier=When("hipMallocAsync", size_from=GiB),
                unseen="on a pool whose allocations were all about an eighth of the GPU, or more",
            ),
            after_effects=[Leak("vram")],
            since="7.0",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/4c9cc6ba30",
            cause="A pool has four heaps of rising size, and makes each when it first needs it. "
            "VmHeapArray::TrimPhysMemory stops at the first heap that has not been made. The smallest spans "
            "an eighth of the GPU's memory, so a larger request passes it by.",
            where="VmHeapArray::TrimPhysMemory in CLR's vmheap.cpp",
        )
    ],
    workaround="Make one small allocation from the pool.",
)

"""A release threshold holds if it is set before the pool's first allocation.

That is when most programs set it. The pool reports the new value, yet gives a freed block back at the next
sync. The report names this fault beside POOL-008's, which needs several blocks.
"""

from hip_regress import Bug, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipMemPoolAttrReleaseThreshold, hipMemPoolAttrReservedMemCurrent

SIZE = 512 * MiB  # several of the chunks in which a pool gives memory back


@reproducer("POOL-039")
@variants(is_set_first={"before the allocation": True, "after it": control(False)})
def test_early_threshold_holds(worker: Worker, is_set_first: bool) -> None:
    pool, stream = worker.hipMemPoolCreate(), worker.hipStreamCreate()
    if is_set_first:
        worker.hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, 2**64 - 1)
    buffer = worker.hipMallocFromPoolAsync(SIZE, pool, stream)
    if not is_set_first:
        worker.hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, 2**64 - 1)
    with under_test():
        worker.hipFreeAsync(buffer, stream)
        worker.hipStreamSynchronize(stream)
        reserved = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent)
        expect("reserved memory", reserved, at_least=SIZE)


case_notes(
    test_early_threshold_holds,
    reports=["https://github.com/ROCm/rocm-systems/issues/11690", "https://github.com/ROCm/clr/pull/287"],
    known=[
        Bug(
            Wrong("reserved memory"),
            title="hipMemPoolSetAttribute loses a release threshold that is set before the first allocation",
            trigger=When(
                "hipFreeAsync",
                earlier=When(
                    "hipMemPoolSetAttribute",
                    given={"attribute": hipMemPoolAttrReleaseThreshold},
                    nonzero="value",
                    never="hipMallocAsync",
                ),
            ),
            since="7.0",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/4c9cc6ba30",
            cause="VmHeapArray::SetUnmapThreshold passes the value only to the heaps that exist. A heap is "
            "made by the first allocation that needs it, and keeps a threshold of 0.",
            where="VmHeapArray::SetUnmapThreshold in CLR's vmheap.cpp",
            reported_on=["7.2.1"],
        )
    ],
    workaround="Set the threshold again after the first allocation.",
)

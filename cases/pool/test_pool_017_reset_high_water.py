"""A pool's reserved high-water mark can be reset.

A program that measures each phase's peak sets hipMemPoolAttrReservedMemHigh to 0 between phases. Here the
pool grows and is emptied, and after the reset the mark must have forgotten the peak.
"""

from hip_regress import Bug, Error, MiB, When, Worker
from hip_regress import case_notes, expect, reproducer, under_test
from hip_regress import hipErrorInvalidValue, hipMemPoolAttrReservedMemHigh

SIZE = 256 * MiB


@reproducer("POOL-017")
def test_reset_forgets_the_peak(worker: Worker) -> None:
    pool, stream = worker.hipMemPoolCreate(), worker.hipStreamCreate()
    worker.hipFreeAsync(worker.hipMallocFromPoolAsync(SIZE, pool, stream), stream)
    worker.hipStreamSynchronize(stream)
    worker.hipMemPoolTrimTo(pool, 0)
    expect("peak", worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemHigh), at_least=SIZE)
    with under_test():
        worker.hipMemPoolSetAttribute(pool, hipMemPoolAttrReservedMemHigh, 0)
        mark = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemHigh)
        expect("mark after the reset", mark, at_most=SIZE // 4)  # a pool may keep a chunk


case_notes(
    test_reset_forgets_the_peak,
    reports=["https://github.com/ROCm/clr/pull/30"],
    known=[
        Bug(
            Error("hipMemPoolSetAttribute", hipErrorInvalidValue),
            title="hipMemPoolSetAttribute refuses to reset the reserved high-water mark",
            trigger=When("hipMemPoolSetAttribute", given={"attribute": hipMemPoolAttrReservedMemHigh}),
            fixed_in="6.1",
            fix="https://github.com/ROCm/clr/commit/3e6b4a528",
            cause="MemoryPool::SetAttribute lacks a break, and runs on into the refusal of a read-only "
            "attribute.",
            where="MemoryPool::SetAttribute in CLR's hip_mempool_impl.cpp",
        )
    ],
    workaround="Read hipMemPoolAttrReservedMemCurrent after each allocation, and keep the peak yourself.",
)

"""After a reset, a pool's high-water marks still count the memory that it holds.

A program measures the peak of each phase, and resets the mark in between. If a phase only uses a buffer that
it already has, the peak is that buffer.

That is what CUDA does. HIP's manual says only that a mark can be reset to zero, so it does not promise this.
Our hunt found the difference, and we know of no public report.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue, hipMemPoolAttrReservedMemHigh, hipMemPoolAttrUsedMemHigh

SIZE = 64 * MiB


@reproducer("POOL-029")
@variants(phase=["reserved", "used", control("used, in a phase that allocates")])
def test_mark_covers_what_is_held(worker: Worker, phase: str) -> None:
    mark = hipMemPoolAttrReservedMemHigh if phase == "reserved" else hipMemPoolAttrUsedMemHigh
    pool = worker.hipMemPoolCreate()
    buffer = worker.hipMallocFromPoolAsync(SIZE, pool)
    worker.hipDeviceSynchronize()
    with under_test():
        worker.hipMemPoolSetAttribute(pool, mark, 0)
        if "allocates" in phase:
            worker.hipMallocFromPoolAsync(MiB, pool)
        worker.write(buffer, MiB, 0xA1)
        expect("the phase's peak", worker.hipMemPoolGetAttribute(pool, mark), at_least=SIZE)


TOO_LOW = Wrong("the phase's peak")
WHERE = "MemoryPool::SetAttribute in CLR's hip_mempool_impl.cpp"
CAUSE = (
    "MemoryPool::SetAttribute sets the mark to 0, and not to the present figure. Only a later allocation "
    "raises it again."
)
TRIGGER = When("hipMemPoolGetAttribute", Fact.MARK_RESET)

case_notes(
    test_mark_covers_what_is_held,
    known=[
        Bug(
            TOO_LOW,
            title="hipMemPoolSetAttribute resets the reserved high-water mark to 0, not to what is held",
            trigger=[
                TRIGGER,
                When(
                    "hipMemPoolGetAttribute",
                    given={"attribute": hipMemPoolAttrReservedMemHigh},
                    after="hipMemPoolSetAttribute",
                ),
            ],
            variant="reserved",
            since="6.2",
            cause=CAUSE,
            where=WHERE,
            checked_to="10.0",
            unpromised=True,
        ),
        Bug(
            TOO_LOW,
            title="hipMemPoolSetAttribute resets the used high-water mark to 0, not to what is in use",
            trigger=TRIGGER,
            variant="used",
            cause=CAUSE,
            where=WHERE,
            checked_to="10.0",
            unpromised=True,
        ),
    ],
    blocked_by={"POOL-017": Error("hipMemPoolSetAttribute", hipErrorInvalidValue)},
    workaround="Take the larger of the mark and the present figure, read at the reset.",
)

"""Recording an unfinished interprocess event again does not wait for the GPU.

A producer that runs ahead of its GPU records one event after each batch. If the record blocks, and the GPU's
work needs something more from that thread, the program hangs.

HIP's manual leaves a record of an unfinished event undefined, so this is a difference. CUDA's allows it.
"""

from hip_regress import Bug, Fact, Hang, When, Worker
from hip_regress import case_notes, control, reproducer, rounds, under_test, variants
from hip_regress import hipEventDisableTiming, hipEventInterprocess


@reproducer("EVENT-016")
@variants(records=["twice", "33 times", control("a plain event, 33 times")])
def test_record_returns_at_once(worker: Worker, records: str) -> None:
    shared = 0 if records.startswith("a plain event") else hipEventInterprocess
    event, stream = worker.hipEventCreateWithFlags(shared | hipEventDisableTiming), worker.hipStreamCreate()
    gate = worker.hold(stream)
    with under_test(), worker.does_not_wait_for(gate):
        for _ in rounds(2 if records == "twice" else 33):
            worker.hipEventRecord(event, stream)
    worker.release(gate)
    worker.hipEventSynchronize(event)


SHARED = {"flags": hipEventInterprocess}

case_notes(
    test_record_returns_at_once,
    reports=["https://github.com/ROCm/rocm-systems/pull/6786"],
    known=[
        Bug(
            Hang("hipEventRecord"),
            title="hipEventRecord blocks on an interprocess event that has 32 unfinished records",
            trigger=When("hipEventRecord", Fact.PENDING, made_with=SHARED, after="hipEventRecord", times=32),
            variant="33 times",
            since="7.2",  # or earlier in 7.x, with the end of EVENT-001
            fixed_in="7.14",
            cause="IPCEvent::enqueueRecordCommand takes the next of a ring of 32 signals, and sleeps until "
            "the GPU has finished with it.",
            where="IPCEvent::enqueueRecordCommand in CLR's hip_event_ipc.cpp",
            unpromised=True,
        ),
        Bug(
            Hang("hipEventRecord"),
            title="hipEventRecord blocks until an interprocess event's last record has finished",
            trigger=When("hipEventRecord", Fact.RECORD_HELD, made_with=SHARED),
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/4e4809ab3a",
            cause="The event has only one signal now. IPCEvent::enqueueRecordCommand, in hip_event_ipc.cpp, "
            "waits on purpose for the last record before it arms that signal again.",
            where="IPCEvent::enqueueRecordCommand in CLR's hip_event_ipc.cpp",
            unpromised=True,
            checked_to="10.0",
        ),
    ],
    workaround="Give each batch that is in flight an event of its own.",
)

"""Destroying an unfinished interprocess event holds up neither the caller nor the null stream.

The manual says that hipEventDestroy returns at once, even if the event's work is not done. That work is on a
non-blocking stream here, so a synchronization of the null stream has nothing to wait for either.

AMD took the wait out of hipEventDestroy. We know of no report that it moved to the null stream.
"""

from hip_regress import NULL, Bug, Fact, Hang, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipEventDisableTiming, hipEventInterprocess, hipStreamNonBlocking


@reproducer("EVENT-017")
@variants(shared={"interprocess event": hipEventInterprocess, "plain event": control(0)})
def test_destroy_leaves_no_wait(worker: Worker, shared: int) -> None:
    event = worker.hipEventCreateWithFlags(shared | hipEventDisableTiming)
    stream = worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
    gate = worker.hold(stream)
    worker.hipEventRecord(event, stream)
    with under_test(), worker.does_not_wait_for(gate):
        worker.hipEventDestroy(event)
        worker.hipStreamSynchronize(NULL)
    worker.release(gate)
    worker.hipStreamSynchronize(stream)


TRIGGER = When("hipEventDestroy", Fact.PENDING, made_with={"flags": hipEventInterprocess})
DEFERRED_CLEANUP = "https://github.com/ROCm/rocm-systems/commit/e83d2ae1bd"

case_notes(
    test_destroy_leaves_no_wait,
    known=[
        Bug(
            Hang("hipEventDestroy"),
            title="hipEventDestroy blocks until an interprocess event's work has finished",
            trigger=TRIGGER,
            since="7.14",
            fixed_in="10.0",
            fix=DEFERRED_CLEANUP,
            cause="~IPCEvent waits for the last record before it destroys the shared signal.",
            where="IPCEvent::~IPCEvent in CLR's hip_event_ipc.cpp",
        ),
        Bug(
            Hang("hipStreamSynchronize"),
            title="hipEventDestroy of an unfinished interprocess event makes null-stream syncs wait for it",
            trigger=TRIGGER,
            since="10.0",
            introduced_by=DEFERRED_CLEANUP,
            cause="Device::SyncAllStreams, in hip_device.cpp, waits for the signals of destroyed events. It "
            "does so for the null stream too, when it has left the non-blocking streams out.",
            where="Device::SyncAllStreams in CLR's hip_device.cpp",
            checked_to="10.0",
        ),
    ],
    blocked_by={"EVENT-003": Hang("hipEventDestroy")},
    workaround="Destroy an interprocess event only after its work is done.",
)

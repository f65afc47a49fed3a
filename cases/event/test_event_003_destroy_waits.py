"""Destroying a finished interprocess event does not wait for other work.

The report saw pauses of 10 to 100 ms, as long as the kernels on unrelated streams. Here the other stream
stays busy until hipEventDestroy returns, so any such wait shows as a hang.
"""

from hip_regress import Bug, Fact, Hang, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipEventDisableTiming, hipEventInterprocess


@reproducer("EVENT-003")
@variants(kind=["exported event", control("plain event")])
def test_destroy_returns_at_once(worker: Worker, kind: str) -> None:
    shared = hipEventInterprocess if kind == "exported event" else 0
    event = worker.hipEventCreateWithFlags(shared | hipEventDisableTiming)
    if shared:
        worker.hipIpcGetEventHandle(event)
    worker.hipEventRecord(event, worker.hipStreamCreate())
    worker.hipEventSynchronize(event)
    gate = worker.hold(worker.hipStreamCreate())
    with under_test(), worker.does_not_wait_for(gate):
        worker.hipEventDestroy(event)
    worker.release(gate)


case_notes(
    test_destroy_returns_at_once,
    reports=["https://github.com/ROCm/rocm-systems/issues/7520"],
    known=[
        Bug(
            Hang("hipEventDestroy"),
            title="hipEventDestroy of an interprocess event waits for unrelated streams",
            trigger=When("hipEventDestroy", Fact.ANY_STREAM_HELD, made_with={"flags": hipEventInterprocess}),
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/5575",
            cause="IPCEvent's destructor calls ihipHostUnregister on the shared signals, and that waits for "
            "every stream of the device.",
            where="IPCEvent::~IPCEvent in CLR's hip_event.hpp",
            reported_on=["7.2.4"],
        )
    ],
    workaround="Keep interprocess events, and destroy them when the device is idle.",
)

"""An imported event can be destroyed while a stream has yet to wait for it.

A cache server opens a request's event, makes a stream wait for it, and drops it. The manual lets an event be
destroyed while it is in use. The exporter keeps its own event, which is what sets this apart from EVENT-007.

We found this by reading ROCm's source, and know of no report that names it.
"""

from hip_regress import NULL, Bug, Crash, Error, Hang, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorIllegalAddress, hipEventDisableTiming, hipEventInterprocess
from hip_regress import hipStreamNonBlocking


@reproducer("EVENT-012", harmful="it ends in a GPU memory fault where the bug is present")
@variants(is_destroyed={"destroyed": True, "kept": control(False)})
def test_wait_outlives_its_event(producer: Worker, consumer: Worker, is_destroyed: bool) -> None:
    event = producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    imported = consumer.hipIpcOpenEventHandle(producer.hipIpcGetEventHandle(event))
    busy, waiting = producer.hipStreamCreate(), consumer.hipStreamCreateWithFlags(hipStreamNonBlocking)
    batch, backlog = producer.hold(busy), consumer.hold(waiting)
    producer.hipEventRecord(event, busy)
    consumer.hipStreamWaitEvent(waiting, imported)
    producer.release(batch)
    producer.hipEventSynchronize(event)
    with under_test():
        with consumer.does_not_wait_for(backlog):
            if is_destroyed:
                consumer.hipEventDestroy(imported)
            consumer.hipStreamSynchronize(NULL)
        with consumer.waits_for(backlog):
            consumer.hipStreamSynchronize(waiting)


case_notes(
    test_wait_outlives_its_event,
    known=[
        Bug(
            Error("hipStreamSynchronize", hipErrorIllegalAddress),
            Crash("hipStreamSynchronize", "SIGABRT"),
            title="hipEventDestroy of an imported event causes a GPU fault in a stream that waits for it",
            trigger=When("hipEventDestroy", made_by="hipIpcOpenEventHandle", after="hipStreamWaitEvent"),
            after_effects=[Error(code=hipErrorIllegalAddress), Crash(signal="SIGABRT")],
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/20e6861335",
            cause="The barrier that IPCEvent::streamWait queues holds no reference to the shared signal, "
            "which is unmapped under it. ~IPCEvent did that at once. Since commit e83d2ae1bd, "
            "Device::CleanupDeferredIpcSignal does it at the next synchronization of the null stream, or "
            "once 256 such events are destroyed.",
            where="IPCEvent::streamWait in CLR's hip_event_ipc.cpp, and Device::CleanupDeferredIpcSignal in "
            "CLR's hip_device.cpp",
            checked_to="10.0",
        )
    ],
    blocked_by={"EVENT-003": Hang("hipEventDestroy")},
    workaround="Keep an imported event until every stream that waits for it has passed that wait.",
)

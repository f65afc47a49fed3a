"""An interprocess event is not complete before the work ahead of it.

The event is recorded on a busy stream. Until that work ends, a query must say not ready, and a stream that
waits for the event must stay busy. Otherwise a consumer reads a buffer before it is written.

AMD first called this a known limitation, and 6.4.3's source still has it. Reports show these events working
in 7.2; 7.0 or 7.1 may have the change too.
"""

from hip_regress import Bug, Fact, When, Worker, Workers, Wrong
from hip_regress import case_notes, control, fails_with, reproducer, under_test, variants
from hip_regress import hipErrorNotReady, hipEventDisableTiming, hipEventInterprocess


@reproducer("EVENT-001")
@variants(way=["own query", "consumer queries", "consumer waits", control("plain event")])
def test_event_follows_its_stream(producer: Worker, workers: Workers, way: str) -> None:
    shared = 0 if way == "plain event" else hipEventInterprocess
    event = producer.hipEventCreateWithFlags(shared | hipEventDisableTiming)
    watcher, watched = producer, event
    if way.startswith("consumer"):
        watcher = workers.spawn("consumer")
        watched = watcher.hipIpcOpenEventHandle(producer.hipIpcGetEventHandle(event))
    busy, waiting = producer.hipStreamCreate(), watcher.hipStreamCreate()
    gate = producer.hold(busy)
    with under_test():
        producer.hipEventRecord(event, busy)
        if way == "consumer waits":
            watcher.hipStreamWaitEvent(waiting, watched)
            with fails_with(hipErrorNotReady):
                watcher.hipStreamQuery(waiting)
        else:
            with fails_with(hipErrorNotReady):
                watcher.hipEventQuery(watched)
        producer.release(gate)
        watcher.hipEventSynchronize(watched)
        watcher.hipStreamSynchronize(waiting)


case_notes(
    test_event_follows_its_stream,
    reports=["https://github.com/ROCm/hip/issues/3778"],
    known=[
        Bug(
            Wrong("hipEventQuery"),
            Wrong("hipStreamQuery"),
            title="hipEventRecord does not arm an interprocess event, so it is complete before its work",
            trigger=When("hipEventRecord", Fact.OWN_STREAM_HELD, made_with={"flags": hipEventInterprocess}),
            after_effects=[Wrong("bytes")],
            fixed_in="7.2",
            cause="IPCEvent::enqueueRecordCommand arms the shared signal only if the unrecorded_ flag "
            "is set, and since commit 30d649795 it starts clear. Queries and waits read that signal alone.",
            where="IPCEvent::enqueueRecordCommand in CLR's hip_event_ipc.cpp",
        )
    ],
    workaround="Synchronise the producer's stream, then tell the consumer by other means.",
)

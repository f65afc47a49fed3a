"""A stream that waits for an interprocess event is not held up by a later record.

A wait is for the work that the event stood for when hipStreamWaitEvent was called. The manual says that an
imported event behaves like a local one. Here the consumer's stream is slow, and the producer has recorded the
next batch by the time it gets to its wait. If that batch needs the consumer's answer, both wait for ever.

We found this by reading ROCm's source, and know of no report.
"""

from hip_regress import Bug, Fact, Hang, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipEventDisableTiming, hipEventInterprocess
from hip_regress._catalogue.stopped_streams import HANGS, WAITING_CALLS


@reproducer("EVENT-011")
@variants(is_recorded_again={"recorded again": True, "recorded once": control(False)})
def test_wait_keeps_to_its_record(producer: Worker, consumer: Worker, is_recorded_again: bool) -> None:
    event = producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    imported = consumer.hipIpcOpenEventHandle(producer.hipIpcGetEventHandle(event))
    busy, waiting = producer.hipStreamCreate(), consumer.hipStreamCreate()
    first_batch, backlog = producer.hold(busy), consumer.hold(waiting)
    producer.hipEventRecord(event, busy)
    consumer.hipStreamWaitEvent(waiting, imported)
    producer.release(first_batch)
    producer.hipEventSynchronize(event)
    next_batch = producer.hold(busy)
    if is_recorded_again:
        producer.hipEventRecord(event, busy)
    consumer.release(backlog)
    with under_test(), consumer.does_not_wait_for(next_batch):
        consumer.hipStreamSynchronize(waiting)
    producer.release(next_batch)


case_notes(
    test_wait_keeps_to_its_record,
    known=[
        Bug(
            Hang("hipStreamSynchronize"),
            title="hipStreamWaitEvent on an interprocess event also waits for a later record",
            trigger=When(WAITING_CALLS, Fact.OVERTAKEN_WAIT),
            after_effects=HANGS,
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/20e6861335",
            cause="All records of an event share one signal. IPCEvent::streamWait, in hip_event_ipc.cpp, "
            "queues a barrier on it, and enqueueRecordCommand arms it again before that barrier has looked.",
            where="IPCEvent::streamWait in CLR's hip_event_ipc.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Record an event again only after its waiting streams have passed their waits.",
)

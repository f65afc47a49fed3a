"""Opening an event's handle does not wait for the GPU.

A cache server and its client send each other events while both have work queued. In the report, the open
never returned. The report does not say what it waited for, so the case keeps both processes busy.

The reporters later blamed an exporter that destroys its event before the open. That has no defined result, so
the case keeps the event, and a pass does not rule their hang out.
"""

from hip_regress import Bug, Fact, Hang, When, Worker
from hip_regress import case_notes, reproducer, under_test
from hip_regress import hipEventDisableTiming, hipEventInterprocess


@reproducer("EVENT-008")
def test_open_returns_at_once(producer: Worker, consumer: Worker) -> None:
    event = producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    handle = producer.hipIpcGetEventHandle(event)
    stream = producer.hipStreamCreate()
    producers_gate, consumers_gate = producer.hold(stream), consumer.hold(consumer.hipStreamCreate())
    producer.hipEventRecord(event, stream)
    with under_test(), consumer.does_not_wait_for(producers_gate), consumer.does_not_wait_for(consumers_gate):
        imported = consumer.hipIpcOpenEventHandle(handle)
    producer.release(producers_gate)
    consumer.release(consumers_gate)
    consumer.hipEventSynchronize(imported)


case_notes(
    test_open_returns_at_once,
    reports=["https://github.com/LMCache/LMCache/issues/4419"],
    known=[
        Bug(
            Hang("hipIpcOpenEventHandle"),
            title="hipIpcOpenEventHandle hangs while both processes have work queued",
            trigger=When("hipIpcOpenEventHandle", Fact.ANY_STREAM_HELD),
            since="7.14",
            reported_on=["7.14.0"],
            intermittent=True,
        )
    ],
)

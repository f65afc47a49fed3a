"""A stream waits for another process's record, though the stream of an earlier record is gone.

The manual lets either process record a shared event. The owner records it once, on a stream that it then
destroys, and from then on its peer does. The owner's streams must still wait for the peer's work.

We found this by reading ROCm's source, and know of no report.
"""

from hip_regress import Bug, Fact, When, Worker, Wrong
from hip_regress import case_notes, control, fails_with, reproducer, under_test, variants
from hip_regress import hipErrorNotReady, hipEventDisableTiming, hipEventInterprocess


@reproducer("EVENT-014")
@variants(first_stream=["destroyed", control("kept")])
def test_wait_follows_the_peer(producer: Worker, consumer: Worker, first_stream: str) -> None:
    event = consumer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    imported = producer.hipIpcOpenEventHandle(consumer.hipIpcGetEventHandle(event))
    first, waiting = consumer.hipStreamCreate(), consumer.hipStreamCreate()
    consumer.hipEventRecord(event, first)
    consumer.hipStreamSynchronize(first)
    if first_stream == "destroyed":
        consumer.hipStreamDestroy(first)
    busy = producer.hipStreamCreate()
    gate = producer.hold(busy)
    producer.hipEventRecord(imported, busy)
    with under_test():
        consumer.hipStreamWaitEvent(waiting, event)
        with fails_with(hipErrorNotReady):
            consumer.hipStreamQuery(waiting)
    producer.release(gate)
    consumer.hipStreamSynchronize(waiting)


case_notes(
    test_wait_follows_the_peer,
    known=[
        Bug(
            Wrong("hipStreamQuery"),
            title="hipStreamWaitEvent ignores a peer's record if an earlier record's stream was destroyed",
            trigger=When(
                "hipStreamWaitEvent",
                Fact.PENDING,
                made_with={"flags": hipEventInterprocess},
                earlier="hipStreamDestroy",
            ),
            after_effects=[Wrong("bytes")],
            since="7.2",  # The check is older, but until then EVENT-001 hides it.
            introduced_by="https://github.com/ROCm/rocm-systems/commit/a65d07302f",
            cause="hipStreamWaitEvent_common, in hip_stream.cpp, takes an event for complete if the stream "
            "on which this process last recorded it has been destroyed.",
            where="hipStreamWaitEvent_common in CLR's hip_stream.cpp",
            checked_to="10.0",
        )
    ],
    blocked_by={"EVENT-001": Wrong("hipStreamQuery")},
    workaround="Keep every stream on which a shared event was recorded for as long as the event.",
)

"""An interprocess event still orders streams after 32 records.

HIP keeps a ring of 32 signals for each event. A producer that records one event for each batch goes round it.
"""

from hip_regress import Bug, Error, When, Worker, Wrong
from hip_regress import case_notes, fails_with, reproducer, rounds, under_test
from hip_regress import hipErrorInvalidValue, hipErrorNotReady, hipEventDisableTiming, hipEventInterprocess


@reproducer("EVENT-004")
def test_every_record_orders_the_consumer(producer: Worker, consumer: Worker) -> None:
    event = producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    imported = consumer.hipIpcOpenEventHandle(producer.hipIpcGetEventHandle(event))
    busy, waiting = producer.hipStreamCreate(), consumer.hipStreamCreate()

    def record_and_wait(times: int) -> None:
        for _ in rounds(times):
            gate = producer.hold(busy)
            producer.hipEventRecord(event, busy)
            consumer.hipStreamWaitEvent(waiting, imported)
            with fails_with(hipErrorNotReady):
                consumer.hipStreamQuery(waiting)
            producer.release(gate)
            consumer.hipStreamSynchronize(waiting)

    record_and_wait(32)
    with under_test():
        record_and_wait(8)


case_notes(
    test_every_record_orders_the_consumer,
    reports=[
        "https://github.com/ROCm/rocm-systems/pull/1949",
        "https://github.com/ROCm/rocm-systems/pull/11511",
    ],
    known=[
        Bug(
            Error("hipStreamWaitEvent", hipErrorInvalidValue),
            title="hipStreamWaitEvent fails on an interprocess event after 32 records",
            trigger=When(
                "hipStreamWaitEvent",
                made_with={"flags": hipEventInterprocess},
                after="hipEventRecord",
                times=33,
            ),
            since="7.0",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/5575",
            cause="IPCEvent::streamWait indexes the ring with the count of records, without a modulo.",
            where="IPCEvent::streamWait in CLR's hip_event_ipc.cpp",
            reported_on=["7.2.4"],
        )
    ],
    blocked_by={"EVENT-001": Wrong("hipStreamQuery")},
    workaround="Replace the event with a new one before its 33rd record.",
)

"""An imported event can be waited for after its exporter has destroyed it.

A cache server records an event, sends its handle and drops the event. In the report, that now and then
ended in a GPU memory fault, with ROCm 7.14 but not with 7.2.3 or 7.13.

This is disputable: CUDA's manual leaves the use of such an event undefined, and the reporters changed their
program. The case asks only that an event which was opened in time, and has finished, stays finished.
"""

from hip_regress import Bug, Crash, Fact, When, Worker
from hip_regress import case_notes, reproducer, under_test
from hip_regress import hipEventDisableTiming, hipEventInterprocess


@reproducer(
    "EVENT-007",
    harmful="it is reported to end in a GPU memory fault",
    no_cuda_reference="CUDA's manual leaves the use of such an event undefined",
)
def test_import_outlives_the_exporters_event(producer: Worker, consumer: Worker) -> None:
    event = producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    imported = consumer.hipIpcOpenEventHandle(producer.hipIpcGetEventHandle(event))
    producer.hipEventRecord(event, producer.hipStreamCreate())
    producer.hipEventSynchronize(event)
    producer.hipEventDestroy(event)
    stream = consumer.hipStreamCreate()
    with under_test():
        consumer.hipStreamWaitEvent(stream, imported)
        consumer.hipStreamSynchronize(stream)
        consumer.hipEventQuery(imported)
        consumer.hipEventDestroy(imported)


case_notes(
    test_import_outlives_the_exporters_event,
    reports=["https://github.com/LMCache/LMCache/pull/4640"],
    known=[
        # ROCr aborts at the fault, in whichever of these calls is under way as the GPU begins its wait.
        Bug(
            Crash("hipStreamWaitEvent", "SIGABRT"),
            Crash("hipStreamSynchronize", "SIGABRT"),
            title="hipStreamWaitEvent ends in a GPU fault once the event's exporter has destroyed it",
            trigger=When("hipStreamWaitEvent", Fact.OWNER_LET_GO),
            since="7.14",
            reported_on=["7.14.0"],
            intermittent=True,
        )
    ],
    workaround="Keep the exported event until every importer has said that it is done with it.",
)

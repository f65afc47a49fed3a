"""An importer that destroys its event does not cut off later importers.

A cache server opens the producer's event for each request, and destroys it afterwards. In the report, only
the first of its waits ever blocked.
"""

from hip_regress import Bug, When, Worker, Workers, Wrong
from hip_regress import case_notes, fails_with, reproducer, under_test
from hip_regress import hipErrorNotReady, hipEventDisableTiming, hipEventInterprocess


@reproducer("EVENT-005")
def test_later_importer_follows_the_event(producer: Worker, consumer: Worker, workers: Workers) -> None:
    latecomer = workers.spawn("latecomer")
    event = producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    handle = producer.hipIpcGetEventHandle(event)
    busy = producer.hipStreamCreate()

    def open_follow_and_destroy(importer: Worker) -> None:
        imported = importer.hipIpcOpenEventHandle(handle)
        gate = producer.hold(busy)
        producer.hipEventRecord(event, busy)
        with fails_with(hipErrorNotReady):
            importer.hipEventQuery(imported)
        producer.release(gate)
        importer.hipEventSynchronize(imported)
        importer.hipEventDestroy(imported)

    open_follow_and_destroy(consumer)
    with under_test():
        open_follow_and_destroy(latecomer)


case_notes(
    test_later_importer_follows_the_event,
    reports=["https://github.com/ROCm/rocm-systems/pull/11511"],
    known=[
        Bug(
            Wrong("hipEventQuery"),
            title="hipEventDestroy in one importer cuts later importers off from an interprocess event",
            trigger=When("hipIpcOpenEventHandle", after="hipEventDestroy"),
            since="7.0",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/5575",
            cause="IPCEvent's destructor unlinks the shared memory in importers too. "
            "The next open then creates an empty event of the same name, which is always complete.",
            where="IPCEvent::~IPCEvent in CLR's hip_event.hpp",
            reported_on=["7.2.x"],
        )
    ],
    blocked_by={"EVENT-001": Wrong("hipEventQuery")},
    workaround="Keep each imported event for as long as the producer uses it.",
)

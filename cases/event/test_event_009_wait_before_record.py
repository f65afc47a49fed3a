"""An interprocess event that has not been recorded yet counts as complete.

Such an event stands for no work, so a stream's wait has nothing to do, and the manual says that a query
succeeds. A consumer meets this when it waits at the top of its loop, before the producer's first record.

An open pull request mends this for the events of ROCm 7.2, among other faults. We know of no report about the
events that replace them in 7.14, whose failures are our own finding.
"""

from hip_regress import Bug, Crash, Error, Fact, Hang, When, Worker, Workers
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue, hipErrorNotReady, hipEventDisableTiming, hipEventInterprocess
from hip_regress._catalogue.stopped_streams import HANGS, WAITING_CALLS


@reproducer("EVENT-009")
@variants(event=["imported", "never exported", "queried", control("recorded once")])
def test_wait_before_the_first_record(producer: Worker, workers: Workers, event: str) -> None:
    waiter, awaited = producer, producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    if event == "recorded once":
        producer.hipEventRecord(awaited, producer.hipStreamCreate())
    if event != "never exported":
        waiter = workers.spawn("consumer")
        awaited = waiter.hipIpcOpenEventHandle(producer.hipIpcGetEventHandle(awaited))
    stream = waiter.hipStreamCreate()
    with under_test():
        if event == "queried":
            waiter.hipEventQuery(awaited)
        else:
            waiter.hipStreamWaitEvent(stream, awaited)
            waiter.hipStreamSynchronize(stream)


IPC_SIGNALS = "https://github.com/ROCm/rocm-systems/pull/5575"
TRIGGER = When("hipStreamWaitEvent", after="hipIpcGetEventHandle", never="hipEventRecord")
FIRST_BAD = "https://github.com/ROCm/rocm-systems/commit/20e6861335"
STARTS_AT_ONE = (
    "IPCEvent::createIpcSignalIfNeeded, in hip_event_ipc.cpp, starts the signal at 1, which means not "
    "complete. Only a record takes it to 0."
)

case_notes(
    test_wait_before_the_first_record,
    reports=["https://github.com/ROCm/rocm-systems/pull/11511"],
    known=[
        Bug(
            Error("hipStreamWaitEvent", hipErrorInvalidValue),
            title="hipStreamWaitEvent fails on a shared event that has not been recorded yet",
            trigger=TRIGGER,
            variant="imported",
            since="7.0",
            fixed_in="7.14",
            fix=IPC_SIGNALS,
            cause="IPCEvent::streamWait indexes the ring of signals with read_index, which is -1 until the "
            "first record. That address lies outside the registered memory.",
            where="IPCEvent::streamWait in CLR's hip_event_ipc.cpp",
        ),
        Bug(
            Crash("hipStreamWaitEvent", "SIGSEGV"),
            title="hipStreamWaitEvent crashes on an interprocess event that was never exported or recorded",
            trigger=When(
                "hipStreamWaitEvent",
                made_with={"flags": hipEventInterprocess},
                never=["hipEventRecord", "hipIpcGetEventHandle"],
            ),
            variant="never exported",
            since="7.0",
            fixed_in="7.14",
            fix=IPC_SIGNALS,
            cause="IPCEvent::streamWait reads through ipc_shmem_, which is null until an export or a record.",
            where="IPCEvent::streamWait in CLR's hip_event_ipc.cpp",
        ),
        Bug(
            Hang("hipStreamSynchronize"),
            title="hipStreamWaitEvent blocks its stream on a shared event that has not been recorded yet",
            trigger=When(WAITING_CALLS, Fact.EARLY_WAIT),
            after_effects=HANGS,
            variant="imported",
            since="7.14",
            introduced_by=FIRST_BAD,
            cause=STARTS_AT_ONE,
            where="IPCEvent::createIpcSignalIfNeeded in CLR's hip_event_ipc.cpp",
            checked_to="10.0",
        ),
        Bug(
            Error("hipEventQuery", hipErrorNotReady),
            title="hipEventQuery calls an exported event not ready before its first record",
            trigger=When(
                ["hipEventQuery", "hipEventSynchronize"], after="hipIpcGetEventHandle", never="hipEventRecord"
            ),
            after_effects=[Hang("hipEventSynchronize")],
            variant="queried",
            since="7.14",
            introduced_by=FIRST_BAD,
            cause=STARTS_AT_ONE,
            where="IPCEvent::createIpcSignalIfNeeded in CLR's hip_event_ipc.cpp",
            checked_to="10.0",
        ),
    ],
    workaround="Record the event once, as soon as it is created.",
)

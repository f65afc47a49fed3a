"""A stream can wait for an interprocess event that has not been recorded yet.

An event that was never recorded stands for no work, so the wait has nothing to do. A consumer meets this when
it waits at the top of its loop, before the producer's first record.

An open pull request mends this for the events of ROCm 7.2, among other faults. We know of no report about the
events that replace them in 7.14, whose hang is our own finding.
"""

from hip_regress import Bug, Crash, Error, Hang, When, Worker, Workers
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue, hipEventDisableTiming, hipEventInterprocess


@reproducer("EVENT-009")
@variants(event=["imported", "never exported", control("recorded once")])
def test_wait_before_the_first_record(producer: Worker, workers: Workers, event: str) -> None:
    waiter, awaited = producer, producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    if event == "recorded once":
        producer.hipEventRecord(awaited, producer.hipStreamCreate())
    if event != "never exported":
        waiter = workers.spawn("consumer")
        awaited = waiter.hipIpcOpenEventHandle(producer.hipIpcGetEventHandle(awaited))
    stream = waiter.hipStreamCreate()
    with under_test():
        waiter.hipStreamWaitEvent(stream, awaited)
        waiter.hipStreamSynchronize(stream)


IPC_SIGNALS = "https://github.com/ROCm/rocm-systems/pull/5575"
TRIGGER = When("hipStreamWaitEvent", after="hipIpcGetEventHandle", never="hipEventRecord")

case_notes(
    test_wait_before_the_first_record,
    reports=["https://github.com/ROCm/rocm-systems/pull/11511"],
    known=[
        Bug(
            Error("hipStreamWaitEvent", hipErrorInvalidValue),
            trigger=TRIGGER,
            variant="imported",
            since="7.0",
            fixed_in="7.14",
            fix=IPC_SIGNALS,
            cause="IPCEvent::streamWait indexes the ring of signals with read_index, which is -1 until the "
            "first record. That address lies outside the registered memory.",
        ),
        Bug(
            Crash("hipStreamWaitEvent", "SIGSEGV"),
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
        ),
        Bug(
            Hang("hipStreamSynchronize"),
            trigger=TRIGGER,
            variant="imported",
            since="7.14",
            cause="IPCEvent::createIpcSignalIfNeeded starts the signal at 1, which means not complete. Only "
            "a record takes it to 0.",
            checked_to="10.0",
        ),
    ],
    workaround="Record the event once, as soon as it is created.",
)

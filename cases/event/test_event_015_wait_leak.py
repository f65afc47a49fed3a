"""Waiting for an interprocess event keeps no host memory.

A server makes a stream wait for an event in every request. Each wait that finds the event unfinished loses
nearly 1 KiB, for as long as the process lives.

We found this by reading ROCm's source, and know of no report.
"""

from hip_regress import Bug, Fact, Gpu, Leak, MiB, Resources, When, Worker
from hip_regress import case_notes, control, reproducer, rounds, under_test, variants
from hip_regress import hipEventDisableTiming, hipEventInterprocess


@reproducer("EVENT-015")
@variants(shared={"interprocess event": hipEventInterprocess, "plain event": control(0)})
def test_waits_keep_no_memory(worker: Worker, resources: Resources, shared: int) -> None:
    event = worker.hipEventCreateWithFlags(shared | hipEventDisableTiming)
    busy, waiting = worker.hipStreamCreate(), worker.hipStreamCreate()

    def wait(gpu: Gpu) -> None:
        gpu.hipStreamWaitEvent(waiting, event)

    def serve(batches: int) -> None:
        for _ in rounds(batches):
            gate = worker.hold(busy)
            worker.hipEventRecord(event, busy)
            worker.repeat(wait, times=120)
            worker.release(gate)
            worker.hipDeviceSynchronize()

    serve(4)  # All the records together stay below EVENT-004's 33.
    with under_test(), resources.returns(worker, "memory", tolerance=MiB):
        serve(24)


case_notes(
    test_waits_keep_no_memory,
    known=[
        Bug(
            Leak("memory"),
            title="hipStreamWaitEvent leaks host memory at each wait for an unfinished interprocess event",
            trigger=When("hipStreamWaitEvent", Fact.PENDING, made_with={"flags": hipEventInterprocess}),
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/20e6861335",
            cause="IPCEvent::streamWait, in hip_event_ipc.cpp, queues a new marker and never releases it.",
            where="IPCEvent::streamWait in CLR's hip_event_ipc.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Wait on the host, with hipEventSynchronize.",
)

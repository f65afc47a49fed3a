"""An event can be opened from another container whose process has the same PID.

vLLM's workers and a cache server exchange events between containers that share /dev/shm, but not their PIDs.
The manual refuses only the exporter itself. IPC-033 is the like check on buffers.
"""

from hip_regress import Bug, Error, Fact, When, Workers
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidContext, hipEventDisableTiming, hipEventInterprocess


@reproducer(
    "EVENT-018",
    no_cuda_reference="CUDA's manual does not say what containers can share, and in our sandbox CUDA could "
    "not start in a PID namespace",
)
@variants(unshare={"equal PIDs": ("pid",), "different PIDs": control(())})
def test_open_with_the_exporters_pid(workers: Workers, unshare: tuple[str, ...]) -> None:
    producer, consumer = (
        workers.spawn("producer", unshare=["pid"]),
        workers.spawn("consumer", unshare=unshare),
    )
    event = producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    handle = producer.hipIpcGetEventHandle(event)
    producer.hipEventRecord(event, producer.hipStreamCreate())
    with under_test():
        consumer.hipEventSynchronize(consumer.hipIpcOpenEventHandle(handle))


case_notes(
    test_open_with_the_exporters_pid,
    reports=["https://github.com/ROCm/rocm-systems/pull/11511", "https://github.com/ROCm/rocm-aic/pull/88"],
    known=[
        Bug(
            Error("hipIpcOpenEventHandle", hipErrorInvalidContext),
            title="hipIpcOpenEventHandle refuses an event from another container's process with the same PID",
            trigger=When("hipIpcOpenEventHandle", Fact.SAME_PID),
            cause="IPCEvent::OpenHandle, in hip_event_ipc.cpp, takes an event for the process's own if its "
            "exporter's PID equals getpid(), which is unique only within one PID namespace.",
            where="IPCEvent::OpenHandle in CLR's hip_event_ipc.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Put both containers in one PID namespace, as Docker's --pid=host does.",
)

"""A buffer can be opened from another container whose process has the same PID.

vLLM and a cache server run in two containers on one host. Each container numbers its processes from 1, so
the exporter and the importer easily have the same PID. The manual refuses only the exporter itself.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Workers
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidContext

SIZE = 2 * MiB


@reproducer(
    "IPC-033",
    no_cuda_reference="CUDA's manual does not say what containers can share, and in our sandbox CUDA could "
    "not start in a PID namespace",
)
@variants(unshare={"equal PIDs": ("pid",), "different PIDs": control(())})
def test_open_with_the_exporters_pid(workers: Workers, unshare: tuple[str, ...]) -> None:
    producer, consumer = (
        workers.spawn("producer", unshare=["pid"]),
        workers.spawn("consumer", unshare=unshare),
    )
    buffer = producer.hipMalloc(SIZE)
    producer.write(buffer, SIZE, 0xA1)
    handle = producer.hipIpcGetMemHandle(buffer)
    with under_test():
        consumer.expect_bytes(consumer.hipIpcOpenMemHandle(handle), SIZE, 0xA1)


case_notes(
    test_open_with_the_exporters_pid,
    reports=["https://github.com/ROCm/rocm-aic/pull/88"],
    known=[
        Bug(
            Error("hipIpcOpenMemHandle", hipErrorInvalidContext),
            title="hipIpcOpenMemHandle refuses a handle from another container's process with the same PID",
            trigger=When("hipIpcOpenMemHandle", Fact.SAME_PID),
            cause="hipIpcOpenMemHandle, in hip_memory.cpp, takes a handle for the process's own if the PID "
            "in it equals getpid(), which is unique only within one PID namespace.",
            where="hipIpcOpenMemHandle in CLR's hip_memory.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Put both containers in one PID namespace, as Docker's --pid=host does.",
)

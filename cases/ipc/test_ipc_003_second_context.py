"""An open handle cannot be opened in a second context on that device.

HIP documents this limit, as CUDA does. AMD's own suite has a test for it, and disables that on Linux.
"""

from hip_regress import Bug, Fact, KiB, When, Worker, Wrong
from hip_regress import case_notes, fails_with, reproducer, under_test
from hip_regress import hipErrorInvalidHandle


@reproducer("IPC-003")
def test_second_context_is_refused(producer: Worker, consumer: Worker) -> None:
    handle = producer.hipIpcGetMemHandle(producer.hipMalloc(1 * KiB))
    consumer.hipIpcOpenMemHandle(handle)
    consumer.hipCtxCreate()
    with under_test(), fails_with(hipErrorInvalidHandle):
        consumer.hipIpcOpenMemHandle(handle)


case_notes(
    test_second_context_is_refused,
    reports=[
        "https://github.com/ROCm/rocm-systems/blob/develop/projects/hip-tests/catch/unit/device/hipIpcOpenMemHandle.cc"
    ],
    known=[
        Bug(
            Wrong("hipIpcOpenMemHandle"),
            title="hipIpcOpenMemHandle accepts a handle that is open in another context on that device",
            trigger=When("hipIpcOpenMemHandle", Fact.ALREADY_OPEN, earlier="hipCtxCreate"),
            cause="hipCtxCreate returns the device's only context, and hipIpcOpenMemHandle keeps no record "
            "of what is open. The driver's kfd_ipc_import_handle imports a buffer as often as it is asked.",
            where="hipCtxCreate in CLR's hip_context.cpp, and hipIpcOpenMemHandle in CLR's hip_memory.cpp",
        )
    ],
)

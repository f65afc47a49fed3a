"""A process cannot open an IPC handle that it made itself.

The exporter already has the buffer's pointer. HIP and CUDA both refuse its own handle as an invalid context.
"""

from hip_regress import KiB, Worker, case_notes, fails_with, hipErrorInvalidContext, reproducer, under_test


@reproducer("IPC-002")
def test_own_handle_is_refused(producer: Worker) -> None:
    handle = producer.hipIpcGetMemHandle(producer.hipMalloc(1 * KiB))
    with under_test(), fails_with(hipErrorInvalidContext):
        producer.hipIpcOpenMemHandle(handle)


case_notes(
    test_own_handle_is_refused,
    reports=[
        "https://github.com/ROCm/rocm-systems/blob/develop/projects/hip-tests/catch/unit/device/hipIpcOpenMemHandle.cc"
    ],
)

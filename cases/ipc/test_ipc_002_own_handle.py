"""A process cannot open an IPC handle that it made itself."""

from hip_regress import KiB, fails_with, hipErrorInvalidContext, reproducer, under_test


@reproducer(
    "IPC-002",
    reports=["https://github.com/ROCm/hip-tests/blob/develop/catch/unit/device/hipIpcOpenMemHandle.cc"],
)
def test_own_handle_is_refused(producer):
    handle = producer.hipIpcGetMemHandle(producer.hipMalloc(1 * KiB))
    with under_test(), fails_with(hipErrorInvalidContext):
        producer.hipIpcOpenMemHandle(handle)

"""A handle that is open in one context cannot be opened in a second context on that device.

AMD's own suite states this, and disables the test on Linux.
"""

from hip_regress import KiB, fails_with, hipErrorInvalidHandle, reproducer, under_test


@reproducer(
    "IPC-003",
    reports=["https://github.com/ROCm/hip-tests/blob/develop/catch/unit/device/hipIpcOpenMemHandle.cc"],
)
def test_second_context_is_refused(producer, consumer):
    handle = producer.hipIpcGetMemHandle(producer.hipMalloc(1 * KiB))
    consumer.hipIpcOpenMemHandle(handle)
    consumer.hipCtxCreate()
    with under_test(), fails_with(hipErrorInvalidHandle):
        consumer.hipIpcOpenMemHandle(handle)

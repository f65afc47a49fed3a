"""Importing a descriptor's bare number, in a process that was never sent it, is refused.

The program in the report wrote the number to a pipe. A number means nothing in another process.
"""

from hip_regress import (
    Error,
    fails_with,
    hipErrorNotSupported,
    hipMemHandleTypePosixFileDescriptor,
    reproducer,
    under_test,
)


@reproducer(
    "VMM-003",
    reports=["https://github.com/ROCm/hip/issues/3584"],
    blocked_by={"VMM-001": Error("hipMemCreate", hipErrorNotSupported)},
    workaround="Send the descriptor itself over a Unix socket (SCM_RIGHTS), as VMM-001 does.",
)
def test_bare_number_is_refused(producer, consumer):
    handle = producer.hipMemCreate(producer.require_vmm(), handle_type=hipMemHandleTypePosixFileDescriptor)
    number = producer.hipMemExportToShareableHandle(handle)
    with under_test(), fails_with():
        consumer.hipMemImportFromShareableHandle(number)

"""Importing a descriptor's bare number is refused.

The program in the report behind VMM-001 wrote the descriptor's number to a pipe. The number means nothing in
the process that reads it, so the import must fail with an error.
"""

from hip_regress import Bug, Fact, When, Worker, Wrong
from hip_regress import case_notes, fails_with, reproducer, under_test
from hip_regress import hipMemHandleTypePosixFileDescriptor


@reproducer("VMM-003")
def test_bare_number_is_refused(producer: Worker, consumer: Worker) -> None:
    handle = producer.hipMemCreate(producer.require_vmm(), handle_type=hipMemHandleTypePosixFileDescriptor)
    number = producer.hipMemExportToShareableHandle(handle)
    with under_test(), fails_with():
        consumer.hipMemImportFromShareableHandle(number)


case_notes(
    test_bare_number_is_refused,
    reports=["https://github.com/ROCm/hip/issues/3584"],
    known=[
        Bug(
            Wrong("hipMemImportFromShareableHandle"),
            title="hipMemImportFromShareableHandle accepts a number that is no exported descriptor",
            trigger=When("hipMemImportFromShareableHandle", Fact.STRAY),
            since="7.14",
            fixed_in="10.0",
            fix="https://github.com/ROCm/rocm-systems/pull/8440",
            cause="ROCr's VMemoryImportShareableHandle puts off the import until access is set: see VMM-018. "
            "The fix duplicates the descriptor, and so refuses a number that is not open. By its source, it "
            "still accepts the number of any other open file.",
            where="Runtime::VMemoryImportShareableHandle in ROCr's runtime.cpp",
        )
    ],
    workaround="Send the descriptor itself over a Unix socket (SCM_RIGHTS), as VMM-001 does.",
)

"""The descriptor limit does not limit the number of imported handles.

A consumer imports a large buffer allocation by allocation, and closes each descriptor at once. It must not
run out of descriptors. This case lowers the limit, to get there sooner. VMM-017 is the same limit in the
process that creates the handles, and has another cause. We found this in the source, and we know of no public
report.
"""

from hip_regress import Bug, Error, When, Worker
from hip_regress import case_notes, control, reproducer, rounds, under_test, variants
from hip_regress import hipErrorInvalidValue, hipMemHandleTypePosixFileDescriptor

SPARE_DESCRIPTORS = 32


@reproducer("VMM-047")
@variants(imports=[2 * SPARE_DESCRIPTORS, control(SPARE_DESCRIPTORS // 4)])
def test_imports_keep_no_descriptors(producer: Worker, consumer: Worker, imports: int) -> None:
    size = producer.require_vmm()
    consumer.write(consumer.hipMalloc(size), size, 0)  # the runtime opens descriptors on first use
    buffer = consumer.hipMemAddressReserve(imports * size)
    consumer.limit_descriptors(SPARE_DESCRIPTORS)
    with under_test():
        for number in rounds(imports):
            handle = producer.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor)
            fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
            consumer.hipMemMap(buffer + number * size, size, consumer.hipMemImportFromShareableHandle(fd))
            consumer.close(fd)


case_notes(
    test_imports_keep_no_descriptors,
    known=[
        Bug(
            Error("hipMemImportFromShareableHandle", hipErrorInvalidValue),
            title="hipMemImportFromShareableHandle keeps a descriptor per handle, and fails at their limit",
            trigger=When(
                "hipMemImportFromShareableHandle", earlier="hipMemImportFromShareableHandle", times=16
            ),
            since="10.0",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/643e3cc996",
            cause="Since the fix for VMM-018, ROCr's VMemoryImportShareableHandle duplicates the descriptor, "
            "and keeps it for as long as the handle lives.",
            where="Runtime::VMemoryImportShareableHandle in ROCr's runtime.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Raise the limit with ulimit -n, or share fewer and larger allocations.",
)

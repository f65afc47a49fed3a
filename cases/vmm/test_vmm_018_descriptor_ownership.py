"""Exported and imported descriptors are the caller's to close.

A producer exports, closes the descriptor, and exports again for the next peer. A consumer closes its
descriptor right after the import, and maps later.
"""

from hip_regress import Bug, Error, Fact, When, Worker, Wrong
from hip_regress import case_notes, reproducer, rounds, under_test, variants
from hip_regress import hipErrorIllegalAddress, hipErrorInvalidValue, hipMemHandleTypePosixFileDescriptor


@reproducer("VMM-018")
@variants(closed_by=["exporter", "importer"])
def test_closing_a_descriptor_harms_nothing(producer: Worker, consumer: Worker, closed_by: str) -> None:
    size = producer.require_vmm()
    handle = producer.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor)
    ours = producer.map_handle(handle, size)
    producer.write(ours, size, 0xA1)
    producer.hipMemUnmap(ours, size)
    with under_test():
        if closed_by == "exporter":
            for _ in rounds(2):
                producer.close(producer.hipMemExportToShareableHandle(handle))
        fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
        imported = consumer.hipMemImportFromShareableHandle(fd)
        if closed_by == "importer":
            consumer.close(fd)
        theirs = consumer.map_handle(imported, size)
        consumer.expect_bytes(theirs, size, 0xA1)
    consumer.hipMemUnmap(theirs, size)


EXPORTS = ["hipMemExportToShareableHandle", "hipMemGetHandleForAddressRange"]

case_notes(
    test_closing_a_descriptor_harms_nothing,
    reports=["https://github.com/ROCm/rocm-systems/pull/8440"],
    known=[
        Bug(
            Wrong("close"),
            title="hipMemExportToShareableHandle gives out ROCr's own descriptor, and not a duplicate",
            trigger=[
                When("close", made_by="hipMemExportToShareableHandle"),
                When("close", made_by="hipMemMap"),  # the dma-buf of a mapping
                When("hipMemExportToShareableHandle", after="hipMemExportToShareableHandle"),
                When("hipMemRelease", after="hipMemExportToShareableHandle"),
                When("hipMemGetHandleForAddressRange", Fact.MAPPED, after=EXPORTS),
            ],
            after_effects=[
                Error("hipMemSetAccess", hipErrorInvalidValue),
                # A later export gives whichever dma-buf has taken the closed number, which may be smaller.
                Error("hipMemcpy", hipErrorIllegalAddress),
                Wrong("descriptor"),
                Wrong("VRAM held"),
            ],
            variant="exporter",
            since="7.14",
            fixed_in="10.0",
            fix="https://github.com/ROCm/rocm-systems/pull/7786",
            cause="ROCr keeps one descriptor for each handle, and every export returns that same number. "
            "Once the caller has closed it, access cannot be set, and KfdDriver::DestroyMemoryHandle returns "
            "before it frees the memory. If the caller keeps it, that function closes it under the caller.",
            where="Runtime::VMemoryExportShareableHandle in ROCr's runtime.cpp",
            reported_on=["7.14.0"],
        ),
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            title="hipMemImportFromShareableHandle goes on using a descriptor that the caller has closed",
            trigger=When("close", after="hipMemImportFromShareableHandle"),
            variant="importer",
            since="7.14",
            fixed_in="10.0",
            fix="https://github.com/ROCm/rocm-systems/pull/8440",
            cause="ROCr's VMemoryImportShareableHandle keeps the caller's descriptor, and uses it when "
            "access is set.",
            where="Runtime::VMemoryImportShareableHandle in ROCr's runtime.cpp",
            reported_on=["7.14.0"],
        ),
    ],
    workaround="Keep each descriptor open until its handle is released.",
)

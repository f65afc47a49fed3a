"""A mapping of an imported allocation can be exported as a dma-buf.

One process owns the memory, and another maps it and registers it with the network card. HIP's manual asks
only that the range be mapped. We found this in the source, and we know of no public report.
"""

from hip_regress import Bug, Error, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue, hipMemHandleTypePosixFileDescriptor


@reproducer("VMM-048")
@variants(exporter=["importer", control("creator")])
def test_mapping_is_exported(producer: Worker, consumer: Worker, exporter: str) -> None:
    size = producer.require_vmm()
    process, handle = producer, producer.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor)
    if exporter == "importer":
        fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
        process, handle = consumer, consumer.hipMemImportFromShareableHandle(fd)
    address = process.map_handle(handle, size)
    with under_test():
        process.close(process.hipMemGetHandleForAddressRange(address, size))
    process.hipMemUnmap(address, size)


case_notes(
    test_mapping_is_exported,
    known=[
        Bug(
            Error("hipMemGetHandleForAddressRange", hipErrorInvalidValue),
            title="hipMemGetHandleForAddressRange refuses a mapping of an imported allocation",
            trigger=When("hipMemGetHandleForAddressRange", made_by="hipMemImportFromShareableHandle"),
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/4584915208",
            cause="ROCr's VMemoryExportShareableHandle refuses every imported handle, and CLR's "
            "Buffer::GetFDHandleForMem has no other way to export a mapping.",
            where="Runtime::VMemoryExportShareableHandle in ROCr's runtime.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Keep the descriptor from which you imported. It is a dma-buf of the same memory.",
)

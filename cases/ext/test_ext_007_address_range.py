"""hipMemGetAddressRange gives the base of a buffer in external memory.

A library that is handed a pointer finds its block with this call, and subtracts the base to get an offset. A
null base comes with no error, so the library goes on with an offset that is the whole address.
We found this in the source, and we know of no public report.
"""

from hip_regress import Bug, KiB, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants

SIZE = 2 * MiB


@reproducer("EXT-007", no_cuda_reference="CUDA cannot import a dma-buf on a discrete GPU")
@variants(asker=["importer", control("exporter")])
def test_range_has_its_base(producer: Worker, consumer: Worker, asker: str) -> None:
    process, buffer = producer, producer.hipMalloc(SIZE)
    if asker == "importer":
        fd, _ = producer.hsa_amd_portable_export_dmabuf(buffer, SIZE)
        memory = consumer.hipImportExternalMemory(producer.send_descriptor(fd, to=consumer), SIZE)
        process, buffer = consumer, consumer.hipExternalMemoryGetMappedBuffer(memory, SIZE)
    with under_test():
        base, size = process.hipMemGetAddressRange(buffer + KiB)
        expect("base", base, equals=buffer)
        expect("size", size, equals=SIZE)


case_notes(
    test_range_has_its_base,
    known=[
        Bug(
            Wrong("base"),
            title="hipMemGetAddressRange gives a null base for a buffer in external memory",
            trigger=When("hipMemGetAddressRange", made_by="hipExternalMemoryGetMappedBuffer"),
            introduced_by="https://github.com/ROCm/rocm-systems/commit/d74f646173",
            cause="hipMemGetAddressRange returns the memory object's SVM pointer, and external memory has "
            "none.",
            where="hipMemGetAddressRange in CLR's hip_memory.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Ask hipPointerGetAttribute for HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR.",
)

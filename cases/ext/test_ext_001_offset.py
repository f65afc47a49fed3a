"""A buffer that is mapped at an offset in external memory starts at that offset.

Vulkan programs and video decoders put several buffers in one allocation, and HIP maps each by its offset.
Here another process exports the allocation as a dma-buf, and the consumer copies from the second half.
"""

from hip_regress import Bug, MiB, When, Worker, Wrong, case_notes, control, reproducer, under_test, variants

SIZE = 2 * MiB


@reproducer("EXT-001", no_cuda_reference="CUDA cannot import a dma-buf on a discrete GPU")
@variants(offset={"second half": SIZE, "first half": control(0)})
def test_mapping_starts_at_its_offset(producer: Worker, consumer: Worker, offset: int) -> None:
    allocation = producer.hipMalloc(2 * SIZE)
    producer.write(allocation, 2 * SIZE, 0xA1)
    producer.write(allocation + offset, SIZE, 0xB2)
    fd, _ = producer.hsa_amd_portable_export_dmabuf(allocation, 2 * SIZE)
    memory = consumer.hipImportExternalMemory(producer.send_descriptor(fd, to=consumer), 2 * SIZE)
    with under_test():
        consumer.expect_bytes(consumer.hipExternalMemoryGetMappedBuffer(memory, SIZE, offset), SIZE, 0xB2)


case_notes(
    test_mapping_starts_at_its_offset,
    reports=["https://github.com/ROCm/rocm-systems/pull/1636"],
    known=[
        Bug(
            Wrong("bytes"),
            title="hipExternalMemoryGetMappedBuffer at an offset makes copies read from offset 0",
            trigger=When("hipExternalMemoryGetMappedBuffer", nonzero="offset"),
            fixed_in="7.2",
            fix="https://github.com/ROCm/rocm-systems/pull/1749",
            cause="hipExternalMemoryGetMappedBuffer files the whole import under the offset's address. A "
            "copy looks that address up, finds it at offset 0, and reads from the start of the import.",
            where="hipExternalMemoryGetMappedBuffer in CLR's hip_memory.cpp",
        )
    ],
    workaround="Map the whole import once, at offset 0, and add each buffer's offset to that pointer.",
)

"""A dma-buf of a range inside a buffer starts at that range.

PyTorch cuts tensors from larger hipMalloc blocks. A producer exports one tensor's range as a dma-buf, and a
consumer imports it as external memory. In the report the consumer got the start of the block instead.
ROCr itself cuts small buffers from a larger block, so even the whole of such a buffer is affected.
"""

from hip_regress import Bug, Fact, KiB, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants

SIZE = 2 * MiB
SMALL = 4 * KiB


@reproducer("VMM-029", no_cuda_reference="CUDA cannot import a dma-buf on a discrete GPU")
@variants(part=["second half", "small buffer", control("first half")])
def test_import_holds_the_exported_range(producer: Worker, consumer: Worker, part: str) -> None:
    if part == "small buffer":
        producer.write(producer.hipMalloc(SMALL), SMALL, 0xA1)
        start, size = producer.hipMalloc(SMALL), SMALL
    else:
        block = producer.hipMalloc(2 * SIZE)
        producer.write(block, 2 * SIZE, 0xA1)
        start, size = block + (SIZE if part == "second half" else 0), SIZE
    producer.write(start, size, 0xB2)
    with under_test():
        fd = producer.hipMemGetHandleForAddressRange(start, size)
        memory = consumer.hipImportExternalMemory(producer.send_descriptor(fd, to=consumer), size)
        consumer.expect_bytes(consumer.hipExternalMemoryGetMappedBuffer(memory, size), size, 0xB2)


case_notes(
    test_import_holds_the_exported_range,
    reports=["https://github.com/ROCm/iris/pull/348"],
    known=[
        Bug(
            Wrong("bytes"),
            title="hipMemGetHandleForAddressRange drops the offset of a range inside an allocation",
            trigger=[
                When("hipMemGetHandleForAddressRange", Fact.INSIDE, made_by="hipMalloc"),
                # The first small buffer lies at the start of its block.
                When(
                    "hipMemGetHandleForAddressRange",
                    made_by="hipMalloc",
                    size_below=SIZE,
                    earlier=When("hipMalloc", size_below=SIZE),
                    times=2,
                ),
            ],
            since="7.0",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/a17e22a78c",
            cause="ROCr exports the whole allocation, and returns the range's offset in it. CLR's "
            "Buffer::GetFDHandleForMem drops the offset.",
            where="Buffer::GetFDHandleForMem in CLR's rocmemory.cpp",
        )
    ],
    workaround="Export with hsa_amd_portable_export_dmabuf, and send along the offset that it returns.",
)

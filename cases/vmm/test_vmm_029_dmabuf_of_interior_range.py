"""A dma-buf of a range inside a buffer starts at that range.

PyTorch cuts tensors from larger hipMalloc blocks. A producer exports one tensor's range as a dma-buf, and a
consumer imports it as external memory. In the report the consumer got the start of the block instead.
"""

from hip_regress import Bug, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants

SIZE = 2 * MiB


@reproducer("VMM-029", no_cuda_reference="CUDA cannot import a dma-buf on a discrete GPU")
@variants(offset={"second half": SIZE, "first half": control(0)})
def test_import_holds_the_exported_range(producer: Worker, consumer: Worker, offset: int) -> None:
    block = producer.hipMalloc(2 * SIZE)
    producer.write(block, 2 * SIZE, 0xA1)
    producer.write(block + offset, SIZE, 0xB2)
    with under_test():
        fd = producer.hipMemGetHandleForAddressRange(block + offset, SIZE)
        memory = consumer.hipImportExternalMemory(producer.send_descriptor(fd, to=consumer), SIZE)
        consumer.expect_bytes(consumer.hipExternalMemoryGetMappedBuffer(memory, SIZE), SIZE, 0xB2)


case_notes(
    test_import_holds_the_exported_range,
    reports=["https://github.com/ROCm/iris/pull/348"],
    known=[
        Bug(
            Wrong("bytes"),
            trigger=When("hipMemGetHandleForAddressRange", Fact.INSIDE, made_by="hipMalloc"),
            since="7.0",
            cause="ROCr exports the whole allocation, and returns the range's offset in it. CLR's "
            "Buffer::GetFDHandleForMem drops the offset.",
        )
    ],
    workaround="Export the whole block, which hipMemGetAddressRange finds, and send the offset along.",
)

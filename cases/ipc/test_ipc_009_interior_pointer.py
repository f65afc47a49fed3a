"""A handle made from an interior pointer opens at the allocation's base.

A handle stands for a whole allocation, in HIP as in CUDA. A program that exports a tensor out of a caching
allocator's block, and expects it at the opened pointer, reads the block's first tensor without any error.
"""

from hip_regress import MiB, Worker, case_notes, reproducer, under_test

HALF = 2 * MiB


@reproducer("IPC-009")
def test_opens_at_the_base(producer: Worker, consumer: Worker) -> None:
    block = producer.hipMalloc(2 * HALF)
    producer.write(block, HALF, 0xA1)
    producer.write(block + HALF, HALF, 0xB2)
    with under_test():
        mapping = consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(block + HALF))
        consumer.expect_bytes(mapping, HALF, 0xA1, what="bytes at the opened pointer")
        consumer.expect_bytes(mapping + HALF, HALF, 0xB2, what="bytes at the offset")


case_notes(
    test_opens_at_the_base,
    reports=["https://github.com/kvcache-ai/Mooncake/issues/3546"],
    workaround="Send the offset from hipMemGetAddressRange's base with the handle, and add it after opening.",
)

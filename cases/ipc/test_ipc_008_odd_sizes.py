"""A buffer of any size can be shared.

In 2021 hipIpcGetMemHandle gave error 17 for some sizes that are no multiple of a page, these among them.
"""

from hip_regress import Ramp, Worker, case_notes, reproducer, under_test

SIZES = (2267136, 2097275, 16764871)
NUMBERS = Ramp(1021)  # a prime, so that a mapping which is off by whole pages shows


@reproducer("IPC-008")
def test_odd_sizes_are_shared_whole(producer: Worker, consumer: Worker) -> None:
    for size in SIZES:
        buffer = producer.hipMalloc(size)
        producer.write(buffer, size, NUMBERS)
        with under_test():
            mapping = consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(buffer))
            consumer.expect_bytes(mapping, size, NUMBERS)
            consumer.hipIpcCloseMemHandle(mapping)


case_notes(test_odd_sizes_are_shared_whole, reports=["https://github.com/ROCm/hip/issues/2257"])

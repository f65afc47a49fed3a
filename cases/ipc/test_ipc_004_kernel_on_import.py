"""A kernel in the importer changes the exporter's buffer.

The producer fills a buffer with numbers, the consumer squares them, and both then read the squares.
The handle reaches the consumer as hex digits in an environment variable, as in AMD's own test.
"""

from hip_regress import Ramp, Worker, Workers, case_notes, reproducer, under_test

COUNT = 1 << 20
SIZE = COUNT * 4
NUMBERS, SQUARES = Ramp(1024), Ramp(1024, power=2)


@reproducer("IPC-004")
def test_importer_squares_the_buffer(producer: Worker, workers: Workers) -> None:
    buffer = producer.hipMalloc(SIZE)
    producer.write(buffer, SIZE, NUMBERS)
    consumer = workers.spawn("consumer", env={"IPC_HANDLE": producer.hipIpcGetMemHandle(buffer).hex()})
    square = consumer.load_kernel("square")
    with under_test():
        mapping = consumer.hipIpcOpenMemHandle(consumer.handle_from_environment("IPC_HANDLE"))
        consumer.launch(square, COUNT // 512, 512, mapping, COUNT)
        consumer.hipDeviceSynchronize()
        consumer.expect_bytes(mapping, SIZE, SQUARES)
        consumer.hipIpcCloseMemHandle(mapping)
        producer.expect_bytes(buffer, SIZE, SQUARES)


case_notes(
    test_importer_squares_the_buffer,
    reports=[
        "https://github.com/ROCm/rocm-systems/blob/develop/projects/hip-tests/catch/unit/device/hipIpcOpenMemHandle.cc"
    ],
)

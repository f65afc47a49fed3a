"""A process can share a new buffer after it has freed all that it shared before.

From ROCm 7.14, an exporter that has nothing left to hand out starts a new server for its next export. AMD
proposed a test of that. Here each buffer is opened, read, closed and freed before the next is made.
"""

from hip_regress import MiB, Worker, case_notes, reproducer, under_test

SIZE = 4 * MiB


@reproducer("IPC-036")
def test_share_again(producer: Worker, consumer: Worker) -> None:
    with under_test():
        for byte in 0xA1, 0xB2, 0xC3:
            buffer = producer.hipMalloc(SIZE)
            producer.write(buffer, SIZE, byte)
            mapping = consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(buffer))
            consumer.expect_bytes(mapping, SIZE, byte)
            consumer.hipIpcCloseMemHandle(mapping)
            producer.hipFree(buffer)


case_notes(test_share_again, reports=["https://github.com/ROCm/rocm-systems/pull/7513"])

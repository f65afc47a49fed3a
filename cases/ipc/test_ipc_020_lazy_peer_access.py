"""Opening a handle on another GPU gives that GPU access to the buffer.

The buffer is on GPU 0. The consumer opens it on GPU 1 with hipIpcMemLazyEnablePeerAccess, and never enables
peer access itself. In a development build that ignored the flag, a copy between the GPUs then faulted.
"""

from hip_regress import MiB, Worker, case_notes, reproducer, require, under_test

SIZE = 2 * MiB


@reproducer("IPC-020", gpus=2)
def test_open_enables_peer_access(producer: Worker, consumer: Worker) -> None:
    require(consumer.hipDeviceCanAccessPeer(1, 0), "GPU 1 cannot reach GPU 0's memory")
    buffer = producer.hipMalloc(SIZE)
    producer.write(buffer, SIZE, 0xA1)
    handle = producer.hipIpcGetMemHandle(buffer)
    consumer.hipSetDevice(1)
    copy = consumer.hipMalloc(SIZE)
    with under_test():
        mapping = consumer.hipIpcOpenMemHandle(handle)
        consumer.hipMemcpy(copy, mapping, SIZE)
        consumer.expect_bytes(copy, SIZE, 0xA1)
        consumer.stamp(mapping, SIZE, 0xB2)
        producer.expect_stamps(buffer, SIZE, 0xB2)


case_notes(test_open_enables_peer_access, reports=["https://github.com/ROCm/rocm-systems/pull/817"])

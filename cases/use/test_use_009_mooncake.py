"""Mooncake reads and writes another process's KV cache.

The owner exports the address that was registered with it. At the first transfer the peer opens that handle,
and it keeps the mapping until its engine ends. A transfer is an asynchronous copy on a non-blocking stream,
followed by an event that the peer waits for.

Mooncake adds no offset to what it opens, so the registered address must be an allocation's first (IPC-009).
With MC_USE_HIP_IPC=0, it shares VMM allocations instead, and never closes their descriptors or releases all
their handles. This replay takes only the default path.
"""

from hip_regress import GiB, MiB, Pointer, Ramp, Vram, Worker
from hip_regress import case_notes, reproducer, under_test, workload
from hip_regress import hipEventDisableTiming, hipStreamNonBlocking
from hip_regress._catalogue.replay_bugs import leaks_of_ipc

BLOCK = 2 * MiB


@reproducer("USE-009")
def test_read_and_write(producer: Worker, consumer: Worker, vram: Vram) -> None:
    size = vram.size(GiB)
    cache, local = producer.hipMalloc(size), consumer.hipMalloc(BLOCK)
    last = size - BLOCK
    producer.write(cache + last, BLOCK, Ramp(1021))
    stream = consumer.hipStreamCreateWithFlags(hipStreamNonBlocking)
    event = consumer.hipEventCreateWithFlags(hipEventDisableTiming)

    def transfer(destination: Pointer, source: Pointer) -> None:
        consumer.hipMemcpyAsync(destination, source, BLOCK, stream=stream)
        consumer.hipEventRecord(event, stream)
        consumer.hipEventSynchronize(event)

    with under_test():
        producer.hipPointerGetAttributes(cache)
        handle = producer.hipIpcGetMemHandle(cache)
        consumer.hipSetDevice(consumer.hipPointerGetAttributes(local))
        remote = consumer.hipIpcOpenMemHandle(handle)

        transfer(local, remote + last)
        consumer.expect_bytes(local, BLOCK, Ramp(1021))
        transfer(remote, local)
        producer.expect_bytes(cache, BLOCK, Ramp(1021))

        with vram.releases(size):
            consumer.hipIpcCloseMemHandle(remote)
            producer.hipFree(cache)


case_notes(test_read_and_write, known=leaks_of_ipc())

workload(
    "mooncake",
    replay=test_read_and_write,
    software="Mooncake",
    commit="3b5a59413",
    source="https://github.com/kvcache-ai/Mooncake/blob/3b5a59413/"
    "mooncake-transfer-engine/src/transport/hip_transport/hip_transport.cpp",
    leaks="for each registered buffer of that size that is freed",
    to_leak_less="register the cache once, and keep it",
    depends_on=["IPC-001", "IPC-007", "IPC-011", "IPC-012", "IPC-016", "IPC-017"],
)

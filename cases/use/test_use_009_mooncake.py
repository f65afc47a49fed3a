"""Mooncake reads and writes another process's KV cache.

The owner exports the address that was registered with it. At the first transfer the peer opens that handle,
and it keeps the mapping until its engine ends. A transfer is an asynchronous copy on a non-blocking stream,
followed by an event that the peer waits for.

Mooncake adds no offset to what it opens, so the registered address must be an allocation's first (IPC-009).
With MC_USE_HIP_IPC=0, it shares VMM allocations instead, and never closes their descriptors or releases all
their handles. This replay takes only the default path.
"""

from hip_regress import GiB, MiB, Pointer, Ramp, Vram, Worker, Workers
from hip_regress import case_notes, reproducer, under_test, workload
from hip_regress import hipEventDisableTiming, hipStreamNonBlocking
from hip_regress._catalogue.replay_bugs import RESEEDING, leaks_of_ipc
from hip_regress._catalogue.entry import real_twin
from hip_regress._session.real import Running

CACHE, BLOCK = 3 * GiB, 2 * MiB  # A real cache is larger than 2 GiB, which IPC-012 needs.


@reproducer("USE-009")
def test_read_and_write(producer: Worker, consumer: Worker, vram: Vram) -> None:
    size = vram.size(CACHE)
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
        consumer.hipIpcGetMemHandle(local)  # Each engine exports all that is registered with it.
        consumer.hipSetDevice(consumer.hipPointerGetAttributes(local))
        remote = consumer.hipIpcOpenMemHandle(handle)

        with consumer.waits_for(consumer.hold(stream)):
            transfer(local, remote + last)
        consumer.expect_bytes(local, BLOCK, Ramp(1021))
        transfer(remote, local)
        producer.expect_bytes(cache, BLOCK, Ramp(1021))

        with vram.releases(size):
            consumer.hipIpcCloseMemHandle(remote)
            consumer.hipFree(local)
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
    unaffected_by=RESEEDING,
)


@reproducer("USE-109", no_cuda_reference="it runs Mooncake's transport for HIP")
def test_real_mooncake(workers: Workers, vram: Vram) -> None:
    """Mooncake itself reads and writes another process's cache, whose memory then comes back."""
    size = vram.size(CACHE)
    mooncake = Running(workers, "Mooncake", "mooncake_transfer.py", size)
    mooncake.reach("started")
    with under_test():
        mooncake.reach("transferred")
        mooncake.require_call("hipIpcOpenMemHandle")
        with vram.releases(size):
            mooncake.reach("freed")
        mooncake.finish()


real_twin(test_real_mooncake, of=test_read_and_write, software="Mooncake")

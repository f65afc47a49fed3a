"""A GPU with access to an imported pool can fill its buffers.

The importer gives its second GPU access to the pool, imports a buffer, and clears it from there. A copy from
the same GPU works. A buffer from hipIpcOpenMemHandle fails alike, once peer access is enabled.

We found this while tracing a finding of our hunt, and know of no public report.
"""

from hip_regress import Bug, Crash, Fact, Hang, KiB, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, require, under_test, variants
from hip_regress import hipMemAccessFlagsProtReadWrite, hipMemHandleTypePosixFileDescriptor

PEER = 1


@reproducer("POOL-043", gpus=2)
@variants(device={"the peer": PEER, "the pool's GPU": control(0)})
def test_peer_fills_an_import(producer: Worker, consumer: Worker, device: int) -> None:
    require(consumer.hipDeviceCanAccessPeer(PEER, 0), "GPU 1 cannot reach GPU 0's memory")
    pool = producer.hipMemPoolCreate(handle_type=hipMemHandleTypePosixFileDescriptor)
    buffer = producer.hipMallocFromPoolAsync(2 * MiB, pool)
    producer.hipDeviceSynchronize()
    received = producer.send_descriptor(producer.hipMemPoolExportToShareableHandle(pool), to=consumer)
    imported = consumer.hipMemPoolImportFromShareableHandle(received)
    consumer.hipMemPoolSetAccess(imported, hipMemAccessFlagsProtReadWrite, PEER)
    mapping = consumer.hipMemPoolImportPointer(imported, producer.hipMemPoolExportPointer(buffer))
    consumer.hipSetDevice(device)
    with under_test():
        consumer.hipMemsetAsync(mapping, 0xA1, KiB)
        consumer.hipDeviceSynchronize()
        producer.expect_bytes(buffer, KiB, 0xA1)
    for process, pointer in (consumer, mapping), (producer, buffer):
        process.hipFreeAsync(pointer)
        process.hipDeviceSynchronize()


case_notes(
    test_peer_fills_an_import,
    known=[
        Bug(
            Hang("hipMemsetAsync"),
            Crash("hipMemsetAsync", "SIGSEGV"),
            title="hipMemsetAsync from a peer hangs or crashes on a buffer of an imported pool",
            trigger=[
                When("hipMemsetAsync", Fact.OTHER_GPU, made_by="hipMemPoolImportPointer"),
                When(
                    "hipMemsetAsync",
                    Fact.OTHER_GPU,
                    made_by="hipIpcOpenMemHandle",
                    earlier="hipDeviceEnablePeerAccess",
                ),
                When("hipMemPoolSetAccess", Fact.PEER, after="hipMemPoolImportPointer"),
            ],
            # Giving a peer access makes its views of the buffers that are already imported.
            after_effects=[Hang("hipMemPoolSetAccess")],
            introduced_by="https://github.com/ROCm/rocm-systems/commit/af5944dc71",
            cause="IpcBuffer, in memory.hpp, keeps a pointer to the caller's handle, and no copy. A fill "
            "from another GPU makes that GPU's view in Buffer::create, which imports the memory again "
            "through that pointer. With dma-buf IPC, ROCr tries for ten seconds to reach whichever process "
            "the bytes there now name. Once the import has failed, the fill follows a null view.",
            where="IpcBuffer::IpcBuffer in CLR's platform/memory.hpp",
            checked_to="10.0",
        )
    ],
    workaround="Fill the buffer on a stream of the GPU that imported it.",
)

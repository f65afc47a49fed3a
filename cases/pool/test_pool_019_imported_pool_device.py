"""A pool that is imported from the second GPU belongs to that GPU.

Both processes work on the same GPU, as two ranks that share one do. The importer asks whether that GPU may
use the pool, or which GPU a pointer from it is on. Its kernel must then reach the exporter's memory.
"""

from hip_regress import Bug, Crash, Error, Fact, Hang, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipErrorOutOfMemory, hipMemAccessFlagsProtReadWrite
from hip_regress import hipMemHandleTypePosixFileDescriptor

SIZE = 2 * MiB


@reproducer("POOL-019", gpus=2)
@variants(asked=["the pool", "a pointer", control("both, on the first GPU")])
def test_import_keeps_its_gpu(producer: Worker, consumer: Worker, asked: str) -> None:
    device = 0 if asked == "both, on the first GPU" else 1
    producer.hipSetDevice(device)
    consumer.hipSetDevice(device)
    pool = producer.hipMemPoolCreate(handle_type=hipMemHandleTypePosixFileDescriptor, device=device)
    buffer = producer.hipMallocFromPoolAsync(SIZE, pool)
    producer.hipDeviceSynchronize()
    received = producer.send_descriptor(producer.hipMemPoolExportToShareableHandle(pool), to=consumer)
    handle = producer.hipMemPoolExportPointer(buffer)
    stamp = consumer.load_kernel("stamp")
    with under_test():
        imported = consumer.hipMemPoolImportFromShareableHandle(received)
        mapping = consumer.hipMemPoolImportPointer(imported, handle)
        if asked != "a pointer":
            access = consumer.hipMemPoolGetAccess(imported, device)
            expect("pool's access", access, equals=hipMemAccessFlagsProtReadWrite)
        if asked != "the pool":
            expect("pointer's device", consumer.hipPointerGetAttributes(mapping), equals=device)
        consumer.launch(stamp, 1, 64, mapping, 1, 0xA1A1A1A1)
        consumer.hipDeviceSynchronize()
        producer.expect_bytes(buffer, 64 * 4, 0xA1)
    for process, pointer in (consumer, mapping), (producer, buffer):
        process.hipFreeAsync(pointer)
        process.hipDeviceSynchronize()


TRIGGER = When("hipMemPoolImportFromShareableHandle", Fact.SECOND_GPU)

case_notes(
    test_import_keeps_its_gpu,
    reports=["https://github.com/ROCm/rocm-systems/issues/5522"],
    known=[
        Bug(
            Wrong("pool's access"),
            title="hipMemPoolImportFromShareableHandle puts every imported pool on device 0",
            trigger=[TRIGGER, When("hipMemsetAsync", Fact.SECOND_GPU, made_by="hipMemPoolImportPointer")],
            # A fill on the memory's true GPU imports it again, and so meets POOL-043.
            after_effects=[Hang("hipMemsetAsync"), Crash("hipMemsetAsync", "SIGSEGV")],
            variant="the pool",
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/5535",
            cause="hipMemPoolImportFromShareableHandle makes every pool on device 0.",
            where="hipMemPoolImportFromShareableHandle in CLR's hip_mempool.cpp",
        ),
        Bug(
            Wrong("pointer's device"),
            title="hipMemPoolImportPointer does not record the memory's device",
            trigger=TRIGGER,
            variant="a pointer",
            fixed_in="7.13",
            cause="hipMemPoolImportPointer never records the memory's device, which so stays 0.",
            where="hipMemPoolImportPointer in CLR's hip_mempool.cpp",
        ),
        Bug(
            Hang("hipPointerGetAttributes"),
            Error("hipPointerGetAttributes", hipErrorOutOfMemory),
            title="hipMemPoolImportPointer records no device, so hipPointerGetAttributes hangs or fails",
            trigger=[TRIGGER, When("hipMemPoolImportFromShareableHandle", Fact.OTHER_GPU)],
            variant="a pointer",
            since="7.13",
            cause="The pointer's device still stays 0, but the pool is now on the importer's current GPU. If "
            "that is another, hipPointerGetAttributes imports the memory again for GPU 0, through a stale "
            "pointer to the caller's handle. With dma-buf IPC, ROCr then tries for ten seconds to reach "
            "whichever process those bytes name, before it gives up.",
            where="hipMemPoolImportPointer in CLR's hip_mempool.cpp",
            checked_to="10.0",
        ),
    ],
    workaround="Show the importer only the pool's GPU, with HIP_VISIBLE_DEVICES.",
)

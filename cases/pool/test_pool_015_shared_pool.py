"""Memory from a shared pool is seen by the importer, and comes back.

A producer exports a pool by descriptor, and a pointer from it. A consumer imports both and reads the
producer's bytes. When both have closed the descriptor, freed the pointer and destroyed the pool, its VRAM
must be free.
"""

from hip_regress import Bug, Leak, MiB, Vram, When, Worker
from hip_regress import case_notes, reproducer, under_test
from hip_regress import hipMemHandleTypePosixFileDescriptor


@reproducer("POOL-015")
def test_pool_is_shared_and_returned(producer: Worker, consumer: Worker, vram: Vram) -> None:
    size = vram.size(256 * MiB)
    pool = producer.hipMemPoolCreate(handle_type=hipMemHandleTypePosixFileDescriptor)
    buffer = producer.hipMallocFromPoolAsync(size, pool)
    producer.write(buffer, MiB, 0xA1)
    with under_test():
        exported = producer.hipMemPoolExportToShareableHandle(pool)
        received = producer.send_descriptor(exported, to=consumer)
        imported = consumer.hipMemPoolImportFromShareableHandle(received)
        producer.close(exported)
        consumer.close(received)
        mapping = consumer.hipMemPoolImportPointer(imported, producer.hipMemPoolExportPointer(buffer))
        consumer.expect_bytes(mapping, MiB, 0xA1)
        with vram.releases(size):
            for process, pointer, its_pool in (consumer, mapping, imported), (producer, buffer, pool):
                process.hipFreeAsync(pointer)
                process.hipDeviceSynchronize()
                process.hipMemPoolDestroy(its_pool)


TRIGGER = When(["hipFreeAsync", "hipFree"], after="hipMemPoolExportPointer")

case_notes(
    test_pool_is_shared_and_returned,
    reports=[
        "https://github.com/ROCm/hip-tests/blob/develop/catch/unit/memory/hipMemPoolExportToShareableHandle.cc"
    ],
    known=[
        Bug(
            Leak("vram"),
            title="hipMemPoolImportPointer's import is never released, so its VRAM leaks",
            trigger=TRIGGER,
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/c74bdf212",
            cause="The leak of IPC-001: a pool's pointers travel as IPC handles, and CLR's ~Buffer passes "
            "the wrong address to hsa_amd_ipc_memory_detach.",
            where="Buffer::~Buffer in CLR's rocmemory.cpp",
        ),
        Bug(
            Leak("vram"),
            title="hipMemPoolImportPointer's import is never released, so its VRAM leaks",
            trigger=TRIGGER,
            since="7.2",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/6151",
            cause="The leak of IPC-001: the importer keeps a libdrm reference. Before 7.12, so does the "
            "exporter (IPC-011).",
            where="Runtime::IPCAttach in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
        ),
    ],
    workaround="Before 6.2, let the importing process exit. From 7.2, set HSA_ENABLE_IPC_MODE_LEGACY=1.",
)

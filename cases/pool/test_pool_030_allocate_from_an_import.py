"""An imported pool refuses to allocate, or to become the device's pool.

The manual rules out both, since only the exporter owns the pool's memory. Where they succeed, the importer
gets private memory from a pool that it takes to be shared. These are missing checks: a program that keeps
to the manual is not affected.

Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, KiB, When, Worker, Wrong
from hip_regress import case_notes, fails_with, reproducer, under_test, variants
from hip_regress import hipMemHandleTypePosixFileDescriptor


@reproducer("POOL-030")
@variants(call=["hipMallocFromPoolAsync", "hipDeviceSetMemPool"])
def test_import_does_not_allocate(producer: Worker, consumer: Worker, call: str) -> None:
    pool = producer.hipMemPoolCreate(handle_type=hipMemHandleTypePosixFileDescriptor)
    received = producer.send_descriptor(producer.hipMemPoolExportToShareableHandle(pool), to=consumer)
    imported = consumer.hipMemPoolImportFromShareableHandle(received)
    with under_test(), fails_with():
        if call == "hipMallocFromPoolAsync":
            consumer.hipMallocFromPoolAsync(KiB, imported)
        else:
            consumer.hipDeviceSetMemPool(imported, 0)


case_notes(
    test_import_does_not_allocate,
    known=[
        Bug(
            Wrong("hipMallocFromPoolAsync"),
            Wrong("hipDeviceSetMemPool"),
            title="hipMallocFromPoolAsync and hipDeviceSetMemPool accept an imported pool",
            trigger=When(
                ["hipMallocAsync", "hipDeviceSetMemPool"], made_by="hipMemPoolImportFromShareableHandle"
            ),
            cause="MemoryPool::Import copies the exporter's settings into a new pool, and does not mark it "
            "as imported. So neither call can tell it from a pool of the process's own.",
            where="MemoryPool::Import in CLR's hip_mempool_impl.cpp",
        )
    ],
    workaround="Allocate in the exporter, and share each buffer with hipMemPoolExportPointer.",
)

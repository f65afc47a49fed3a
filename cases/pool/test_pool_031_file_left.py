"""An exported pool leaves no file behind.

A server exports a pool, closes the descriptor, destroys the pool and exits. A file that is named after the
pool's address stays in /dev/shm, and so each job adds more until the machine restarts.
Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, Leak, Resources, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipMemHandleTypePosixFileDescriptor


@reproducer("POOL-031")
@variants(is_exported={"exported": True, "never exported": control(False)})
def test_no_file_stays(worker: Worker, resources: Resources, is_exported: bool) -> None:
    pool = worker.hipMemPoolCreate(handle_type=hipMemHandleTypePosixFileDescriptor)
    if is_exported:
        worker.close(worker.hipMemPoolExportToShareableHandle(pool))
    with under_test():
        worker.hipMemPoolDestroy(pool)
        worker.exit()
        resources.expect_no_files()


case_notes(
    test_no_file_stays,
    known=[
        Bug(
            Leak("files"),
            title="hipMemPoolExportToShareableHandle leaves a file in /dev/shm",
            trigger=When("hipMemPoolExportToShareableHandle"),
            cause="MemoryPool::Export has Os::CreateIpcMemory make named shared memory. Importers need only "
            "the descriptor, but nothing unlinks the name.",
            where="MemoryPool::Export in CLR's hip_mempool_impl.cpp",
        )
    ],
    workaround="Remove /dev/shm/0x* between jobs, or give each job its own /dev/shm.",
)

"""Each export of a pool gives a descriptor of its own.

A server exports its pool for each client that comes, sends the descriptor, and closes it. If the second
export gives the first one's number again, the server sends and closes whichever file has that number by then.
Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, Crash, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipMemHandleTypePosixFileDescriptor


@reproducer("POOL-025")
@variants(exports={"two exports": 2, "one export": control(1)})
def test_each_export_can_be_closed(worker: Worker, exports: int) -> None:
    pool = worker.hipMemPoolCreate(handle_type=hipMemHandleTypePosixFileDescriptor)
    with under_test():
        descriptors = [worker.hipMemPoolExportToShareableHandle(pool) for _ in range(exports)]
        for fd in descriptors:
            worker.close(fd)
    worker.hipMemPoolDestroy(pool)


case_notes(
    test_each_export_can_be_closed,
    known=[
        Bug(
            Wrong("close"),
            title="hipMemPoolExportToShareableHandle gives the same descriptor again, and not a duplicate",
            trigger=When("hipMemPoolExportToShareableHandle", after="hipMemPoolExportToShareableHandle"),
            # Once the other is closed it cannot be sent, or its number has gone to another file.
            after_effects=[Wrong("descriptor"), Crash("hipMemPoolImportFromShareableHandle", "SIGSEGV")],
            cause="MemoryPool::Export keeps the number of the descriptor that it first gave out, and returns "
            "that number from then on, where it should return a duplicate.",
            where="MemoryPool::Export in CLR's hip_mempool_impl.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Export each pool once, and keep that descriptor open for every importer.",
)

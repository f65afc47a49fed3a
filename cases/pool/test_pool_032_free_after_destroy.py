"""Freeing the last buffer of a destroyed pool does not wait for the stream.

The manual lets a program destroy a pool that still has buffers, and the pool then goes with the last of them.
That free is queued on a busy stream. The case asks that it return at once, as any other does, although the
manual promises that only of the destroy.

Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, Crash, Fact, Hang, KiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipStreamNonBlocking


@reproducer("POOL-032", no_cuda_reference="CUDA may crash after a pool with live blocks is destroyed")
@variants(is_destroyed={"destroyed pool": True, "living pool": control(False)})
def test_last_free_is_asynchronous(worker: Worker, is_destroyed: bool) -> None:
    pool, stream = worker.hipMemPoolCreate(), worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
    buffer = worker.hipMallocFromPoolAsync(4 * KiB, pool, stream)
    worker.hipStreamSynchronize(stream)
    if is_destroyed:
        worker.hipMemPoolDestroy(pool)
    gate = worker.hold(stream)
    with under_test(), worker.does_not_wait_for(gate):
        worker.hipFreeAsync(buffer, stream)
    worker.release(gate)
    worker.hipStreamSynchronize(stream)


TRIGGER = When("hipFreeAsync", Fact.POOL_GONE)

case_notes(
    test_last_free_is_asynchronous,
    known=[
        Bug(
            Hang("hipFreeAsync"),
            title="hipFreeAsync of a destroyed pool's last buffer waits for the stream",
            trigger=TRIGGER,
            cause="MemoryPool::FreeMemory drops the pool's last reference in the calling thread, and "
            "~MemoryPool waits until the stream has reached the free.",
            where="MemoryPool::FreeMemory in CLR's hip_mempool_impl.cpp",
            unpromised=True,
        ),
        Bug(
            Crash("hipFreeAsync", "SIGSEGV"),
            title="hipFreeAsync of a destroyed pool's last buffer crashes",
            trigger=TRIGGER,
            since="6.1",
            fixed_in="6.2",
            cause="~MemoryPool waits for the free. Event::synchronize then releases the pools' freed memory, "
            "and so erases the block that ~MemoryPool is about to erase.",
            where="MemoryPool::~MemoryPool in CLR's hip_mempool_impl.hpp",
        ),
    ],
    workaround="Free a pool's buffers before you destroy it.",
)

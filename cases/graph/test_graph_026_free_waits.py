"""Freeing a graph's memory in stream order does not wait for the stream.

A graph allocates its result, and the program frees that with hipFreeAsync while the stream is busy. The call
blocks until the stream is idle, so it hangs if the stream is waiting for the host. HIP's manual does not say
that a free returns at once, so this is a difference, and not a bug. GRAPH-017 is the like wait in a launch.

Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, Fact, Hang, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipStreamNonBlocking


@reproducer("GRAPH-026")
@variants(memory=["a graph's", control("a pool's")])
def test_free_is_asynchronous(worker: Worker, memory: str) -> None:
    stream = worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
    if memory == "a graph's":
        worker.hipStreamBeginCapture(stream)
    result = worker.hipMallocAsync(2 * MiB, stream)
    if memory == "a graph's":
        worker.hipGraphLaunch(worker.hipGraphInstantiateWithFlags(worker.hipStreamEndCapture(stream)), stream)
    worker.hipStreamSynchronize(stream)
    gate = worker.hold(stream)
    with under_test(), worker.does_not_wait_for(gate):
        worker.hipFreeAsync(result, stream)
    worker.release(gate)
    worker.hipStreamSynchronize(stream)


case_notes(
    test_free_is_asynchronous,
    known=[
        Bug(
            Hang("hipFreeAsync"),
            title="hipFreeAsync of a graph's allocation waits for the stream",
            trigger=[
                When("hipFreeAsync", Fact.GRAPH_MEMORY, Fact.OWN_STREAM_HELD),
                When("hipFreeAsync", Fact.GRAPH_MEMORY, Fact.BLOCKING_STREAM_HELD),
            ],
            since="6.2",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/e46ab0bff5",
            cause="MemoryPool::FreeMemory, in hip_mempool_impl.cpp, queues a command that unmaps the memory. "
            "VirtualGPU::submitVirtualMap runs that on the calling thread, and first waits for the queue.",
            where="MemoryPool::FreeMemory in CLR's hip_mempool_impl.cpp",
            unpromised=True,
            checked_to="10.0",
        )
    ],
    workaround="Free the memory once the stream's work is done.",
)

"""A graph can reuse the memory that another graph has finished with.

One graph allocates and frees its scratch memory. A second, on the same stream, allocates as much and leaves
it to the program, and so gets the first one's block. Freeing that buffer never unmaps it. Its memory is lost,
even once both graphs are destroyed, and launching the second graph again crashes.

We found this in the source, and know of no public report.
"""

from hip_regress import Bug, Crash, Fact, GraphExec, Leak, MiB, Pointer, Stream, Vram, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipGraphInstantiateFlagAutoFreeOnLaunch


def allocating_graph(
    worker: Worker, stream: Stream, size: int, frees: bool, flags: int = 0
) -> tuple[GraphExec, Pointer]:
    worker.hipStreamBeginCapture(stream)
    buffer = worker.hipMallocAsync(size, stream)
    worker.hipMemsetAsync(buffer, 0xA1, MiB, stream)
    if frees:
        worker.hipFreeAsync(buffer, stream)
    graph = worker.hipStreamEndCapture(stream)
    executable = worker.hipGraphInstantiateWithFlags(graph, flags)
    worker.hipGraphDestroy(graph)
    return executable, buffer


@reproducer("GRAPH-009")
@variants(second=["freed", "launched again", control("launched again, with no first graph")])
def test_block_passes_between_graphs(worker: Worker, vram: Vram, second: str) -> None:
    size, stream = vram.size(256 * MiB), worker.hipStreamCreate()
    if second == "freed":
        with under_test(), vram.returns(size):
            scratching, _ = allocating_graph(worker, stream, size, frees=True)
            keeping, buffer = allocating_graph(worker, stream, size, frees=False)
            worker.hipGraphLaunch(scratching, stream)
            worker.hipGraphLaunch(keeping, stream)
            worker.hipFreeAsync(buffer, stream)
            # The thread that runs host functions also lets go of finished work, which would outlast the trim.
            worker.hipStreamSynchronize(stream)
            worker.release(worker.hold(stream))
            worker.hipStreamSynchronize(stream)
            worker.hipGraphExecDestroy(scratching)
            worker.hipGraphExecDestroy(keeping)
            worker.hipDeviceGraphMemTrim()
        return
    if second == "launched again":
        scratching, _ = allocating_graph(worker, stream, size, frees=True)
        worker.hipGraphLaunch(scratching, stream)
    keeping, buffer = allocating_graph(worker, stream, size, False, hipGraphInstantiateFlagAutoFreeOnLaunch)
    with under_test():
        for _ in range(2):
            worker.hipGraphLaunch(keeping, stream)
            worker.hipStreamSynchronize(stream)
            worker.expect_bytes(buffer, MiB, 0xA1)
    worker.hipFree(buffer)


SCRATCHING = When("hipGraphLaunch", Fact.FREES_ITS_OWN)
KEEPING = When("hipGraphLaunch", Fact.LEAVES_MEMORY, never="hipGraphLaunch", earlier=SCRATCHING)
CACHING = "https://github.com/ROCm/rocm-systems/commit/803d1e2f23"
CAUSE = (
    "The first graph keeps its mapping for the next launch, and marks the block with a refcount_. "
    "Heap::FindMemory hands the block on with that mark, so MemoryPool::FreeMemory does not unmap the second "
    "graph's address."
)

case_notes(
    test_block_passes_between_graphs,
    known=[
        Bug(
            Leak("vram"),
            due_to="GRAPH-004",
            variant="freed",
            since="7.2.1",
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/3698",
            cause="The leak of GRAPH-004: each launch loses its whole allocation.",
        ),
        Bug(
            Leak("vram"),
            title="hipGraphLaunch leaks a block that it takes over from another graph",
            trigger=When(
                "hipGraphLaunch",
                Fact.LEAVES_MEMORY,
                never="hipGraphLaunch",
                earlier=SCRATCHING,
                unseen="where the first graph freed a block of about the size that the second keeps",
            ),
            variant="freed",
            since="7.14",
            introduced_by=CACHING,
            cause=f"{CAUSE} That mapping keeps the memory for good.",
            where="Heap::FindMemory and MemoryPool::FreeMemory in CLR's hip_mempool_impl.cpp",
        ),
        Bug(
            Crash("hipGraphLaunch", "SIGSEGV"),
            title="hipGraphLaunch crashes at the second launch of a graph that reuses another graph's block",
            trigger=When("hipGraphLaunch", Fact.LEAVES_MEMORY, after="hipGraphLaunch", earlier=KEEPING),
            variant="launched again",
            since="7.14",
            introduced_by=CACHING,
            cause=f"{CAUSE} The next launch fails to map there, and VirtualMemAllocNode::submit follows a "
            "null pointer.",
            where="Heap::FindMemory and MemoryPool::FreeMemory in CLR's hip_mempool_impl.cpp",
        ),
    ],
    workaround="Call hipDeviceGraphMemTrim before you launch a graph that leaves memory to the program.",
)

"""A graph whose allocation does not fit gives an error.

A graph allocates a buffer and frees it. Building it takes only addresses, and other allocations then nearly
fill the GPU. So the lack of memory shows at the launch, which crashes.

The report is AMD's change to return the error. It says that it does not stop the nodes that follow, and it is
not in the newest source that we have read.
"""

from contextlib import nullcontext

from hip_regress import Bug, Crash, Fact, GiB, When, Worker
from hip_regress import case_notes, control, fails_with, reproducer, require, under_test, variants
from hip_regress import hipErrorOutOfMemory


@reproducer("GRAPH-010", vram=4 * GiB, harmful="it fills the VRAM")
@variants(is_full={"nearly full": True, "with room": control(False)})
def test_lack_of_memory_is_an_error(worker: Worker, is_full: bool) -> None:
    graph, stream = worker.hipGraphCreate(), worker.hipStreamCreate()
    before, _ = worker.hipMemGetInfo()
    allocation, buffer = worker.hipGraphAddMemAllocNode(graph, [], 2 * GiB)
    worker.hipGraphAddMemFreeNode(graph, [allocation], buffer)
    executable = worker.hipGraphInstantiateWithFlags(graph)
    free, _ = worker.hipMemGetInfo()
    require(free > before - GiB, "a graph takes its memory when it is built")
    if is_full:
        worker.hipMalloc(free - GiB)
    with under_test(), fails_with(hipErrorOutOfMemory) if is_full else nullcontext():
        worker.hipGraphLaunch(executable, stream)
        worker.hipStreamSynchronize(stream)


case_notes(
    test_lack_of_memory_is_an_error,
    reports=["https://github.com/ROCm/rocm-systems/pull/7004"],
    known=[
        Bug(
            Crash("hipGraphLaunch", "SIGSEGV"),
            title="hipGraphLaunch crashes when the graph's allocation does not fit",
            trigger=When(
                "hipGraphLaunch",
                Fact.ALLOCATES,
                earlier=When(["hipMalloc", "hipMallocAsync", "hipGraphAddMemAllocNode"], Fact.NO_ROOM),
            ),
            since="6.2",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/daceede8a7",
            cause="When the pool has no memory, VirtualMemAllocNode::submit sets a status that nothing "
            "reads, and the launch goes on. VirtualMemFreeNode::submit then uses the memory behind an "
            "address that has none.",
            where="VirtualMemAllocNode::submit in CLR's hip_graph_internal.hpp",
        )
    ],
    workaround="Allocate the graph's buffers before the capture, where a failure is reported.",
)

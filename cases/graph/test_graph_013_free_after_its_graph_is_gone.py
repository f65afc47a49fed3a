"""A graph can free memory whose own graph has been destroyed.

An allocation outlives the graph that made it, and the manual lets a different graph free it. A program
launches a graph that sets up a buffer, destroys that graph, and later builds one that frees the buffer. The
free is refused, whether it is captured or added as a node.

We found this in the source, and know of no public report.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue


@reproducer("GRAPH-013")
@variants(free=["captured", "a node", control("a node, while the graph lives")])
def test_later_graph_frees(worker: Worker, free: str) -> None:
    allocating, stream = worker.hipGraphCreate(), worker.hipStreamCreate()
    _, buffer = worker.hipGraphAddMemAllocNode(allocating, [], 2 * MiB)
    executable = worker.hipGraphInstantiateWithFlags(allocating)
    worker.hipGraphLaunch(executable, stream)
    # The thread that runs host functions also lets go of finished work, which would outlast the destroy.
    worker.hipStreamSynchronize(stream)
    worker.release(worker.hold(stream))
    worker.hipStreamSynchronize(stream)
    if free != "a node, while the graph lives":
        worker.hipGraphExecDestroy(executable)
        worker.hipGraphDestroy(allocating)
    with under_test():
        if free == "captured":
            worker.hipStreamBeginCapture(stream)
            worker.hipFreeAsync(buffer, stream)
            freeing = worker.hipStreamEndCapture(stream)
        else:
            freeing = worker.hipGraphCreate()
            worker.hipGraphAddMemFreeNode(freeing, [], buffer)
        worker.hipGraphLaunch(worker.hipGraphInstantiateWithFlags(freeing), stream)
        worker.hipStreamSynchronize(stream)


GRAPH_GONE = When("hipGraphDestroy", Fact.ALLOCATES)

case_notes(
    test_later_graph_frees,
    known=[
        Bug(
            Error("hipGraphAddMemFreeNode", hipErrorInvalidValue),
            title="hipGraphAddMemFreeNode refuses memory whose graph has been destroyed",
            trigger=When("hipGraphAddMemFreeNode", earlier=GRAPH_GONE),
            variant="a node",
            since="6.3",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/130b72302a",
            cause="hipGraphAddMemFreeNode accepts only a pointer that is in some graph's memAllocNodePtrs_. "
            "That set goes with its graph, though the memory does not.",
            where="hipGraphAddMemFreeNode in CLR's hip_graph.cpp",
        ),
        Bug(
            Error("hipFreeAsync", hipErrorInvalidValue),
            title="hipFreeAsync in a capture refuses memory whose graph has been destroyed",
            trigger=When("hipFreeAsync", Fact.CAPTURED, Fact.GRAPH_MEMORY, earlier=GRAPH_GONE),
            variant="captured",
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/3cae483f98",
            cause="Since the fix of GRAPH-002, capturehipFreeAsync accepts only a pointer that some living "
            "graph has allocated.",
            where="capturehipFreeAsync in CLR's hip_graph.cpp",
        ),
    ],
    workaround="Keep the graph until its memory is freed, or free the memory outside a graph.",
)

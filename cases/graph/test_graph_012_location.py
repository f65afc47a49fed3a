"""An allocation node takes its memory from the GPU that it names.

A program builds a graph with the first GPU current, and gives a node the second GPU as its location. Every
call succeeds, and the memory is on the first GPU.

We found this in the source, and know of no public report.
"""

from hip_regress import Bug, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants

LOCATION = 1


@reproducer("GRAPH-012", gpus=2)
@variants(current={"another GPU is current": 0, "that GPU is current": control(LOCATION)})
def test_memory_is_at_its_location(worker: Worker, current: int) -> None:
    worker.hipSetDevice(current)
    graph, stream = worker.hipGraphCreate(), worker.hipStreamCreate()
    with under_test():
        _, buffer = worker.hipGraphAddMemAllocNode(graph, [], 2 * MiB, device=LOCATION)
        worker.hipGraphLaunch(worker.hipGraphInstantiateWithFlags(graph), stream)
        worker.hipStreamSynchronize(stream)
        expect("the pointer's device", worker.hipPointerGetAttributes(buffer), equals=LOCATION)
    worker.hipFree(buffer)


case_notes(
    test_memory_is_at_its_location,
    known=[
        Bug(
            Wrong("the pointer's device"),
            title="hipGraphAddMemAllocNode allocates on the current GPU, and not on the one that it names",
            trigger=When("hipGraphAddMemAllocNode", Fact.OTHER_GPU),
            introduced_by="https://github.com/ROCm/rocm-systems/commit/2e0fd95d74",
            cause="hipGraphAddMemAllocNode checks poolProps.location, and nothing reads it afterwards. "
            "Graph::AllocateMemory uses the graph's mem_pool_, which is that of the GPU that was current "
            "when the graph was made or instantiated.",
            where="hipGraphAddMemAllocNode in CLR's hip_graph.cpp, and Graph::AllocateMemory in CLR's "
            "hip_graph_internal.hpp",
        )
    ],
    workaround="Give each GPU a graph of its own, and make that GPU current to build and instantiate it.",
)

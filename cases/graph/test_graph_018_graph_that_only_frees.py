"""A graph that frees another graph's memory can be launched again.

One graph allocates a buffer and a second frees it, as a forward and a backward pass would. HIP's manual
allows that. In the second round the second graph's launch is refused. The first graph has
hipGraphInstantiateFlagAutoFreeOnLaunch, since its own launch would otherwise meet GRAPH-006.

We found this by reading AMD's fix, and know of no report.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue, hipGraphInstantiateFlagAutoFreeOnLaunch

SIZE = 2 * MiB


@reproducer("GRAPH-018")
@variants(freed_by=["another graph", control("hipFreeAsync")])
def test_freeing_graph_is_launched_again(worker: Worker, freed_by: str) -> None:
    stream = worker.hipStreamCreate()
    worker.hipStreamBeginCapture(stream)
    buffer = worker.hipMallocAsync(SIZE, stream)
    graph = worker.hipStreamEndCapture(stream)
    allocating = worker.hipGraphInstantiateWithFlags(graph, hipGraphInstantiateFlagAutoFreeOnLaunch)
    if freed_by == "another graph":
        worker.hipStreamBeginCapture(stream)
        worker.hipFreeAsync(buffer, stream)
        freeing = worker.hipGraphInstantiateWithFlags(worker.hipStreamEndCapture(stream))

    def free() -> None:
        if freed_by == "another graph":
            worker.hipGraphLaunch(freeing, stream)
        else:
            worker.hipFreeAsync(buffer, stream)
        worker.hipStreamSynchronize(stream)

    worker.hipGraphLaunch(allocating, stream)
    free()
    worker.hipGraphLaunch(allocating, stream)
    with under_test():
        free()


case_notes(
    test_freeing_graph_is_launched_again,
    known=[
        Bug(
            Error("hipGraphLaunch", hipErrorInvalidValue),
            title="hipGraphLaunch refuses the second launch of a graph that frees another graph's memory",
            trigger=When("hipGraphLaunch", Fact.FREES_ANOTHERS, after="hipGraphLaunch"),
            since="6.4",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/5325",
            cause="The free node calls Graph::DecrementMemAllocNodeCount, in CLR's hip_graph_internal.hpp, "
            "on its own graph. That unsigned count wraps round from zero, so GraphExec::Run takes the graph "
            "for one with allocations that are not yet freed.",
            where="Graph::DecrementMemAllocNodeCount in CLR's hip_graph_internal.hpp",
        )
    ],
    workaround="Free the memory with hipFreeAsync, outside any graph.",
)

"""Memory that a graph has freed cannot be freed again.

One of AMD's own tests launches a graph that allocates and frees, and expects hipFree to refuse the pointer.
AMD has both a fix in review and a proposal to drop the test, since the second free is the caller's mistake.
"""

from hip_regress import Bug, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, fails_with, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue

SIZE = 2 * MiB


@reproducer("GRAPH-003")
@variants(freed_by=["a graph", control("hipFree")])
def test_second_free_is_refused(worker: Worker, freed_by: str) -> None:
    if freed_by == "a graph":
        graph, stream = worker.hipGraphCreate(), worker.hipStreamCreate()
        allocation, buffer = worker.hipGraphAddMemAllocNode(graph, [], SIZE)
        worker.hipGraphAddMemFreeNode(graph, [allocation], buffer)
        worker.hipGraphLaunch(worker.hipGraphInstantiateWithFlags(graph), stream)
        worker.hipStreamSynchronize(stream)
    else:
        buffer = worker.hipMalloc(SIZE)
        worker.hipFree(buffer)
    with under_test(), fails_with(hipErrorInvalidValue):
        worker.hipFree(buffer)


case_notes(
    test_second_free_is_refused,
    reports=[
        "https://github.com/ROCm/rocm-systems/pull/11120",
        "https://github.com/ROCm/rocm-systems/pull/10848",
    ],
    known=[
        Bug(
            Wrong("hipFree"),
            title="hipFree accepts memory that a graph has already freed",
            trigger=When("hipFree", Fact.GRAPH_MEMORY, Fact.GIVEN_BACK),
            cause="A free node leaves the pointer in CLR's map of allocations. ihipFree finds it in no "
            "pool's busy blocks, and so frees it as if hipMalloc had made it.",
            where="ihipFree in CLR's hip_memory.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Keep track of which pointers a graph frees. Do not count on hipFree to refuse them.",
)

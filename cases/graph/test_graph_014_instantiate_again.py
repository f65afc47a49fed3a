"""A graph that allocates can be instantiated again once its executable graph is destroyed.

CUDA allows such a graph one executable graph at a time, so a program that changes the graph destroys the old
one first. HIP allows it only one for good. Its manual does not speak of a limit, so this is a difference, and
not a bug.

We found this in the source, and know of no public report.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorNotSupported

SIZE = 2 * MiB


@reproducer("GRAPH-014")
@variants(allocates={"its own buffer": True, "the program's buffer": control(False)})
def test_second_instantiation(worker: Worker, allocates: bool) -> None:
    stream, result, given = worker.hipStreamCreate(), worker.hipMalloc(SIZE), worker.hipMalloc(SIZE)
    worker.hipStreamBeginCapture(stream)
    buffer = worker.hipMallocAsync(SIZE, stream) if allocates else given
    worker.hipMemsetAsync(buffer, 0xA1, SIZE, stream)
    worker.hipMemcpyAsync(result, buffer, SIZE, stream=stream)
    if allocates:
        worker.hipFreeAsync(buffer, stream)
    graph = worker.hipStreamEndCapture(stream)
    worker.hipGraphExecDestroy(worker.hipGraphInstantiateWithFlags(graph))
    with under_test():
        worker.hipGraphLaunch(worker.hipGraphInstantiateWithFlags(graph), stream)
        worker.hipStreamSynchronize(stream)
        worker.expect_bytes(result, SIZE, 0xA1)


case_notes(
    test_second_instantiation,
    known=[
        Bug(
            Error("hipGraphInstantiateWithFlags", hipErrorNotSupported),
            title="hipGraphInstantiateWithFlags takes a graph with memory nodes only once in its life",
            trigger=When(
                "hipGraphInstantiateWithFlags", Fact.ALLOCATES, after="hipGraphInstantiateWithFlags"
            ),
            introduced_by="https://github.com/ROCm/rocm-systems/commit/ddf76371e6",
            unpromised=True,
            cause="ihipGraphInstantiate refuses a graph with memory nodes whose graphInstantiated_ is set, "
            "and nothing ever clears that flag.",
            where="ihipGraphInstantiate in CLR's hip_graph.cpp",
        )
    ],
    workaround="Keep the executable graph, or build the graph anew.",
)

"""A graph can be launched again once its allocation has been freed outside it.

A graph may leave its allocation to the program, which frees it with hipFreeAsync, with hipFree or in another
graph, and then launches the first graph again. Since ROCm 6.4 that launch is refused, as if the memory were
still in use.

Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue

SIZE = 2 * MiB


@reproducer("GRAPH-006")
@variants(freed_by=["hipFreeAsync", "hipFree", "another graph", control("the graph itself")])
def test_relaunch_after_free(worker: Worker, freed_by: str) -> None:
    stream, result = worker.hipStreamCreate(), worker.hipMalloc(MiB)
    worker.hipStreamBeginCapture(stream)
    buffer = worker.hipMallocAsync(SIZE, stream)
    worker.hipMemsetAsync(buffer, 0xA1, MiB, stream)
    worker.hipMemcpyAsync(result, buffer, MiB, stream=stream)
    if freed_by == "the graph itself":
        worker.hipFreeAsync(buffer, stream)
    executable = worker.hipGraphInstantiateWithFlags(worker.hipStreamEndCapture(stream))
    if freed_by == "another graph":
        worker.hipStreamBeginCapture(stream)
        worker.hipFreeAsync(buffer, stream)
        freeing = worker.hipGraphInstantiateWithFlags(worker.hipStreamEndCapture(stream))

    def launch_and_free() -> None:
        worker.write(result, MiB, 0)
        worker.hipGraphLaunch(executable, stream)
        worker.hipStreamSynchronize(stream)
        worker.expect_bytes(result, MiB, 0xA1)
        if freed_by == "hipFreeAsync":
            worker.hipFreeAsync(buffer, stream)
        elif freed_by == "hipFree":
            worker.hipFree(buffer)
        elif freed_by == "another graph":
            worker.hipGraphLaunch(freeing, stream)
        worker.hipStreamSynchronize(stream)

    launch_and_free()
    with under_test():
        launch_and_free()


case_notes(
    test_relaunch_after_free,
    known=[
        Bug(
            Error("hipGraphLaunch", hipErrorInvalidValue),
            title="hipGraphLaunch refuses a graph whose allocation was freed outside it",
            trigger=When("hipGraphLaunch", Fact.FREED_OUTSIDE, after="hipGraphLaunch"),
            since="6.4",
            cause="GraphExec::Run refuses a second launch while the graph's memalloc_nodes_ is above zero. "
            "Each allocation node raises that count, and only a free node of the same graph lowers it. "
            "Earlier releases asked the pool whether the memory was still in use.",
            where="GraphExecClassic::Run and GraphExecSegmented::Run in CLR's hip_graph_internal.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Free the memory in the graph that allocates it. hipGraphInstantiateFlagAutoFreeOnLaunch also "
    "lets the launch through, but has the bug of GRAPH-005.",
)

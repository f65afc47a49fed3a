"""Memory that a graph allocates and does not free outlives the graph.

rocSPARSE's tests capture an allocation, launch the graph, destroy it, and go on using the memory. For some
weeks before ROCm 7.14, development builds unmapped it in hipGraphExecDestroy, and the next kernel faulted.
The fix is in 7.14, so no release is known to have the bug.
"""

from hip_regress import MiB, Worker, case_notes, control, reproducer, under_test, variants

SIZE = 2 * MiB


@reproducer("GRAPH-001")
@variants(made_by=["capture", control("hand")])
def test_allocation_outlives_its_graph(worker: Worker, made_by: str) -> None:
    stream = worker.hipStreamCreate()
    if made_by == "capture":
        worker.hipStreamBeginCapture(stream)
        buffer = worker.hipMallocAsync(SIZE, stream)
        graph = worker.hipStreamEndCapture(stream)
    else:
        graph = worker.hipGraphCreate()
        _, buffer = worker.hipGraphAddMemAllocNode(graph, [], SIZE)
    executable = worker.hipGraphInstantiateWithFlags(graph)
    worker.hipGraphLaunch(executable, stream)
    worker.hipStreamSynchronize(stream)
    worker.stamp(buffer, SIZE, 0xA1)
    with under_test():
        worker.hipGraphExecDestroy(executable)
        worker.hipGraphDestroy(graph)
        worker.hipDeviceSynchronize()
        worker.expect_stamps(buffer, SIZE, 0xA1)
        worker.hipFree(buffer)


case_notes(
    test_allocation_outlives_its_graph,
    reports=[
        "https://github.com/ROCm/rocm-libraries/issues/8105",
        "https://github.com/ROCm/rocm-systems/pull/7092",
    ],
)

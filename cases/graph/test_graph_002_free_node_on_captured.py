"""A free node can be added for an allocation that was captured.

NVIDIA's Warp adds the free nodes to its captured graphs by hand. The report adds one during the capture, and
this case just after it. The graph then frees what it allocates, so it can be launched twice.
"""

from hip_regress import Bug, Error, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue

SIZE = 2 * MiB


@reproducer("GRAPH-002")
@variants(made_by=["capture", control("hand")])
def test_free_node_is_accepted(worker: Worker, made_by: str) -> None:
    stream = worker.hipStreamCreate()
    if made_by == "capture":
        worker.hipStreamBeginCapture(stream)
        buffer = worker.hipMallocAsync(SIZE, stream)
        graph = worker.hipStreamEndCapture(stream)
        allocation = worker.hipGraphGetNodes(graph)
    else:
        graph = worker.hipGraphCreate()
        allocation, buffer = worker.hipGraphAddMemAllocNode(graph, [], SIZE)
    with under_test():
        worker.hipGraphAddMemFreeNode(graph, [allocation], buffer)
        executable = worker.hipGraphInstantiateWithFlags(graph)
        for _ in range(2):
            worker.hipGraphLaunch(executable, stream)
            worker.hipStreamSynchronize(stream)


case_notes(
    test_free_node_is_accepted,
    reports=["https://github.com/ROCm/legacy-rocm-build/issues/6682"],
    known=[
        Bug(
            Error("hipGraphAddMemFreeNode", hipErrorInvalidValue),
            title="hipGraphAddMemFreeNode refuses an allocation that was captured",
            trigger=When("hipGraphAddMemFreeNode", made_by="hipMallocAsync"),
            since="6.3",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/7092",
            cause="hipGraphAddMemFreeNode accepts only a pointer that is in some graph's memAllocNodePtrs_. "
            "hipGraphAddMemAllocNode puts it there, and a capture does not.",
            where="hipGraphAddMemFreeNode in CLR's hip_graph.cpp",
            reported_on=["7.2"],
        )
    ],
    workaround="Capture a hipFreeAsync in place of adding the node.",
)

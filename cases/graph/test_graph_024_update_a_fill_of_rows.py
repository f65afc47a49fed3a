"""A graph that fills rows of a hipMalloc buffer can be updated from a graph of the same shape.

The report's program captured the same work twice, and updated one executable graph with the other. That
failed unless the buffer came from hipMallocPitch.
"""

from hip_regress import Bug, Error, Fact, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorGraphExecUpdateFailure, hipErrorInvalidValue

WIDTH, PITCH = 512, 1024


@reproducer("GRAPH-024")
@variants(height={"many rows": 64, "one row": control(1)})
def test_update_with_the_same_rows(worker: Worker, height: int) -> None:
    buffer, stream, graphs = worker.hipMalloc(PITCH * height), worker.hipStreamCreate(), []
    for byte in 0xA1, 0xB2:
        worker.hipStreamBeginCapture(stream)
        worker.hipMemset2DAsync(buffer, PITCH, byte, WIDTH, height, stream)
        graphs.append(worker.hipStreamEndCapture(stream))
    executable = worker.hipGraphInstantiateWithFlags(graphs[0])
    with under_test():
        worker.hipGraphExecUpdate(executable, graphs[1])
        worker.hipGraphLaunch(executable, stream)
        worker.hipStreamSynchronize(stream)
        worker.expect_bytes(buffer + (height - 1) * PITCH, WIDTH, 0xB2)


case_notes(
    test_update_with_the_same_rows,
    reports=["https://github.com/ROCm/hip/issues/3888"],
    known=[
        Bug(
            Error("hipGraphExecUpdate", hipErrorGraphExecUpdateFailure),
            title="hipGraphExecUpdate refuses a 2D memset node on memory from hipMalloc",
            trigger=When(
                "hipGraphExecUpdate", earlier=When("hipMemset2DAsync", Fact.CAPTURED, Fact.UNPITCHED_ROWS)
            ),
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/5760",
            cause="GraphMemsetNode::SetParamsInternal, in hip_graph_internal.hpp, compares the rows with the "
            "width and height of their buffer. Only a pitched allocation notes those, so they are 0.",
            where="GraphMemsetNode::SetParamsInternal in CLR's hip_graph_internal.hpp",
        )
    ],
    blocked_by={"GRAPH-025": Error("hipMemset2DAsync", hipErrorInvalidValue)},
    workaround="Allocate the buffer with hipMallocPitch, or instantiate the graph again.",
)

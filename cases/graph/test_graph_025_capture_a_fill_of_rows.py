"""A fill of rows can be captured into a graph.

A program clears part of each row of a buffer, on a stream that is being captured. We know of no
report but AMD's fix.
"""

from hip_regress import Bug, Error, Fact, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue

WIDTH, PITCH, HEIGHT = 512, 1024, 64


@reproducer("GRAPH-025")
@variants(is_captured={"captured": True, "direct": control(False)})
def test_rows_are_filled(worker: Worker, is_captured: bool) -> None:
    buffer, stream = worker.hipMalloc(PITCH * HEIGHT), worker.hipStreamCreate()
    with under_test():
        if is_captured:
            worker.hipStreamBeginCapture(stream)
        worker.hipMemset2DAsync(buffer, PITCH, 0xA1, WIDTH, HEIGHT, stream)
        if is_captured:
            worker.hipGraphLaunch(
                worker.hipGraphInstantiateWithFlags(worker.hipStreamEndCapture(stream)), stream
            )
        worker.hipStreamSynchronize(stream)
        worker.expect_bytes(buffer + (HEIGHT - 1) * PITCH, WIDTH, 0xA1)


case_notes(
    test_rows_are_filled,
    reports=["https://github.com/ROCm/rocm-systems/commit/1bbbff9dd9"],
    known=[
        Bug(
            Error("hipMemset2DAsync", hipErrorInvalidValue),
            title="hipMemset2DAsync fails in a capture",
            trigger=When("hipMemset2DAsync", Fact.CAPTURED, nonzero="height"),
            fixed_in="6.2",
            fix="https://github.com/ROCm/rocm-systems/commit/1bbbff9dd9",
            cause="capturehipMemset2DAsync, in hip_graph.cpp, leaves the node's element size at 0, which "
            "the check of a new node refuses.",
            where="capturehipMemset2DAsync in CLR's hip_graph.cpp",
        )
    ],
    workaround="Add the node with hipGraphAddMemsetNode.",
)

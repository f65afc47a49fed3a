"""A captured free of memory that no graph allocated is refused.

A buffer is allocated before a capture, and its owner lets go of it during the capture. HIP's manual allows
only a graph's allocation there. The runtime accepts the free all the same, and from ROCm 6.2 the graph's
launch then crashes. The case stops at the free. This is a missing check: a program that keeps to the manual
is not affected.

We found this by reading AMD's fix, and know of no report.
"""

from hip_regress import Bug, Crash, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, fails_with, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue

SIZE = 2 * MiB


@reproducer("GRAPH-016")
@variants(allocated=["before the capture", control("in the capture")])
def test_captured_free(worker: Worker, allocated: str) -> None:
    stream = worker.hipStreamCreate()
    if allocated == "before the capture":
        buffer = worker.hipMallocAsync(SIZE, stream)
        worker.hipStreamBeginCapture(stream)
        with under_test(), fails_with(hipErrorInvalidValue):
            worker.hipFreeAsync(buffer, stream)
    else:
        worker.hipStreamBeginCapture(stream)
        buffer = worker.hipMallocAsync(SIZE, stream)
        with under_test():
            worker.hipFreeAsync(buffer, stream)
    worker.hipStreamEndCapture(stream)


case_notes(
    test_captured_free,
    known=[
        Bug(
            Wrong("hipFreeAsync"),
            title="hipFreeAsync in a capture accepts memory that no graph has allocated",
            trigger=When("hipFreeAsync", Fact.CAPTURED, Fact.POOL_MEMORY),
            after_effects=[Crash("hipGraphLaunch", "SIGSEGV")],
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/7092",
            cause="capturehipFreeAsync in CLR's hip_graph.cpp makes a free node for any pointer. At the "
            "launch, GraphMemFreeNode::CreateCommand takes the pointer for a graph's reservation.",
            where="capturehipFreeAsync in CLR's hip_graph.cpp",
        )
    ],
    workaround="Put the free off until the capture has ended.",
)

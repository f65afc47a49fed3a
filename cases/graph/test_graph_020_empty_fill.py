"""A fill of no bytes can be captured.

NVIDIA's Warp allocates and clears its arrays during a capture, and some of them are empty. A stream that is
not being captured accepts such a fill, and does nothing.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue


@reproducer("GRAPH-020")
@variants(fill=["captured", control("direct")])
def test_empty_fill(worker: Worker, fill: str) -> None:
    stream = worker.hipStreamCreate()
    if fill == "captured":
        worker.hipStreamBeginCapture(stream)
    buffer = worker.hipMallocAsync(MiB, stream)
    with under_test():
        worker.hipMemsetAsync(buffer, 0, 0, stream)
    worker.hipFreeAsync(buffer, stream)
    if fill == "captured":
        worker.hipStreamEndCapture(stream)


case_notes(
    test_empty_fill,
    reports=["https://github.com/NVIDIA/warp/pull/1702", "https://github.com/ROCm/rocm-systems/pull/1849"],
    known=[
        Bug(
            Error("hipMemsetAsync", hipErrorInvalidValue),
            title="hipMemsetAsync of no bytes fails in a capture",
            trigger=When("hipMemsetAsync", Fact.CAPTURED, given={"size": 0}),
            fixed_in="7.11",
            fix="https://github.com/ROCm/rocm-systems/pull/1849",
            cause="capturehipMemsetAsync in CLR's hip_graph.cpp makes a node for the fill whatever its size, "
            "and ihipGraphMemsetParams_validate refuses a node of width 0.",
            where="capturehipMemsetAsync in CLR's hip_graph.cpp",
            reported_on=["7.2"],
        )
    ],
    workaround="Skip the fill if its size is 0.",
)

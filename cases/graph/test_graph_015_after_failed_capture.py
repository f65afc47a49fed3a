"""A stream can allocate again once its failed capture has ended.

A program tries to capture its work, and falls back to running it directly if the capture fails. Here the work
calls hipMalloc, which a capture does not allow. After hipStreamEndCapture has reported that, the stream must
be an ordinary stream again.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker
from hip_regress import case_notes, control, fails_with, reproducer, require, under_test, variants
from hip_regress import hipErrorStreamCaptureInvalidated, hipErrorStreamCaptureUnsupported
from hip_regress import hipStreamCaptureStatusInvalidated

SIZE = 2 * MiB


@reproducer("GRAPH-015")
@variants(capture=["fails", control("succeeds")])
def test_stream_works_after_capture(worker: Worker, capture: str) -> None:
    stream = worker.hipStreamCreate()
    worker.hipStreamBeginCapture(stream)
    if capture == "fails":
        with fails_with(hipErrorStreamCaptureUnsupported):
            worker.hipMalloc(SIZE)
        status = worker.hipStreamIsCapturing(stream)
        require(status == hipStreamCaptureStatusInvalidated, "this runtime never invalidates a capture")
        with fails_with(hipErrorStreamCaptureInvalidated):
            worker.hipStreamEndCapture(stream)
    else:
        worker.hipStreamEndCapture(stream)
    with under_test():
        buffer = worker.hipMallocAsync(SIZE, stream)
        worker.hipMemsetAsync(buffer, 0xA1, SIZE, stream)
        worker.hipStreamSynchronize(stream)
        worker.expect_bytes(buffer, SIZE, 0xA1)


case_notes(
    test_stream_works_after_capture,
    reports=["https://github.com/ROCm/rocm-systems/pull/6509", "https://github.com/NVIDIA/warp/issues/1957"],
    known=[
        Bug(
            Error("hipMallocAsync", hipErrorStreamCaptureInvalidated),
            title="hipStreamEndCapture leaves the stream invalidated after a failed capture",
            trigger=When("hipStreamEndCapture", Fact.FAILS),
            # Whichever call next uses the stream fails.
            after_effects=[
                Error(code=hipErrorStreamCaptureInvalidated),
                Error("hipStreamSynchronize", hipErrorStreamCaptureUnsupported),
            ],
            since="6.2",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/6509",
            cause="hipStreamEndCapture_common in CLR's hip_graph.cpp returns early for an invalidated "
            "capture, without Stream::EndCapture. The stream keeps that status.",
            where="hipStreamEndCapture_common in CLR's hip_graph.cpp",
            reported_on=["7.2"],
        )
    ],
    workaround="Begin an empty capture on the stream and end it, or use a new stream.",
)

"""In relaxed mode, a stream can allocate while another is captured.

A library that needs scratch memory during its caller's graph capture switches the thread to relaxed mode, and
allocates on a stream that is not being captured.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorStreamCaptureUnsupported, hipStreamCaptureModeRelaxed, hipStreamNonBlocking


@reproducer("POOL-014")
@variants(call=["hipMallocAsync", control("hipMalloc")])
def test_allocation_beside_a_capture(worker: Worker, call: str) -> None:
    captured, side = worker.hipStreamCreate(), worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
    worker.hipStreamBeginCapture(captured)
    worker.hipThreadExchangeStreamCaptureMode(hipStreamCaptureModeRelaxed)
    with under_test():
        buffer = worker.hipMallocAsync(MiB, side) if call == "hipMallocAsync" else worker.hipMalloc(MiB)
        worker.hipStreamEndCapture(captured)
        worker.hipStreamSynchronize(side)
        worker.write(buffer, MiB, 0xA1)
        worker.expect_bytes(buffer, MiB, 0xA1)


case_notes(
    test_allocation_beside_a_capture,
    reports=["https://github.com/ROCm/legacy-rocm-build/issues/6681"],
    known=[
        Bug(
            Error("hipMallocAsync", hipErrorStreamCaptureUnsupported),
            title="hipMallocAsync fails during another stream's capture, even in relaxed mode",
            trigger=[
                When("hipMallocAsync", Fact.CAPTURING, Fact.RELAXED),
                When(
                    "hipMallocAsync",
                    Fact.CAPTURING,
                    earlier=When("hipStreamBeginCapture", given={"mode": hipStreamCaptureModeRelaxed}),
                ),
            ],
            since="6.4",
            cause="hipMallocAsync refuses whenever Device::StreamCaptureBlocking finds a capture, and never "
            "looks at the thread's mode.",
            where="hipMallocAsync in CLR's hip_mempool.cpp",
            reported_on=["7.2"],
        )
    ],
    workaround="Allocate with hipMalloc, or capture on a stream created with hipStreamNonBlocking.",
)

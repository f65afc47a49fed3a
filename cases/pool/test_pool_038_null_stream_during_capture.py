"""An allocation on the null stream during a capture is refused.

A library allocates on the null stream, unaware that its caller is capturing a blocking stream. That is a
mistake, for which the runtime owes it an error. Since ROCm 6.4 the check that should give one crashes, and
hipFreeAsync has the same check.

We found this in the source, and know of no public report.
"""

from hip_regress import NULL, Bug, Crash, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, fails_with, reproducer, under_test, variants


@reproducer("POOL-038")
@variants(call=["during the capture", control("after it")])
def test_null_stream_is_refused(worker: Worker, call: str) -> None:
    captured = worker.hipStreamCreate()
    worker.hipStreamBeginCapture(captured)
    if call == "during the capture":
        with under_test(), fails_with():
            worker.hipMallocAsync(MiB, NULL)
    else:
        worker.hipStreamEndCapture(captured)
        with under_test():
            worker.hipFreeAsync(worker.hipMallocAsync(MiB, NULL), NULL)
            worker.hipDeviceSynchronize()


TRIGGER = When(["hipMallocAsync", "hipFreeAsync"], Fact.CAPTURING, given={"stream": NULL})
THE_CHECK = "https://github.com/ROCm/rocm-systems/commit/04af42368b"

case_notes(
    test_null_stream_is_refused,
    known=[
        Bug(
            Wrong("hipMallocAsync"),
            title="hipMallocAsync on the null stream succeeds while a blocking stream is being captured",
            trigger=TRIGGER,
            fixed_in="6.4",
            fix=THE_CHECK,
            cause="hipMallocAsync does not look for captures on other streams.",
            where="hipMallocAsync in CLR's hip_mempool.cpp",
        ),
        Bug(
            Crash("hipMallocAsync", "SIGSEGV"),
            title="hipMallocAsync on the null stream crashes while a blocking stream is being captured",
            trigger=TRIGGER,
            after_effects=[Crash("hipFreeAsync", "SIGSEGV")],
            since="6.4",
            introduced_by=THE_CHECK,
            cause="Once Device::StreamCaptureBlocking has found a capture, hipMallocAsync and hipFreeAsync "
            "call GetCaptureStatus on the caller's handle, which is null.",
            where="hipMallocAsync in CLR's hip_mempool.cpp",
        ),
    ],
    workaround="Capture on a stream created with hipStreamNonBlocking.",
)

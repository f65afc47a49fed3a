"""An event can be waited for after its stream is destroyed.

In the report, hipEventSynchronize now and then answered with an error about graph capture. The case makes
that likely: it starts a capture on a new stream, which may have the old one's address.

AMD closed the report, holding that the error was valid. CUDA allows the wait, and so does ROCm 7.2.4.
"""

from hip_regress import Bug, Error, Fact, When, Worker
from hip_regress import case_notes, control, reproducer, rounds, under_test, variants
from hip_regress import hipErrorCapturedEvent, hipErrorStreamCaptureUnsupported, hipStreamCaptureModeRelaxed
from hip_regress import hipStreamNonBlocking


@reproducer("EVENT-006")
@variants(first_stream=["destroyed", control("kept")])
def test_wait_ignores_a_later_stream(worker: Worker, first_stream: str) -> None:
    for _ in rounds(10):
        stream, event = worker.hipStreamCreate(), worker.hipEventCreateWithFlags()
        worker.hipEventRecord(event, stream)
        if first_stream == "destroyed":
            worker.hipStreamDestroy(stream)
        capturing = worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
        worker.hipStreamBeginCapture(capturing, hipStreamCaptureModeRelaxed)
        with under_test():
            worker.hipEventSynchronize(event)
            worker.hipGraphDestroy(worker.hipStreamEndCapture(capturing))  # the wait must not spoil it
        worker.hipStreamDestroy(capturing)


TRIGGER = When("hipEventSynchronize", Fact.STREAM_GONE)

case_notes(
    test_wait_ignores_a_later_stream,
    reports=[
        "https://github.com/ROCm/legacy-rocm-build/issues/4670",
        "https://github.com/ROCm/clr/issues/157",
    ],
    known=[
        Bug(
            Error("hipEventSynchronize", hipErrorStreamCaptureUnsupported),
            title="hipEventSynchronize gives a capture error once the event's stream has been destroyed",
            trigger=TRIGGER,
            fixed_in="6.2",
            cause="The event keeps a pointer to its stream. hipEventSynchronize reads the capture status "
            "through it after the stream is freed, and so finds the new stream's.",
            where="hipEventSynchronize in CLR's hip_event.cpp",
        ),
        Bug(
            Error("hipEventSynchronize", hipErrorCapturedEvent),
            title="hipEventSynchronize gives a capture error once the event's stream has been destroyed",
            trigger=TRIGGER,
            since="6.2",
            fixed_in="7.2.1",  # or earlier in 7.x: this is the first change to the check that we found
            fix="https://github.com/ROCm/rocm-systems/pull/3176",
            cause="The event keeps a pointer to its stream, through which hipEventSynchronize reads the "
            "capture status after the stream is freed. Since commit 19b4660cb the check gives this code, and "
            "also invalidates the new stream's capture. The fix asks whether that stream captured the event.",
            where="hipEventSynchronize in CLR's hip_event.cpp",
            reported_on=["6.4"],
        ),
        Bug(
            Error("hipEventSynchronize", hipErrorCapturedEvent),
            title="hipEventSynchronize gives a capture error once the event's stream has been destroyed",
            trigger=TRIGGER,
            since="7.9",
            fixed_in="7.12",
            fix="https://github.com/ROCm/rocm-systems/pull/3169",
            cause="The event keeps a pointer to its stream, through which hipEventSynchronize reads the "
            "capture status after the stream is freed. These releases come from the development branch, "
            "which got the fix later.",
            where="hipEventSynchronize in CLR's hip_event.cpp",
        ),
    ],
    workaround="Wait for an event before you destroy the stream that it was recorded on.",
)

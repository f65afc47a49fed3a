"""An interprocess event is not complete before the copy ahead of it.

A producer copies a batch with hipMemcpyAsync, and records an event to say that the data is there. Whoever
waits for that event, in any process, must find all of it. The case waits in the producer, and looks at the
end of the buffer, which the copy reaches last.

We found this by reading ROCm's source, and know of no report.
"""

from hip_regress import Bug, KiB, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipEventDisableTiming, hipEventInterprocess

SIZE = 64 * MiB
END = 4 * KiB


@reproducer("EVENT-010")
@variants(shared={"interprocess event": hipEventInterprocess, "plain event": control(0)})
def test_event_follows_a_copy(worker: Worker, shared: int) -> None:
    batch, pinned = worker.hipMalloc(SIZE), worker.hipHostMalloc(SIZE)
    worker.write(batch + SIZE - END, END, 0xA1)
    event, stream = worker.hipEventCreateWithFlags(shared | hipEventDisableTiming), worker.hipStreamCreate()
    with under_test():
        worker.hipMemcpyAsync(pinned, batch, SIZE, stream=stream)
        worker.hipEventRecord(event, stream)
        worker.hipEventSynchronize(event)
        worker.host_expect(pinned + SIZE - END, END, 0xA1)
    worker.hipStreamSynchronize(stream)


case_notes(
    test_event_follows_a_copy,
    known=[
        Bug(
            Wrong("bytes"),
            title="hipEventRecord completes an interprocess event before the copy ahead of it has finished",
            trigger=When(
                "hipEventRecord", made_with={"flags": hipEventInterprocess}, earlier="hipMemcpyAsync"
            ),
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/20e6861335",
            cause="VirtualGPU::submitMarker, in rocvirtual.cpp, completes the shared signal with a barrier "
            "of its own that has no dependencies. Only the barrier after it waits for the copy engine.",
            where="VirtualGPU::submitMarker in CLR's rocvirtual.cpp",
            intermittent=True,
            checked_to="10.0",
        )
    ],
    blocked_by={"EVENT-001": Wrong("bytes")},
    workaround="Record a plain event on the stream just before the interprocess one.",
)

"""Waiting for an event does not give a stream the blocks that were freed after that event.

One stream records an event, and then reads a buffer and frees it. A second stream waits for the event, which
orders it after neither the read nor the free. Its next allocation gets the same block at once, and overwrites
what the first has yet to read. No call fails. The manual allows this reuse only if the second stream depends
on the free.

We found this in the source, and know of no public report.
"""

from hip_regress import Bug, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipEventDisableTiming, hipMemPoolReuseAllowInternalDependencies, hipStreamNonBlocking

SIZE = 2 * MiB


@reproducer("POOL-035")
@variants(wait=["called after the free", control("called before it")])
def test_earlier_event_frees_no_block(worker: Worker, wait: str) -> None:
    # With this, the pool may not reuse the block by making one stream wait for the other.
    worker.hipMemPoolSetAttribute(
        worker.hipDeviceGetDefaultMemPool(), hipMemPoolReuseAllowInternalDependencies, 0
    )
    first = worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
    second = worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
    buffer, result = worker.hipMallocAsync(SIZE, first), worker.hipMalloc(SIZE)
    worker.hipMemsetAsync(buffer, 0xA1, SIZE, first)
    filled = worker.hipEventCreateWithFlags(hipEventDisableTiming)
    worker.hipEventRecord(filled, first)
    if wait == "called before it":
        worker.hipStreamWaitEvent(second, filled)
    earlier_work = worker.hold(first)
    with under_test():
        worker.hipMemcpyAsync(result, buffer, SIZE, stream=first)
        worker.hipFreeAsync(buffer, first)
        if wait == "called after the free":
            worker.hipStreamWaitEvent(second, filled)
        worker.hipMemsetAsync(worker.hipMallocAsync(SIZE, second), 0xB2, SIZE, second)
        worker.hipStreamSynchronize(second)
        worker.release(earlier_work)
        worker.hipStreamSynchronize(first)
        worker.expect_bytes(result, SIZE, 0xA1)


case_notes(
    test_earlier_event_frees_no_block,
    known=[
        Bug(
            Wrong("bytes"),
            title="hipStreamWaitEvent lets a stream reuse pool blocks that were freed after the event",
            trigger=When(
                "hipMallocAsync",
                earlier=When("hipStreamWaitEvent", earlier="hipFreeAsync"),
                unseen="where that event was recorded before the free",
            ),
            since="6.2",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/4bb028a49d",
            cause="hipStreamWaitEvent calls Device::AddSafeStream, which opens to the waiting stream every "
            "block that the event's stream has freed so far. It never asks which came first, the free or the "
            "event's record.",
            where="hipStreamWaitEvent_common in CLR's hip_stream.cpp, and Device::AddSafeStream in CLR's "
            "hip_device.cpp",
        )
    ],
    workaround="Set hipMemPoolReuseFollowEventDependencies to 0 on the pool.",
)

"""A free on a blocking stream comes after the work on the null stream.

The null stream reads a buffer, and the program frees it on a stream from hipStreamCreate. All work on such a
stream waits for what the null stream already has, so the free is in order. Yet it completes at once, and a
third stream gets the block and overwrites what has not been read. No call fails.

We found this in the source, and know of no public report.
"""

from hip_regress import NULL, Bug, Fact, KiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, rounds, under_test, variants
from hip_regress import hipMemPoolAttrReleaseThreshold, hipMemPoolReuseAllowInternalDependencies
from hip_regress import hipStreamNonBlocking

SIZE = 256 * KiB


@reproducer("POOL-036")
@variants(freed_on=["a blocking stream", control("the null stream")])
def test_free_waits_for_the_null_stream(worker: Worker, freed_on: str) -> None:
    blocking, third = worker.hipStreamCreate(), worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
    buffer, result = worker.hipMallocAsync(SIZE, blocking), worker.hipMalloc(SIZE)
    worker.hipMemsetAsync(buffer, 0xA1, SIZE, blocking)
    worker.hipStreamSynchronize(blocking)
    # The pool must neither unmap the block under its reader, nor make the third stream wait for it.
    pool = worker.hipDeviceGetDefaultMemPool()
    worker.hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, 2**64 - 1)
    worker.hipMemPoolSetAttribute(pool, hipMemPoolReuseAllowInternalDependencies, 0)
    earlier_work = worker.hold(NULL)
    with under_test():
        worker.hipMemcpyAsync(result, buffer, SIZE, stream=NULL)
        worker.hipFreeAsync(buffer, blocking if freed_on == "a blocking stream" else NULL)
        for _ in rounds(32):  # no call can wait for a free that must not complete
            worker.hipMemsetAsync(worker.hipMallocAsync(SIZE, third), 0xB2, SIZE, third)
            worker.hipStreamSynchronize(third)
        worker.release(earlier_work)
        worker.hipDeviceSynchronize()
        worker.expect_bytes(result, SIZE, 0xA1)


case_notes(
    test_free_waits_for_the_null_stream,
    known=[
        Bug(
            Wrong("bytes"),
            title="hipFreeAsync on a blocking stream does not wait for the null stream's work on the block",
            trigger=When(
                "hipFreeAsync",
                Fact.OTHER_STREAM,
                Fact.BLOCKING_STREAM_HELD,
                nonzero="stream",
                earlier=When("hipLaunchHostFunc", given={"stream": NULL}),
            ),
            since="6.4",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/5070d4b654",
            cause="hipFreeAsync casts its stream where other calls use hip::getStream, which makes a "
            "blocking stream wait for the null stream. Event::addMarker once made up for that, and no longer "
            "does. So the free's marker completes early, and IsSafeFind takes the block for idle.",
            where="hipFreeAsync in CLR's hip_mempool.cpp",
        )
    ],
    workaround="Free on the stream that used the buffer last.",
)

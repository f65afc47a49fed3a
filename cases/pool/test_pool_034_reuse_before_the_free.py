"""A block that another stream frees is not used again before that stream gets there.

One stream allocates a buffer. Another reads it and frees it, both in stream order. The first stream's next
allocation gets the same block at once, and overwrites what the other has yet to read. No call fails.

PyTorch's stream-ordered allocator frees in this way after `record_stream`. Its replay found this, and we know
of no public report.
"""

from hip_regress import Bug, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipEventDisableTiming, hipMemPoolReuseAllowInternalDependencies, hipStreamNonBlocking

SIZE = 2 * MiB


@reproducer("POOL-034")
@variants(reader=["other stream", control("own stream")])
def test_next_allocation_spares_the_reader(worker: Worker, reader: str) -> None:
    # With this, the pool may not reuse the block by making one stream wait for the other.
    worker.hipMemPoolSetAttribute(
        worker.hipDeviceGetDefaultMemPool(), hipMemPoolReuseAllowInternalDependencies, 0
    )
    own, result = worker.hipStreamCreateWithFlags(hipStreamNonBlocking), worker.hipMalloc(SIZE)
    reading = worker.hipStreamCreateWithFlags(hipStreamNonBlocking) if reader == "other stream" else own
    buffer = worker.hipMallocAsync(SIZE, own)
    worker.hipMemsetAsync(buffer, 0xA1, SIZE, own)
    filled = worker.hipEventCreateWithFlags(hipEventDisableTiming)
    worker.hipEventRecord(filled, own)
    worker.hipStreamWaitEvent(reading, filled)
    earlier_work = worker.hold(reading)
    with under_test():
        worker.hipMemcpyAsync(result, buffer, SIZE, stream=reading)
        worker.hipFreeAsync(buffer, reading)
        worker.hipMemsetAsync(worker.hipMallocAsync(SIZE, own), 0xB2, SIZE, own)
        if reader == "other stream":
            worker.hipStreamSynchronize(own)
        worker.release(earlier_work)
        worker.hipStreamSynchronize(reading)
        worker.expect_bytes(result, SIZE, 0xA1)


case_notes(
    test_next_allocation_spares_the_reader,
    known=[
        Bug(
            Wrong("bytes"),
            title="hipMallocAsync reuses a block before another stream has reached its hipFreeAsync",
            trigger=When("hipMallocAsync", earlier=When("hipFreeAsync", Fact.OTHER_STREAM)),
            cause="MemoryPool::AllocateMemory adds the allocating stream to the block's safe_streams_, and "
            "FreeMemory adds the freeing one without removing it. So IsSafeFind gives the block to the first "
            "stream, whatever the state of the free's event.",
            where="MemoryPool::AllocateMemory and MemoryPool::FreeMemory in CLR's hip_mempool_impl.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Make the allocating stream wait for the other's work, and free on the allocating stream.",
)

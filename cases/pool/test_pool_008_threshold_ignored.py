"""With the threshold at its maximum, a pool keeps all that is freed.

Programs raise the threshold so that later allocations cost nothing. Three blocks are freed one by one, each
after the stream has gone idle, and a small one follows the last at once. All three must stay reserved. A pool
gives back only whole chunks, so the case measures those, and makes each block several chunks long.
"""

from hip_regress import Bug, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, expect, reproducer, under_test
from hip_regress import hipMemPoolAttrReleaseThreshold, hipMemPoolAttrReservedMemCurrent

BLOCKS = 3


@reproducer("POOL-008")
def test_threshold_keeps_freed_blocks(worker: Worker) -> None:
    pool, stream = worker.hipDeviceGetDefaultMemPool(), worker.hipStreamCreate()
    small = worker.hipMallocAsync(MiB, stream)  # a threshold that is set before this is lost: POOL-039
    worker.hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, 2**64 - 1)
    chunk = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent)
    size = 64 * MiB + 2 * chunk
    blocks = [worker.hipMallocAsync(size, stream) for _ in range(BLOCKS)]
    with under_test():
        for block in blocks:
            worker.hipStreamSynchronize(stream)
            worker.hipFreeAsync(block, stream)
        worker.hipFreeAsync(small, stream)
        worker.hipStreamSynchronize(stream)
        reserved = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent)
        expect("reserved memory", reserved, at_least=BLOCKS * size)


RAISED = When("hipMemPoolSetAttribute", given={"attribute": hipMemPoolAttrReleaseThreshold}, nonzero="value")

case_notes(
    test_threshold_keeps_freed_blocks,
    reports=[
        "https://github.com/ROCm/rocm-systems/issues/11690",
        "https://github.com/ROCm/clr/commit/cd59d971f",
    ],
    known=[
        Bug(
            Wrong("reserved memory"),
            title="hipFreeAsync releases a pool's idle memory in spite of its release threshold",
            trigger=[When("hipFreeAsync", earlier=RAISED), When("hipFree", Fact.POOL_MEMORY, earlier=RAISED)],
            since="6.2",
            cause="Once more is free than in use, MemoryPool::FreeMemory releases all idle blocks, whatever "
            "the threshold. It does so before it asks whose memory is being freed, so a later hipFree of any "
            "buffer does it too.",
            where="MemoryPool::FreeMemory in CLR's hip_mempool_impl.cpp",
            reported_on=["7.2.1"],
            checked_to="10.0",
        )
    ],
    workaround="Keep large buffers in a cache of your own.",
)

"""A pool's maxSize caps what it holds now, not what it once held.

AMDGPU.jl asked for the limit, to stop a pool from taking the whole GPU. A block of three quarters of the
limit is allocated. A second one must be refused while the first lives, and granted once the first has been
freed and the pool trimmed. The failure of that second half is our own finding.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, fails_with, reproducer, under_test, variants
from hip_regress import hipErrorOutOfMemory

LIMIT = 512 * MiB
SIZE = LIMIT // 4 * 3


@reproducer("POOL-018")
@variants(second=["past the limit", "after a trim", control("within the limit")])
def test_limit_counts_what_is_held(worker: Worker, second: str) -> None:
    pool, stream = worker.hipMemPoolCreate(max_size=LIMIT), worker.hipStreamCreate()
    first = worker.hipMallocFromPoolAsync(SIZE, pool, stream)
    if second == "past the limit":
        with under_test(), fails_with(hipErrorOutOfMemory):
            worker.hipMallocFromPoolAsync(SIZE, pool, stream)
        return
    if second == "after a trim":
        worker.hipFreeAsync(first, stream)
        worker.hipStreamSynchronize(stream)
        worker.hipMemPoolTrimTo(pool, 0)
    with under_test():
        buffer = worker.hipMallocFromPoolAsync(SIZE if second == "after a trim" else LIMIT // 8, pool, stream)
        worker.hipStreamSynchronize(stream)
        worker.write(buffer, MiB, 0xA1)
        worker.expect_bytes(buffer, MiB, 0xA1)


case_notes(
    test_limit_counts_what_is_held,
    reports=["https://github.com/ROCm/hip/issues/3422"],
    known=[
        Bug(
            Wrong("hipMallocFromPoolAsync"),
            title="hipMemPoolCreate ignores maxSize",
            trigger=When("hipMallocAsync", Fact.NO_ROOM, made_by="hipMemPoolCreate"),
            variant="past the limit",
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/b72d8da1b",
            cause="hipMemPoolProps has no maxSize yet, though 6.1's manual lists it. Its bytes are ignored.",
            where="hipMemPoolCreate in CLR's hip_mempool.cpp",
            reported_on=["6.1.1"],
        ),
        Bug(
            Error("hipMallocFromPoolAsync", hipErrorOutOfMemory),
            title="hipMallocFromPoolAsync checks maxSize against the pool's peak, and fails after a trim",
            trigger=When("hipMallocAsync", Fact.PAST_THE_PEAK),
            variant="after a trim",
            since="6.2",
            cause="MemoryPool::AllocateMemory adds the request to the pool's high-water mark, not to what it "
            "holds, and compares that with maxSize.",
            where="MemoryPool::AllocateMemory in CLR's hip_mempool_impl.cpp",
            checked_to="10.0",
        ),
    ],
    workaround="From 6.2, set hipMemPoolAttrReservedMemHigh to 0 after each trim.",
)

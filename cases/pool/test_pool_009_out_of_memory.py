"""A pool that runs out of memory says so.

The report's program allocated until the GPU was full, and then got success with a null pointer. Here one
allocation takes half of what is free, and a second asks for more than is left.
"""

from hip_regress import Bug, Fact, GiB, When, Worker, Wrong
from hip_regress import case_notes, fails_with, reproducer, under_test, variants
from hip_regress import hipErrorOutOfMemory


@reproducer("POOL-009", vram=4 * GiB, harmful="it asks for more VRAM than is free")
@variants(call=["hipMallocAsync", "hipMallocFromPoolAsync"])
def test_full_gpu_gives_an_error(worker: Worker, call: str) -> None:
    pool = worker.hipDeviceGetDefaultMemPool()
    free, total = worker.hipMemGetInfo()
    worker.hipMallocAsync(free // 2)
    with under_test(), fails_with(hipErrorOutOfMemory):
        if call == "hipMallocAsync":
            worker.hipMallocAsync(total // 4 * 3)
        else:
            worker.hipMallocFromPoolAsync(total // 4 * 3, pool)
    worker.kill()  # what the failure leaves for the exit is POOL-010's subject


TRIGGER = When("hipMallocAsync", Fact.NO_ROOM)

case_notes(
    test_full_gpu_gives_an_error,
    reports=["https://github.com/ROCm/hip/issues/3223"],
    known=[
        Bug(
            Wrong("hipMallocAsync"),
            title="hipMallocAsync reports success when the pool is out of memory",
            trigger=TRIGGER,
            variant="hipMallocAsync",
            fixed_in="5.7",
            fix="https://github.com/ROCm/clr/commit/04b696abe",
            cause="hipMallocAsync does not check what MemoryPool::AllocateMemory returns.",
            where="hipMallocAsync in CLR's hip_mempool.cpp",
            reported_on=["5.4.3"],
        ),
        Bug(
            Wrong("hipMallocFromPoolAsync"),
            title="hipMallocFromPoolAsync reports success when the pool is out of memory",
            trigger=TRIGGER,
            variant="hipMallocFromPoolAsync",
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/11a6be1ed",
            cause="hipMallocFromPoolAsync does not check what MemoryPool::AllocateMemory returns.",
            where="hipMallocFromPoolAsync in CLR's hip_mempool.cpp",
        ),
    ],
    workaround="Check the pointer for null as well as the code.",
)

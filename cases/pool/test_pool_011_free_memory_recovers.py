"""After a free and a trim, hipMemGetInfo shows the memory as free.

In the report the pool had let go of 9 GiB by its own count, while hipMemGetInfo still showed them as in use.
The case checks the device's counter too, to tell a leak from a wrong figure.
"""

from hip_regress import Bug, Fact, GiB, Leak, Vram, When, Worker, case_notes, expect, reproducer, under_test


@reproducer("POOL-011")
def test_trimmed_memory_is_free(worker: Worker, vram: Vram) -> None:
    size = vram.size(GiB)
    pool = worker.hipDeviceGetDefaultMemPool()
    before, _ = worker.hipMemGetInfo()
    with under_test():
        with vram.returns(size):
            worker.hipFreeAsync(worker.hipMallocAsync(size))
            worker.hipDeviceSynchronize()
            worker.hipMemPoolTrimTo(pool, 0)
        after, _ = worker.hipMemGetInfo()
        expect("free memory", after, at_least=before - size // 4)


case_notes(
    test_trimmed_memory_is_free,
    reports=["https://github.com/ROCm/TheRock/issues/8092"],
    known=[
        Bug(
            Leak("vram"),
            title="VRAM that a pool releases, as in hipMemPoolTrimTo, does not go back to the device",
            trigger=When(["hipFreeAsync", "hipFree"], Fact.POOL_MEMORY),
            since="7.1",
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/4363",
            cause="The leak of VMM-009: VmHeap unmaps and releases its chunks, and keeps their addresses.",
            where="MappedHandleAllowedAgent::~MappedHandleAllowedAgent in ROCr's runtime.cpp",
            reported_on=["7.2.4"],
        )
    ],
    workaround="Set DEBUG_HIP_MEM_POOL_VMHEAP=0, which turns VmHeap off.",
)

"""Destroying the default pool is refused.

Clean-up code that destroys whichever pool it used must not take the device's own pool with it.
"""

from hip_regress import Bug, MiB, When, Worker, Wrong
from hip_regress import case_notes, expect, fails_with, reproducer, under_test
from hip_regress import hipErrorInvalidValue, hipMemPoolAttrUsedMemCurrent


@reproducer("POOL-004")
def test_default_pool_survives(worker: Worker) -> None:
    pool = worker.hipDeviceGetDefaultMemPool()
    with under_test():
        with fails_with(hipErrorInvalidValue):
            worker.hipMemPoolDestroy(pool)
        worker.hipMallocAsync(MiB)
        expect("used memory", worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemCurrent), at_least=MiB)


case_notes(
    test_default_pool_survives,
    reports=["https://github.com/ROCm/clr/commit/4d61237a6"],
    known=[
        Bug(
            Wrong("hipMemPoolDestroy"),
            title="hipMemPoolDestroy accepts the device's default pool",
            trigger=When("hipMemPoolDestroy", made_by="hipDeviceGetDefaultMemPool"),
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/4d61237a6",
            cause="hipMemPoolDestroy releases any pool, and the device goes on using the default one.",
            where="hipMemPoolDestroy in CLR's hip_mempool.cpp",
        )
    ],
    workaround="Destroy only pools that came from hipMemPoolCreate.",
)

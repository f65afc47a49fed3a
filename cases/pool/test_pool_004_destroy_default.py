"""Destroying the default pool is refused.

Clean-up code that destroys whichever pool it used must not take the device's own pool with it.
"""

from hip_regress import (
    Bug,
    MiB,
    Wrong,
    expect,
    fails_with,
    hipErrorInvalidValue,
    hipMemPoolAttrUsedMemCurrent,
    reproducer,
    under_test,
)


@reproducer(
    "POOL-004",
    reports=["https://github.com/ROCm/clr/commit/4d61237a6"],
    known=[
        Bug(
            Wrong("hipMemPoolDestroy"),
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/4d61237a6",
            cause="hipMemPoolDestroy releases any pool, and the device goes on using the default one.",
        )
    ],
    workaround="Destroy only pools that came from hipMemPoolCreate.",
)
def test_default_pool_survives(worker):
    pool = worker.hipDeviceGetDefaultMemPool()
    with under_test():
        with fails_with(hipErrorInvalidValue):
            worker.hipMemPoolDestroy(pool)
        worker.hipMallocAsync(MiB)
        expect("used memory", worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemCurrent), at_least=MiB)

"""After a free and a trim, hipMemGetInfo shows the memory as free.

In the report the pool had let go of 9 GiB by its own count, while hipMemGetInfo still showed them as in use.
The case checks the device's counter too, to tell a leak from a wrong figure.
"""

from hip_regress import Bug, GiB, Leak, Wrong, expect, reproducer, under_test


@reproducer(
    "POOL-011",
    reports=["https://github.com/ROCm/TheRock/issues/8092"],
    known=[Bug(Wrong("free memory"), Leak("vram"), since="7.0", reported_on=["7.2.4"])],
)
def test_trimmed_memory_is_free(worker, vram):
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

"""With a threshold of 0, a pool gives freed memory back at a sync.

That is the default threshold. Without the release, memory freed with hipFreeAsync is lost to hipMalloc and to
other processes.
"""

from hip_regress import Bug, Leak, MiB, When, Worker, Wrong
from hip_regress import case_notes, expect, reproducer, under_test
from hip_regress import hipMemPoolAttrReleaseThreshold, hipMemPoolAttrReservedMemCurrent

SIZE = 256 * MiB
CHUNK = 32 * MiB  # 7.2's pool, which is built on VMM, is reported to keep one


@reproducer("POOL-006")
def test_sync_releases_freed_memory(worker: Worker) -> None:
    pool, stream = worker.hipDeviceGetDefaultMemPool(), worker.hipStreamCreate()
    worker.hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, 0)
    buffer = worker.hipMallocAsync(SIZE, stream)
    reserved = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent)
    expect("reserved memory", reserved, at_least=SIZE)
    worker.hipFreeAsync(buffer, stream)
    with under_test():
        worker.hipStreamSynchronize(stream)
        reserved = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent)
        expect("reserved memory", reserved, at_most=CHUNK)


case_notes(
    test_sync_releases_freed_memory,
    reports=["https://github.com/ROCm/clr/commit/3fa4e3118"],
    known=[
        Bug(
            Wrong("reserved memory"),
            title="hipStreamSynchronize does not release the freed memory of a pool whose threshold is 0",
            trigger=When(["hipStreamSynchronize", "hipDeviceSynchronize"], earlier="hipFreeAsync"),
            after_effects=[Leak("vram")],
            fixed_in="6.1",
            fix="https://github.com/ROCm/clr/commit/3fa4e3118",
            cause="hipStreamSynchronize does not call Device::ReleaseFreedMemory.",
            where="hipStreamSynchronize_common in CLR's hip_stream.cpp",
        )
    ],
    workaround="Call hipMemPoolTrimTo after the sync.",
)

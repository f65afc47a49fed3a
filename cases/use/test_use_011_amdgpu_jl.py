"""AMDGPU.jl takes its arrays from a pool of its own, and can reclaim them.

It creates a pool with the highest release threshold, and makes it the device's. Each array is allocated from
it and freed on a task's stream. `AMDGPU.reclaim()` waits for the device and trims the pool, to leave the
memory to others. To wrap a host array, AMDGPU.jl registers it, once however often it is wrapped.

An array whose stream is gone is freed on the null stream (POOL-001, POOL-016). The replay sets no
`hard_memory_limit`, which is the default. If you set one, see POOL-018.
"""

from hip_regress import Bug, Error, GiB, Leak, MiB, Ramp, Vram, Worker
from hip_regress import case_notes, expect, reproducer, under_test, workload
from hip_regress import (
    hipErrorIllegalAddress,
    hipHostRegisterMapped,
    hipMemPoolAttrReleaseThreshold,
    hipMemPoolAttrReservedMemCurrent,
)

HOST_ARRAY = 2 * MiB


@reproducer("USE-011")
def test_allocate_and_reclaim(worker: Worker, vram: Vram) -> None:
    size = vram.size(GiB)
    stream, host = worker.hipStreamCreate(), worker.host_buffer(HOST_ARRAY, Ramp(1021))
    with under_test():
        pool = worker.hipMemPoolCreate()
        worker.hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, 2**64 - 1)
        worker.hipDeviceSetMemPool(pool)
        arrays = [
            worker.hipMallocFromPoolAsync(length, pool, stream) for length in (size // 4, size // 4 * 3)
        ]

        worker.hipHostRegister(host, HOST_ARRAY, hipHostRegisterMapped)
        wrapped = worker.hipHostGetDevicePointer(host)
        for array in arrays:
            worker.hipMemcpyAsync(array, wrapped, HOST_ARRAY, stream=stream)
        worker.hipStreamSynchronize(stream)
        worker.hipHostUnregister(host)
        for array in arrays:
            worker.expect_bytes(array, HOST_ARRAY, Ramp(1021))

        with vram.releases(size):
            for array in arrays:
                worker.hipFreeAsync(array, stream)
            worker.hipDeviceSynchronize()
            worker.hipMemPoolTrimTo(pool, 0)
        expect(
            "reserved memory", worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent), equals=0
        )


case_notes(
    test_allocate_and_reclaim,
    known=[
        Bug(
            Leak("vram"),
            since="7.1",
            fixed_in="7.13",
            due_to="POOL-011",
            cause="The pool unmaps and releases its chunks and keeps their addresses, which frees nothing.",
        ),
        Bug(
            Error("hipMemcpyAsync", hipErrorIllegalAddress),
            since="7.12",
            fixed_in="7.13",
            due_to="HOST-005",
            cause="HIP does not know the wrapped array's device pointer. It pins that address as if it were "
            "pageable memory, and the GPU faults.",
        ),
    ],
    workaround="From 7.1, set DEBUG_HIP_MEM_POOL_VMHEAP=0. With it, the replay passed on 7.2.4 on the "
    "virtual GPU.",
)

workload(
    "amdgpu-jl",
    replay=test_allocate_and_reclaim,
    software="AMDGPU.jl",
    commit="58dd394ac",
    source="https://github.com/JuliaGPU/AMDGPU.jl/blob/58dd394ac/src/runtime/memory/hip.jl",
    leaks="when arrays of that size are freed and reclaimed",
)

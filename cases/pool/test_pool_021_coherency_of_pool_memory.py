"""Pool memory says that it is coarse-grained, as other device memory does.

Kokkos's tests ask hipMemRangeGetAttribute for the coherency mode of each kind of memory that it allocates.
"""

from hip_regress import Bug, Error, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue, hipMemRangeAttributeCoherencyMode
from hip_regress import hipMemRangeCoherencyModeCoarseGrain

SIZE = 2 * MiB


@reproducer("POOL-021", no_cuda_reference="CUDA has no coherency modes")
@variants(call=["hipMallocAsync", control("hipMalloc")])
def test_coherency_mode(worker: Worker, call: str) -> None:
    buffer = worker.hipMallocAsync(SIZE) if call == "hipMallocAsync" else worker.hipMalloc(SIZE)
    worker.hipDeviceSynchronize()
    with under_test():
        mode = worker.hipMemRangeGetAttribute(hipMemRangeAttributeCoherencyMode, buffer, SIZE)
        expect("coherency mode", mode, equals=hipMemRangeCoherencyModeCoarseGrain)


case_notes(
    test_coherency_mode,
    reports=["https://github.com/ROCm/rocm-systems/pull/2296"],
    known=[
        Bug(
            Wrong("coherency mode"),
            Error("hipMemRangeGetAttribute", hipErrorInvalidValue),
            title="hipMemRangeGetAttribute does not report pool memory as coarse-grained",
            trigger=When("hipMemRangeGetAttribute", made_by="hipMallocAsync"),
            since="7.0",
            fixed_in="7.11",
            fix="https://github.com/ROCm/rocm-systems/pull/2296",
            cause="Device::GetSvmAttributes takes the mode from ROCr's flags for the pointer. Pools are "
            "built on VMM, and ROCr gives such memory no flags.",
            where="Device::GetSvmAttributes in CLR's rocdevice.cpp",
        )
    ],
    workaround="Set DEBUG_HIP_MEM_POOL_VMHEAP=0, which turns VmHeap off.",
)

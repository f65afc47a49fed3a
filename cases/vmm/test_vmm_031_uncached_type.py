"""An allocation of the uncached type keeps its type and holds data.

Collective libraries ask for uncached memory, so that a peer sees a store at once. Up to 7.2 at least, CLR's
Buffer::create does not pass the request on to ROCr, and the memory is cached. This case cannot see that,
since no call of HIP's or ROCr's tells how a VMM allocation is cached. It checks the rest.
"""

from hip_regress import (
    Worker,
    case_notes,
    expect,
    hipMemAllocationTypeUncached,
    reproducer,
    require,
    under_test,
)

FIRST_WITH_UNCACHED_TYPE = 70100000  # no attribute advertises it


@reproducer("VMM-031", no_cuda_reference="CUDA has no uncached allocation type")
def test_uncached_type_is_accepted(worker: Worker) -> None:
    worker.require_vmm()
    require(worker.hipRuntimeGetVersion() >= FIRST_WITH_UNCACHED_TYPE, "the uncached type needs HIP 7.1")
    with under_test():
        size = worker.hipMemGetAllocationGranularity(type=hipMemAllocationTypeUncached)
        handle = worker.hipMemCreate(size, type=hipMemAllocationTypeUncached)
        expect("type", worker.hipMemGetAllocationTypeFromHandle(handle), equals=hipMemAllocationTypeUncached)
        address = worker.map_handle(handle, size)
        worker.write(address, size, 0xA1)
        worker.expect_stamps(address, size, 0xA1)
    worker.hipMemUnmap(address, size)


case_notes(
    test_uncached_type_is_accepted,
    reports=[
        "https://github.com/ROCm/rocm-systems/pull/4476",
        "https://github.com/ROCm/rocm-systems/pull/847",
    ],
    workaround="Where the memory must be uncached, use hipExtMallocWithFlags with hipDeviceMallocUncached.",
)

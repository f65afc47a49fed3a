"""A dma-buf of a range covers all the mappings in that range.

A network library registers a tensor that has grown over two allocations. HIP gives it a descriptor and no
error, but the dma-buf ends with the first allocation. The case imports it, and asks ROCr for its true size.
We found this in the source, and we know of no public report. libfabric relies on such exports with CUDA.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, hipErrorInvalidValue, reproducer, under_test, variants

SIZE = 4 * MiB


@reproducer("VMM-044", no_cuda_reference="CUDA cannot import a dma-buf on a discrete GPU")
@variants(mappings=[2, control(1)])
def test_dmabuf_is_as_large_as_the_range(worker: Worker, mappings: int) -> None:
    worker.require_vmm()
    address, part = worker.hipMemAddressReserve(SIZE), SIZE // mappings
    for start in range(0, SIZE, part):
        worker.hipMemMap(address + start, part, worker.hipMemCreate(part))
    worker.hipMemSetAccess(address, SIZE)
    with under_test():
        fd = worker.hipMemGetHandleForAddressRange(address, SIZE)
        buffer = worker.hipExternalMemoryGetMappedBuffer(worker.hipImportExternalMemory(fd, SIZE), SIZE)
        _, _, size, _, _ = worker.hsa_amd_pointer_info(buffer)
        expect("size of the dma-buf", size, equals=SIZE)


case_notes(
    test_dmabuf_is_as_large_as_the_range,
    reports=["https://github.com/ofiwg/libfabric/pull/12473"],
    known=[
        Bug(
            Wrong("size of the dma-buf"),
            title="hipMemGetHandleForAddressRange exports only the first mapping of the range",
            trigger=When("hipMemGetHandleForAddressRange", Fact.SEVERAL_MAPPINGS),
            since="7.0",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/a17e22a78c",
            cause="For a mapping, CLR's Buffer::GetFDHandleForMem ignores the size, and exports the "
            "allocation at the range's first byte.",
            where="Buffer::GetFDHandleForMem in CLR's rocmemory.cpp",
            checked_to="10.0",
        )
    ],
    blocked_by={"VMM-012": Error("hipMemSetAccess", hipErrorInvalidValue)},
    workaround="Export each mapping by itself. hipMemGetAddressRange tells where one ends.",
)

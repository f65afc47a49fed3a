"""Part of a mapping can be exported as a dma-buf.

A network library registers the buffer that it was given, which may lie anywhere in a VMM mapping. It asks
hipMemGetHandleForAddressRange for that range alone. VMM-029 checks what such a dma-buf holds.
"""

from hip_regress import Bug, Error, Fact, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue


@reproducer("VMM-030")
@variants(half={"second half": 1, "first half": control(0)})
def test_part_of_a_mapping_is_exported(worker: Worker, half: int) -> None:
    granule = worker.require_vmm()
    address = worker.map_handle(worker.hipMemCreate(2 * granule), 2 * granule)
    with under_test():
        worker.close(worker.hipMemGetHandleForAddressRange(address + half * granule, granule))
    worker.hipMemUnmap(address, 2 * granule)


case_notes(
    test_part_of_a_mapping_is_exported,
    reports=["https://github.com/ROCm/rocm-systems/pull/3557"],
    known=[
        Bug(
            Error("hipMemGetHandleForAddressRange", hipErrorInvalidValue),
            title="hipMemGetHandleForAddressRange refuses a range that starts inside a mapping",
            trigger=When("hipMemGetHandleForAddressRange", Fact.INSIDE, made_by="hipMemMap"),
            since="7.0",
            cause="CLR's Buffer::GetFDHandleForMem passes the address to ROCr's VMemoryRetainAllocHandle, "
            "which finds a mapping only by its first byte.",
            where="Buffer::GetFDHandleForMem in CLR's rocmemory.cpp",
        )
    ],
    workaround="Export from the start of the mapping, and keep the offset.",
)

"""Mapping over addresses that are already mapped is refused.

An allocator loses track of a mapping, and maps a new allocation at the same address. The call must fail. If
it claims success, the allocator takes the old memory for the new.
"""

from hip_regress import Bug, Fact, When, Worker, Wrong, case_notes, fails_with, reproducer, under_test


@reproducer("VMM-039")
def test_second_mapping_is_refused(worker: Worker) -> None:
    size = worker.require_vmm()
    address = worker.map_handle(worker.hipMemCreate(size), size)
    worker.stamp(address, size, 0xA1)
    second = worker.hipMemCreate(size)
    with under_test():
        with fails_with():
            worker.hipMemMap(address, size, second)
        worker.expect_stamps(address, size, 0xA1)
    worker.hipMemUnmap(address, size)


case_notes(
    test_second_mapping_is_refused,
    reports=["https://github.com/ROCm/rocm-systems/pull/6982"],
    known=[
        Bug(
            Wrong("hipMemMap"),
            title="hipMemMap reports success on addresses that are already mapped",
            trigger=[When("hipMemMap", Fact.MAPPED), When("hipMemMap", Fact.OVERRUN)],
            since="6.1",
            fixed_in="7.14",  # with the fix of VMM-023
            fix="https://github.com/ROCm/rocm-systems/pull/6982",
            cause="ROCr refuses, but CLR's submitVirtualMap only logs the error, and hipMemMap never asks "
            "how its command ended. A mapping that is larger than its allocation goes the same way.",
            where="hipMemMap in CLR's hip_vm.cpp, and VirtualGPU::submitVirtualMap in CLR's rocvirtual.cpp",
        )
    ],
    workaround="Keep track of which addresses are mapped, and unmap them first.",
)

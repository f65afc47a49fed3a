"""Unmapping and releasing an allocation gives its memory back.

This is the whole life of a VMM allocation, as in HIP's own guide: create, reserve, map, unmap, release, and
free the addresses.
"""

from hip_regress import Bug, Leak, MiB, Vram, When, Worker, case_notes, reproducer, under_test


@reproducer("VMM-008")
def test_release_frees_memory(worker: Worker, vram: Vram) -> None:
    worker.require_vmm()
    size = vram.size(256 * MiB)
    with under_test(), vram.returns(size):
        handle = worker.hipMemCreate(size)
        address = worker.map_handle(handle, size)
        worker.hipMemUnmap(address, size)
        worker.hipMemRelease(handle)
        worker.hipMemAddressFree(address, size)


TRIGGER = When("hipMemRelease", made_by="hipMemCreate")

case_notes(
    test_release_frees_memory,
    reports=["https://github.com/ROCm/hip/issues/3781"],
    known=[
        Bug(
            Leak("vram"),
            title="hipMemRelease never frees the allocation's VRAM",
            trigger=TRIGGER,
            since="6.1",
            fixed_in="6.3",
            fix="https://github.com/ROCm/clr/commit/870842201",
            cause="In 6.1, CLR's Buffer::create takes a VMM handle and a plain buffer of the same size, and "
            "only the buffer is ever freed. In 6.2 there is only the handle, and ~GenericAllocation frees "
            "nothing.",
            where="Buffer::create in CLR's rocmemory.cpp, and GenericAllocation::~GenericAllocation in CLR's "
            "hip_vm.hpp",
        ),
        Bug(
            Leak("vram"),
            title="hipMemRelease never frees the allocation's VRAM",
            trigger=TRIGGER,
            since="6.4",
            fixed_in="6.4.2",
            cause="hipMemCreate takes the allocation out of MemObjMap, where Device::svmFree later looks for "
            "it.",
            where="hipMemCreate in CLR's hip_vm.cpp, and Device::svmFree in CLR's rocdevice.cpp",
            reported_on=["6.4.0"],
        ),
    ],
    workaround="Keep handles and map them again, instead of releasing them.",
)

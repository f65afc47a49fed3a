"""hipDeviceReset gives back memory that is still mapped.

HIP's manual says that a reset deletes all the memory that was allocated on the device. A mapped allocation
stays, and HIP forgets it, so that no later call can free it. We found this in the source, and we know of no
public report.
"""

from hip_regress import Bug, Error, Fact, KiB, Leak, MiB, Vram, When, Worker, Wrong
from hip_regress import case_notes, control, hipErrorInvalidValue, reproducer, under_test, variants


@reproducer("VMM-046", no_cuda_reference="CUDA leaves such memory for the program to unmap and release")
@variants(allocation=["mapped", control("not mapped")])
def test_reset_frees_the_allocation(worker: Worker, vram: Vram, allocation: str) -> None:
    worker.require_vmm()
    size = vram.size(256 * MiB)
    handle = worker.hipMemCreate(size)
    if allocation == "mapped":
        address = worker.map_handle(handle, size)
        worker.write(address, KiB, 0xA1)
        worker.expect_stamps(address, KiB, 0xA1)
    with under_test(), vram.releases(size):
        worker.hipDeviceReset()


case_notes(
    test_reset_frees_the_allocation,
    known=[
        Bug(
            Leak("vram"),
            title="hipDeviceReset leaks the VRAM of allocations that are still mapped",
            trigger=When("hipDeviceReset", Fact.STILL_MAPPED),
            after_effects=[Error("hipMemUnmap", hipErrorInvalidValue)],
            since="6.2",
            cause="CLR's MemObjMap::Purge releases the allocation's handle, and never unmaps it. ROCr keeps "
            "the memory for as long as it has a mapping.",
            where="MemObjMap::Purge in CLR's device.cpp",
            checked_to="10.0",
        )
    ],
    blocked_by={"VMM-024": Wrong("bytes")},
    workaround="Unmap everything before you reset the device.",
)

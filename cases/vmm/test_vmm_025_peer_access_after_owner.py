"""Giving a peer access to a mapping leaves the owner's access intact.

XLA set access for the GPU that owns the memory, and then for each peer. Its report says only that this seems
to corrupt the mapping on 7.14, and tries the other order. AMD's fix says that the owner then read unrelated
pages.
"""

from hip_regress import Bug, Fact, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, require, under_test, variants

OWNER, PEER = 0, 1


@reproducer("VMM-025", gpus=2)
@variants(order={"owner first": (OWNER, PEER), "peer first": control((PEER, OWNER))})
def test_both_gpus_can_use_the_mapping(worker: Worker, order: tuple[int, int]) -> None:
    size = worker.require_vmm()
    require(worker.hipDeviceCanAccessPeer(PEER, OWNER), "the second GPU cannot reach the first one's memory")
    address = worker.hipMemAddressReserve(size)
    worker.hipMemMap(address, size, worker.hipMemCreate(size, device=OWNER))
    with under_test():
        for device in order:
            worker.hipMemSetAccess(address, size, device=device)
        worker.stamp(address, size, 0xA1)
        worker.hipSetDevice(PEER)
        worker.expect_stamps(address, size, 0xA1)
        worker.stamp(address, size, 0xB2)
        worker.hipSetDevice(OWNER)
        worker.expect_stamps(address, size, 0xB2)
    worker.hipMemUnmap(address, size)


case_notes(
    test_both_gpus_can_use_the_mapping,
    reports=["https://github.com/openxla/xla/pull/46576", "https://github.com/ROCm/rocm-systems/pull/9908"],
    known=[
        Bug(
            Wrong("bytes"),
            title="hipMemSetAccess for a peer makes the owner's mapping read wrong data",
            trigger=When("hipMemSetAccess", Fact.PEER_AFTER_OWNER),
            since="7.14",
            fixed_in="10.2",  # or in 10.1, which branched while the fix may have been in review
            fix="https://github.com/ROCm/rocm-systems/pull/9908",
            cause="By its fix's account, ROCr's KfdDriver::CreateShareableHandle gives up KFD's allocation. "
            "A peer's import can then move the buffer, and nothing renews the owner's page tables.",
            where="KfdDriver::CreateShareableHandle in ROCr's amd_kfd_driver.cpp",
            reported_on=["7.14"],
        )
    ],
    workaround="Set access for the peers first, and for the owner last.",
)

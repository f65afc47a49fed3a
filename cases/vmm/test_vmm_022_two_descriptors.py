"""One call can give two GPUs access to a mapping.

A library that shares memory between GPUs passes hipMemSetAccess one descriptor for each of them. The second
GPU must then see what the first wrote.
"""

from hip_regress import Bug, Crash, Fact, When, Worker
from hip_regress import case_notes, control, reproducer, require, under_test, variants

OWNER, PEER = 0, 1


@reproducer("VMM-022", gpus=2)
@variants(descriptors=["both in one call", control("a call for each")])
def test_access_for_two_gpus(worker: Worker, descriptors: str) -> None:
    size = worker.require_vmm()
    require(worker.hipDeviceCanAccessPeer(PEER, OWNER), "the second GPU cannot reach the first one's memory")
    address = worker.hipMemAddressReserve(size)
    worker.hipMemMap(address, size, worker.hipMemCreate(size, device=OWNER))
    with under_test():
        if descriptors == "both in one call":
            worker.hipMemSetAccessForDevices(address, size, [PEER, OWNER])
        else:
            worker.hipMemSetAccess(address, size, device=PEER)
            worker.hipMemSetAccess(address, size, device=OWNER)
        worker.stamp(address, size, 0xA1)
        worker.hipSetDevice(PEER)
        worker.expect_stamps(address, size, 0xA1)
    worker.hipSetDevice(OWNER)
    worker.hipMemUnmap(address, size)


case_notes(
    test_access_for_two_gpus,
    reports=["https://github.com/ROCm/clr/commit/1f6d41668"],
    known=[
        Bug(
            Crash("hipMemSetAccess", "SIGSEGV"),
            title="hipMemSetAccess crashes when it is given more than one access descriptor",
            trigger=When("hipMemSetAccess", Fact.SEVERAL_DESCRIPTORS),
            since="6.1",
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/1f6d41668",
            cause="CLR's Device::SetMemAccess gives ROCr one descriptor and the caller's count, so ROCr "
            "takes whatever follows on the stack for the second.",
            where="Device::SetMemAccess in CLR's rocdevice.cpp",
        )
    ],
    workaround="Set access with a call for each GPU.",
)

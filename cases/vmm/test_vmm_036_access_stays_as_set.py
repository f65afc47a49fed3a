"""Only hipMemSetAccess changes a GPU's access to a mapping.

Two mappings lie side by side, and a second GPU may only read them. The program then copies the first to a
buffer on that GPU, or enables peer access, which is for hipMalloc memory. Both mappings must still be
read-only there. Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, Error, Fact, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue, hipMemAccessFlagsProtRead

PEER = 1


@reproducer("VMM-036", gpus=2)
@variants(then=["copy to the peer", "enable peer access", control("copy within the GPU")])
def test_read_only_stays_read_only(worker: Worker, then: str) -> None:
    size = worker.require_vmm()
    first = worker.hipMemAddressReserve(2 * size)
    for address in first, first + size:
        worker.hipMemMap(address, size, worker.hipMemCreate(size))
        worker.hipMemSetAccess(address, size)
        worker.hipMemSetAccess(address, size, hipMemAccessFlagsProtRead, PEER)
    worker.hipSetDevice(0 if then == "copy within the GPU" else PEER)
    with under_test():
        if then == "enable peer access":
            worker.hipDeviceEnablePeerAccess(0)
        else:
            worker.hipMemcpy(worker.hipMalloc(size), first, size)
            worker.hipDeviceSynchronize()
        for address in first + size, first:
            expect("access", worker.hipMemGetAccess(address, PEER), equals=hipMemAccessFlagsProtRead)
    for address in first, first + size:
        worker.hipMemUnmap(address, size)


case_notes(
    test_read_only_stays_read_only,
    known=[
        Bug(
            Wrong("access"),
            title="hipMemcpy to a peer and hipDeviceEnablePeerAccess make read-only mappings writable",
            trigger=[
                When("hipDeviceEnablePeerAccess", earlier="hipMemMap"),
                When(["hipMemcpy", "hipMemcpyAsync"], Fact.OTHER_GPU, made_by="hipMemMap"),
            ],
            since="7.0",  # some time after 6.4.3, which is free of it
            cause="CLR's Device::deviceAllowAccess treats a mapping as it does hipMalloc memory. ROCr's "
            "VMemoryMapAllowAccess then gives every peer read and write access to that mapping, and to all "
            "that follow it without a gap.",
            where="Device::deviceAllowAccess in CLR's rocdevice.cpp, and Runtime::VMemoryMapAllowAccess in "
            "ROCr's runtime.cpp",
        )
    ],
    blocked_by={"VMM-012": Error("hipMemSetAccess", hipErrorInvalidValue)},
    workaround="Set the access again after enabling peer access, or after the first copy between GPUs.",
)

"""A GPU that has access to a mapping can ask for its device pointer.

A program gives the second GPU access to the first one's memory with hipMemSetAccess, which needs no peer
access to be enabled. A library that runs there then asks at which address its kernels reach that memory.

Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, Error, Fact, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, require, under_test, variants
from hip_regress import HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, hipErrorInvalidValue

OWNER, PEER = 0, 1


@reproducer("VMM-059", gpus=2)
@variants(asker={"the peer": PEER, "the owner": control(OWNER)})
def test_device_pointer_is_given(worker: Worker, asker: int) -> None:
    size = worker.require_vmm()
    require(worker.hipDeviceCanAccessPeer(PEER, OWNER), "the second GPU cannot reach the first one's memory")
    address = worker.map_handle(worker.hipMemCreate(size), size)
    worker.hipMemSetAccess(address, size, device=PEER)
    worker.hipSetDevice(asker)
    with under_test():
        told = worker.hipPointerGetAttribute(HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, address)
        expect("the device pointer", told, equals=address)
    worker.hipMemUnmap(address, size)


QUESTION = {"attribute": HIP_POINTER_ATTRIBUTE_DEVICE_POINTER}

case_notes(
    test_device_pointer_is_given,
    known=[
        Bug(
            Error("hipPointerGetAttribute", hipErrorInvalidValue),
            title="hipPointerGetAttribute refuses a device pointer to a peer that has access to the mapping",
            trigger=[
                When("hipPointerGetAttribute", Fact.OTHER_GPU, Fact.MAPPED, given=QUESTION),
                When(
                    "hipPointerGetAttribute",
                    Fact.OTHER_GPU,
                    Fact.POOL_MEMORY,
                    given=QUESTION,
                    earlier=When("hipMemPoolSetAccess", nonzero="flags"),
                ),
            ],
            since="7.12",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/b816d10802",
            cause="ihipPointerGetAttributes, in hip_memory.cpp, refuses another GPU's memory unless that is "
            "marked as open to peers. hipMemSetAccess does not set the mark. hipMemPoolSetAccess sets it on "
            "the peer's view of a pool's memory, but the check reads the owner's.",
            where="ihipPointerGetAttributes in CLR's hip_memory.cpp",
            checked_to="10.0",
        )
    ],
    blocked_by={"VMM-024": Wrong("the device pointer")},
    workaround="Use the address as it is, or ask with the memory's own GPU current.",
)

"""A mapping can be copied to a GPU that has no access to it.

A program enables peer access at its start, and later maps memory for the first GPU alone. The second GPU then
copies from the mapping. HIP's manual says that a copy between GPUs works even if the current one cannot reach
the source. We found this in the source, and we know of no public report.
"""

from hip_regress import Bug, Crash, Error, Fact, KiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, require, under_test, variants
from hip_regress import hipErrorIllegalAddress

OWNER, PEER = 0, 1


@reproducer("VMM-045", gpus=2, harmful="it ends in a GPU memory fault")
@variants(access=["the owner alone", control("the peer too")])
def test_copy_needs_no_access(worker: Worker, access: str) -> None:
    size = worker.require_vmm()
    require(worker.hipDeviceCanAccessPeer(PEER, OWNER), "the second GPU cannot reach the first one's memory")
    worker.hipSetDevice(PEER)
    worker.hipDeviceEnablePeerAccess(OWNER)
    destination, stream = worker.hipMalloc(KiB), worker.hipStreamCreate()
    worker.hipSetDevice(OWNER)
    source = worker.map_handle(worker.hipMemCreate(size), size)
    if access == "the peer too":
        worker.hipMemSetAccess(source, size, device=PEER)
    worker.stamp(source, KiB, 0xA1)
    worker.hipSetDevice(PEER)
    gate = worker.hold(stream)  # so that a fault always shows in the same call
    with under_test():
        worker.hipMemcpyAsync(destination, source, KiB, stream=stream)
        with worker.waits_for(gate):
            worker.hipStreamSynchronize(stream)
        worker.expect_stamps(destination, KiB, 0xA1)
    worker.hipMemUnmap(source, size)


FAULTS = Error("hipStreamSynchronize", hipErrorIllegalAddress), Crash("hipStreamSynchronize", "SIGABRT")
LATER_FAULTS = [Error(code=hipErrorIllegalAddress), Crash(signal="SIGABRT")]
COPIES = ["hipMemcpy", "hipMemcpyAsync"]

case_notes(
    test_copy_needs_no_access,
    known=[
        Bug(
            *FAULTS,
            title="hipMemcpyAsync from a mapping faults on a GPU that has no access to it",
            trigger=When(COPIES, Fact.HIDDEN_FROM_CURRENT),
            after_effects=LATER_FAULTS,
            since="6.2",
            fixed_in="7.0",
            cause="CLR keeps a mapping in the context of all GPUs, and so never asks for a peer's access.",
            where="TwoMemoryArgsCommand::validatePeerMemory in CLR's command.cpp",
        ),
        Bug(
            *FAULTS,
            title="hipMemcpyAsync from a mapping faults on a GPU that has no access to it",
            trigger=When(COPIES, Fact.HIDDEN_FROM_CURRENT, earlier="hipDeviceEnablePeerAccess"),
            after_effects=LATER_FAULTS,
            since="7.0",
            cause="Once peer access is enabled, CLR's Device::createMemory marks all new memory as open to "
            "the peers, which is true of hipMalloc's alone. validatePeerMemory trusts the mark, and does not "
            "ask for the access that the copy needs.",
            where="Device::createMemory in CLR's rocdevice.cpp, and TwoMemoryArgsCommand::validatePeerMemory "
            "in CLR's command.cpp",
            checked_to="10.0",
        ),
    ],
    blocked_by={"VMM-024": Wrong("bytes")},
    workaround="Give the copying GPU access with hipMemSetAccess, or copy on the memory's own GPU.",
)

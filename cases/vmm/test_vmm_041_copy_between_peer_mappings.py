"""A GPU can copy between two mappings of another GPU's memory, to which it alone has access.

One GPU borrows memory from a second, and copies within it. It is enough if one end of the copy is such a
mapping. This is VMM-038's bug in a path that its fix left out, and so no second finding. We know of no public
report of this path.
"""

from hip_regress import Bug, Crash, Error, Fact, KiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorIllegalAddress

OWNER = 1


@reproducer("VMM-041", gpus=2, harmful="it ends in a GPU memory fault")
@variants(access=["the peer alone", control("the owner too")])
def test_copy_stays_on_its_gpu(worker: Worker, access: str) -> None:
    size = worker.require_vmm()
    worker.hipSetDevice(OWNER)
    handles = [worker.hipMemCreate(size, device=OWNER) for _ in range(2)]
    worker.hipSetDevice(0)
    source, destination = (worker.map_handle(handle, size) for handle in handles)
    if access == "the owner too":
        for address in source, destination:
            worker.hipMemSetAccess(address, size, device=OWNER)
    worker.stamp(source, KiB, 0xA1)
    stream = worker.hipStreamCreate()
    gate = worker.hold(stream)  # so that a fault always shows in the same call
    with under_test():
        worker.hipMemcpyAsync(destination, source, KiB, stream=stream)
        with worker.waits_for(gate):
            worker.hipStreamSynchronize(stream)
        worker.expect_stamps(destination, KiB, 0xA1)
    for address in source, destination:
        worker.hipMemUnmap(address, size)


COPIES = ["hipMemcpy", "hipMemcpyAsync"]

case_notes(
    test_copy_stays_on_its_gpu,
    known=[
        Bug(
            Error("hipStreamSynchronize", hipErrorIllegalAddress),
            Crash("hipStreamSynchronize", "SIGABRT"),
            title="hipMemcpyAsync between mappings runs on their own GPU, and faults if that has no access",
            trigger=[
                When(COPIES, Fact.HIDDEN_FROM_OWNER, Fact.BETWEEN_MAPPINGS),
                When(COPIES, Fact.HIDDEN_FROM_OWNER, Fact.WITHIN_A_GPU),
                # This faults only where VMM-040 is fixed.
                When(COPIES, Fact.READ_ONLY_TO_OWNER, Fact.WITHIN_A_GPU, Fact.OTHER_GPU),
            ],
            after_effects=[Error(code=hipErrorIllegalAddress), Crash(signal="SIGABRT")],
            since="6.2",
            cause="If both buffers are one GPU's, ihipMemcpyCommand moves the copy onto that GPU's null "
            "stream. That GPU has no access to the mappings, and faults. Its other branches exempt mappings.",
            where="ihipMemcpyCommand in CLR's hip_memory.cpp",
            checked_to="10.0",
        )
    ],
    blocked_by={"VMM-024": Wrong("bytes")},
    workaround="Give the memory's own GPU access too.",
)

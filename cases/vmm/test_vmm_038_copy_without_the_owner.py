"""A GPU with access to a mapping can copy to it, though the memory's own GPU has none.

The memory lies on the second GPU, and only the first is given access, as when one GPU borrows another's
memory. With the first GPU current, the host copies to the mapping and reads it back.

AMD had fixed this before our hunt met it on ROCm 6. VMM-041 is the same bug, in a path that the fix left out.
"""

from hip_regress import Bug, Crash, Fact, KiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants

OWNER = 1


@reproducer("VMM-038", gpus=2, harmful="it ends in a GPU memory fault", harmful_before="7.2")
@variants(access=["the peer alone", control("the owner too")])
def test_copy_needs_no_other_gpu(worker: Worker, access: str) -> None:
    size = worker.require_vmm()
    worker.hipSetDevice(OWNER)
    handle = worker.hipMemCreate(size, device=OWNER)
    worker.hipSetDevice(0)
    address = worker.map_handle(handle, size)
    if access == "the owner too":
        worker.hipMemSetAccess(address, size, device=OWNER)
    worker.stamp(address, size, 0xA1)
    with under_test():
        worker.write(address, KiB, 0xB2)
        worker.expect_bytes(address, KiB, 0xB2)
    worker.hipMemUnmap(address, size)


case_notes(
    test_copy_needs_no_other_gpu,
    known=[
        Bug(
            Crash("hipMemcpy", "SIGABRT"),
            title="hipMemcpy runs on the mapping's own GPU, which faults if only a peer has access",
            trigger=When(["hipMemcpy", "hipMemcpyAsync"], Fact.HIDDEN_FROM_OWNER),
            since="6.2",
            fixed_in="7.2",  # or in 7.0 or 7.1, whose source we have not seen
            cause="ihipMemcpyCommand moves a copy to or from the host onto the null stream of the GPU that "
            "owns the memory. That GPU has no access to the mapping, and faults. The fix exempts mappings.",
            where="ihipMemcpyCommand in CLR's hip_memory.cpp",
        )
    ],
    workaround="Give the memory's own GPU access too.",
)

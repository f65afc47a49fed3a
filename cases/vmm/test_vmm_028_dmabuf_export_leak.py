"""Memory that was exported as a dma-buf comes back when it is released.

A network library exports a mapped range with hipMemGetHandleForAddressRange, to register it with the network
card, and closes the descriptor. Without the export these are the steps of VMM-008.
"""

from hip_regress import Bug, Leak, MiB, Vram, When, Worker, case_notes, reproducer, under_test


@reproducer("VMM-028")
def test_release_frees_exported_memory(worker: Worker, vram: Vram) -> None:
    worker.require_vmm()
    size = vram.size(256 * MiB)
    handle = worker.hipMemCreate(size)
    address = worker.map_handle(handle, size)
    worker.close(worker.hipMemGetHandleForAddressRange(address, size))
    with under_test(), vram.releases(size):
        worker.hipMemUnmap(address, size)
        worker.hipMemRelease(handle)
        worker.hipMemAddressFree(address, size)


case_notes(
    test_release_frees_exported_memory,
    reports=["https://github.com/ROCm/rocm-systems/pull/10613"],
    known=[
        Bug(
            Leak("vram"),
            title="hipMemGetHandleForAddressRange keeps a reference, so the allocation's VRAM leaks",
            trigger=When(["hipMemRelease", "hipMemUnmap"], after="hipMemGetHandleForAddressRange"),
            since="7.0",
            fixed_in="10.2",  # or in 10.1, which branched while the fix may have been in review
            fix="https://github.com/ROCm/rocm-systems/pull/10613",
            cause="CLR's Buffer::GetFDHandleForMem retains ROCr's handle, and never releases it.",
            where="Buffer::GetFDHandleForMem in CLR's rocmemory.cpp",
        )
    ],
    workaround="Create the memory with the descriptor handle type, and use hipMemExportToShareableHandle.",
)

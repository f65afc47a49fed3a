"""Releasing a retained handle leaves the original handle's memory.

A library retains the handle behind a mapped address, and releases what it retained. The owner then unmaps.
The owner has not released its own handle, so the memory must stay.
"""

from hip_regress import Bug, Crash, Error, MiB, Vram, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue


@reproducer("VMM-004")
@variants(library=["retains and releases", control("does nothing")])
def test_original_handle_holds_the_memory(worker: Worker, vram: Vram, library: str) -> None:
    worker.require_vmm()
    size = vram.size(256 * MiB)
    address = worker.map_handle(worker.hipMemCreate(size), size)
    with under_test(), vram.keeps(size):
        if library == "retains and releases":
            worker.hipMemRelease(worker.hipMemRetainAllocationHandle(address))
        worker.hipMemUnmap(address, size)
        worker.hipMemAddressFree(address, size)


case_notes(
    test_original_handle_holds_the_memory,
    reports=["https://github.com/ROCm/rocm-systems/pull/2696"],
    known=[
        Bug(
            Wrong("VRAM held"),
            title="hipMemRetainAllocationHandle takes no reference, so the owner's memory is freed early",
            trigger=[
                When("hipMemRelease", after="hipMemRetainAllocationHandle"),
                When("hipMemRetainAllocationHandle", after="hipMemRelease"),
            ],
            # The handle that is left points to freed memory, and its release corrupts the heap.
            after_effects=[
                Crash("hipMemMap", "SIGSEGV"),
                Crash("hipMemUnmap", "SIGSEGV"),
                Crash("hipMemRelease", "SIGABRT"),
                Crash("hipMemAddressFree", "SIGABRT"),
                Error("hipMemExportToShareableHandle", hipErrorInvalidValue),
                Error("hipMemRetainAllocationHandle", hipErrorInvalidValue),
                Error("hipMemSetAccess", hipErrorInvalidValue),
                Wrong("bytes"),
                Wrong("device"),
                Wrong("the retained handle"),
            ],
            since="6.1",
            fixed_in="7.12",
            fix="https://github.com/ROCm/rocm-systems/pull/2696",
            cause="hipMemRetainAllocationHandle takes no reference, so the release drops the owner's, and "
            "hipMemUnmap destroys the allocation.",
            where="hipMemRetainAllocationHandle in CLR's hip_vm.cpp",
        )
    ],
    workaround="Keep the handle that hipMemCreate returned, and do not retain another.",
)

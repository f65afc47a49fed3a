"""A failed hipMallocAsync takes no memory.

In the report, a request for more than was left returned out of memory, yet took all the remaining VRAM, and
the process crashed at exit.
"""

from hip_regress import Bug, Crash, Error, Fact, GiB, Leak, Vram, When, Worker, Wrong
from hip_regress import case_notes, fails_with, reproducer, under_test
from hip_regress import hipErrorInvalidValue, hipErrorOutOfMemory


@reproducer("POOL-010", vram=4 * GiB, harmful="it fills the VRAM")
def test_failed_allocation_takes_nothing(worker: Worker, vram: Vram) -> None:
    left = vram.size(GiB)
    free, _ = worker.hipMemGetInfo()
    worker.hipMalloc(free - left)
    with under_test():
        with vram.returns(left):
            with fails_with(hipErrorOutOfMemory):
                worker.hipMallocAsync(left + left // 2)
            worker.hipDeviceSynchronize()
        worker.exit()


case_notes(
    test_failed_allocation_takes_nothing,
    reports=[
        "https://github.com/ROCm/rocm-systems/issues/3971",
        "https://github.com/ROCm/rocm-systems/issues/11642",
        "https://github.com/ROCm/rocm-systems/pull/11643",
    ],
    known=[
        Bug(
            Leak("vram"),
            Crash("exit", "SIGSEGV"),
            Crash("exit", "SIGABRT"),
            title="hipMallocAsync keeps VRAM and corrupts the pool's heap when it runs out of memory",
            trigger=When("hipMallocAsync", Fact.FAILS),
            # No process finds any memory left, and the pool's next allocation writes to the freed record.
            after_effects=[
                Error("hipMalloc", hipErrorOutOfMemory),
                Error("hipMallocAsync", hipErrorOutOfMemory),
                Error("hipMemCreate", hipErrorOutOfMemory),
                Wrong("the room that is left"),
                Wrong("reserved memory"),  # The refused block stays busy, so no trim releases its chunk.
                Crash("hipMallocAsync", "SIGSEGV"),
                Crash("hipMemPoolDestroy", "SIGSEGV"),
                # Or that write spoils whatever has reused the record, such as an entry in a map of addresses.
                Error("hipMemMap", hipErrorInvalidValue),
                Error("hipMemSetAccess", hipErrorInvalidValue),
                Error("hipMemAddressFree", hipErrorInvalidValue),
                Crash("hipMemsetAsync", "SIGSEGV"),
                Crash("hipMemAddressReserve", "SIGSEGV"),
                Crash("hipGraphAddMemAllocNode", "SIGSEGV"),
                Crash("hipPointerGetAttribute", "SIGSEGV"),
            ],
            since="7.0",
            cause="When VmHeap::AllocBlock cannot map a block, it leaves mapped the chunks that it did get, "
            "and frees a record that is still in its list of busy blocks. ~VmHeap frees that again.",
            where="VmHeap::AllocBlock in CLR's vmheap.cpp",
            reported_on=["7.1.1", "7.2.4"],
            checked_to="10.0",
        )
    ],
    workaround="Set DEBUG_HIP_MEM_POOL_VMHEAP=0, which turns VmHeap off.",
)

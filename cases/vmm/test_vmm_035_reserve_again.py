"""Addresses that were freed can be reserved and mapped again.

An allocator waits for an event that follows the last use of a mapping. It unmaps the memory and frees the
addresses, and its next reservation gets the same ones. The stream then goes on with other work.

Threads get each other's freed addresses too, though each reserves and frees only its own. No synchronizing
of streams helps there. mori put one lock around all of its VMM calls to stop such crashes.
"""

from collections.abc import Iterator

from hip_regress import Bug, Crash, Error, Fact, Gpu, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue, hipErrorUnknown, hipEventDisableTiming, hipStreamNonBlocking

SIZE = 2 * MiB


def reserve_and_free(gpu: Gpu, rounds: Iterator[int]) -> None:
    for _ in rounds:
        gpu.hipMemAddressFree(gpu.hipMemAddressReserve(SIZE), SIZE)


@reproducer("VMM-035")
@variants(waits_for=["an event", "nothing, in many threads", control("the stream")])
def test_new_reservation_outlives_the_old(worker: Worker, waits_for: str) -> None:
    worker.require_vmm()
    if "threads" in waits_for:
        with under_test():
            worker.race(reserve_and_free, threads=16, rounds=3000)
        return
    stream, other = worker.hipStreamCreateWithFlags(hipStreamNonBlocking), worker.hipMalloc(SIZE)
    handle = worker.hipMemCreate(SIZE)
    address = worker.map_handle(handle, SIZE)
    worker.hipMemsetAsync(address, 0xA1, SIZE, stream)
    if waits_for == "an event":
        event = worker.hipEventCreateWithFlags(hipEventDisableTiming)
        worker.hipEventRecord(event, stream)
        worker.hipEventSynchronize(event)
    else:
        worker.hipStreamSynchronize(stream)
    worker.hipMemUnmap(address, SIZE)
    worker.hipMemAddressFree(address, SIZE)
    with under_test():
        again = worker.hipMemAddressReserve(SIZE, address=address)
        worker.hipMemsetAsync(other, 0xB2, SIZE, stream)
        worker.hipStreamSynchronize(stream)
        worker.hipStreamDestroy(stream)
        worker.hipMemMap(again, SIZE, handle)
        worker.hipMemSetAccess(again, SIZE)
        worker.stamp(again, SIZE, 0xC3)
        worker.expect_stamps(again, SIZE, 0xC3)
    worker.hipMemUnmap(again, SIZE)


FIRST_BAD = "https://github.com/ROCm/rocm-systems/commit/f278ac9ea0"

case_notes(
    test_new_reservation_outlives_the_old,
    reports=["https://github.com/ROCm/rocm-systems/pull/2980", "https://github.com/ROCm/mori/pull/455"],
    known=[
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            title="hipMemAddressFree takes effect late, and breaks a new reservation at the same addresses",
            trigger=When(
                "hipMemAddressReserve", earlier=When("hipMemAddressFree", earlier="hipEventSynchronize")
            ),
            variant="an event",
            since="6.3",
            introduced_by=FIRST_BAD,
            fixed_in="7.2.1",
            fix="https://github.com/ROCm/rocm-systems/pull/3023",
            cause="CLR forgets a reservation in ~Memory, by its address, and not in hipMemAddressFree. A "
            "finished command that is still in its stream's batch puts that off, and it is then the new "
            "reservation that is forgotten. Since the fix, commands hold no memory.",
            where="Memory::~Memory in CLR's platform/memory.cpp",
        ),
        Bug(
            Crash("hipMemAddressFree", "SIGSEGV"),
            Crash("hipMemAddressFree", "SIGABRT"),
            Crash("hipMemAddressReserve", "SIGSEGV"),
            Crash("hipMemAddressReserve", "SIGABRT"),
            Error("hipMemAddressFree", hipErrorInvalidValue),
            Error("hipMemAddressFree", hipErrorUnknown),
            title="hipMemAddressFree races with hipMemAddressReserve in another thread",
            trigger=When("hipMemAddressFree", Fact.THREADS),
            after_effects=[Error("hipMemSetAccess", hipErrorInvalidValue)],
            variant="nothing, in many threads",
            since="6.3",
            introduced_by=FIRST_BAD,
            cause="hipMemAddressFree, in hip_vm.cpp, gives the addresses back before ~Memory takes them out "
            "of MemObjMap. If another thread reserves them in between, AddVirtualMemObj keeps the old entry, "
            "which is then erased. That thread's next call finds no reservation, or the one that was freed.",
            where="hipMemAddressFree in CLR's hip_vm.cpp",
            checked_to="10.0",
            intermittent=True,
        ),
    ],
    workaround="Hold one lock around hipMemAddressReserve and hipMemAddressFree. Before 7.2.1, and on 7.11, "
    "also synchronize the streams that used a mapping before you free its addresses.",
)

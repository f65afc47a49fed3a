"""Addresses that were freed can be reserved and mapped again.

An allocator waits for an event that follows the last use of a mapping. It unmaps the memory and frees the
addresses, and its next reservation gets the same ones. The stream then goes on with other work.

Threads can lose a reservation in the same way on 7.2.4 and later, though each uses only its own memory. No
synchronizing of streams helps there, and a pass of this case says nothing about it.
"""

from hip_regress import Bug, Crash, Error, Fact, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue, hipEventDisableTiming, hipStreamNonBlocking

SIZE = 2 * MiB


@reproducer("VMM-035")
@variants(waits_for=["an event", control("the stream")])
def test_new_reservation_outlives_the_old(worker: Worker, waits_for: str) -> None:
    worker.require_vmm()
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


case_notes(
    test_new_reservation_outlives_the_old,
    reports=["https://github.com/ROCm/rocm-systems/pull/2980"],
    known=[
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            trigger=When(
                "hipMemAddressReserve", earlier=When("hipMemAddressFree", earlier="hipEventSynchronize")
            ),
            since="6.3",
            fixed_in="7.2.1",
            fix="https://github.com/ROCm/rocm-systems/pull/3023",
            cause="CLR forgets a reservation in ~Memory, by its address, and not in hipMemAddressFree. A "
            "finished command that is still in its stream's batch puts that off, and it is then the new "
            "reservation that is forgotten. Since the fix, commands hold no memory.",
        ),
        Bug(
            Crash("hipMemAddressFree", "SIGSEGV"),
            Error("hipMemAddressFree", hipErrorInvalidValue),
            trigger=When("hipMemAddressFree", Fact.THREADS),
            since="6.3",
            cause="hipMemAddressFree gives the addresses back before ~Memory forgets them. Another thread "
            "that reserves them in between loses its reservation, so that its hipMemSetAccess or its "
            "hipMemAddressFree fails. This case has one thread, and cannot show it.",
            seen_virtual=["6.4.3", "7.2.4"],  # with four threads that each map and free their own memory
            intermittent=True,
        ),
    ],
    workaround="Let one thread at a time reserve or free addresses. Before 7.2.1, and on 7.11, also "
    "synchronize the streams that used a mapping before you free its addresses.",
)

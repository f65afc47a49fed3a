"""Addresses that were freed can be reserved and mapped again.

An allocator waits for an event that follows the last use of a mapping. It unmaps the memory and frees the
addresses, and its next reservation gets the same ones. The stream then goes on with other work.
Where threads share the null stream, the same bug can crash hipMemAddressFree.
"""

from hip_regress import Bug, Crash, Error, MiB, Worker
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


CAUSE = (
    "CLR forgets a reservation in ~Memory, by its address, and not in hipMemAddressFree. A finished command "
    "that is still in its stream's batch puts that off, and it is then the new reservation that is forgotten."
)

case_notes(
    test_new_reservation_outlives_the_old,
    reports=["https://github.com/ROCm/rocm-systems/pull/2980"],
    known=[
        Bug(Error("hipMemSetAccess", hipErrorInvalidValue), since="6.3", fixed_in="7.2", cause=CAUSE),
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            Crash("hipMemMap", "SIGSEGV"),
            since="7.2",
            cause=f"{CAUSE} The report finds it in later source, but these steps do not show it on 7.2.4.",
            intermittent=True,
        ),
    ],
    workaround="Synchronize the streams that used a mapping before you free its addresses.",
)

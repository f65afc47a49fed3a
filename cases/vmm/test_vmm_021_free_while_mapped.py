"""Freeing addresses that are still mapped is refused as invalid.

The report's program released its handle and freed the addresses, with no unmap between. Releasing a handle
does not unmap it, so the free must fail and the mapping must go on working.
"""

from hip_regress import Bug, Error, Fact, When, Worker, Wrong
from hip_regress import case_notes, fails_with, reproducer, under_test
from hip_regress import hipErrorInvalidValue, hipErrorUnknown


@reproducer("VMM-021")
def test_mapped_range_cannot_be_freed(worker: Worker) -> None:
    size = worker.require_vmm()
    handle = worker.hipMemCreate(size)
    address = worker.map_handle(handle, size)
    worker.stamp(address, size, 0xA1)
    worker.hipMemRelease(handle)
    with under_test():
        with fails_with(hipErrorInvalidValue):
            worker.hipMemAddressFree(address, size)
        worker.expect_stamps(address, size, 0xA1)
    worker.hipMemUnmap(address, size)


TRIGGER = When("hipMemAddressFree", Fact.MAPPED)

case_notes(
    test_mapped_range_cannot_be_freed,
    reports=["https://github.com/ROCm/ROCR-Runtime/issues/257"],
    known=[
        Bug(
            Wrong("hipMemAddressFree"),
            title="hipMemAddressFree reports success for addresses that are still mapped",
            trigger=TRIGGER,
            since="6.1",
            fixed_in="6.3",
            fix="https://github.com/ROCm/clr/commit/b498103f9",
            cause="ROCr's VMemoryAddressFree refuses, and CLR's Device::virtualFree drops the error.",
            where="Device::virtualFree in CLR's rocdevice.cpp",
        ),
        Bug(
            Error("hipMemAddressFree", hipErrorUnknown),
            title="hipMemAddressFree of mapped addresses gives hipErrorUnknown, not hipErrorInvalidValue",
            trigger=TRIGGER,
            since="6.3",
            cause="hipMemAddressFree turns every error from ROCr into hipErrorUnknown.",
            where="hipMemAddressFree in CLR's hip_vm.cpp",
        ),
    ],
    workaround="Unmap before freeing the addresses.",
)

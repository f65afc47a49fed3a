"""Freeing addresses that are no longer reserved is refused.

An allocator frees a reservation on its error path, and again in its destructor. The second call must return
an error. This is a missing check: a program that frees each reservation once is not affected.

We found this by reading AMD's fix, and know of no report.
"""

from hip_regress import Bug, Crash, Fact, When, Worker, Wrong
from hip_regress import case_notes, control, fails_with, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue


@reproducer("VMM-052", no_cuda_reference="its manual does not say what a second free does")
@variants(addresses=["freed", control("reserved")])
def test_second_free_is_refused(worker: Worker, addresses: str) -> None:
    granule = worker.require_vmm()
    address = worker.hipMemAddressReserve(granule)
    if addresses == "freed":
        worker.hipMemAddressFree(address, granule)
        with under_test(), fails_with(hipErrorInvalidValue):
            worker.hipMemAddressFree(address, granule)
    else:
        with under_test():
            worker.hipMemAddressFree(address, granule)


case_notes(
    test_second_free_is_refused,
    known=[
        Bug(
            Wrong("hipMemAddressFree"),
            title="hipMemAddressFree reports success for addresses that were already freed",
            trigger=When("hipMemAddressFree", Fact.GIVEN_BACK),
            since="6.1",
            fixed_in="6.3",
            cause="CLR keeps its record of the addresses, and Device::virtualFree only logs ROCr's refusal.",
            where="Device::virtualFree in CLR's rocdevice.cpp",
        ),
        Bug(
            Crash("hipMemAddressFree", "SIGSEGV"),
            title="hipMemAddressFree crashes on addresses that were already freed",
            trigger=[When("hipMemAddressFree", Fact.GIVEN_BACK), When("hipMemAddressFree", Fact.STRAY)],
            since="6.3",
            fixed_in="7.12",
            fix="https://github.com/ROCm/rocm-systems/pull/2825",
            cause="Device::virtualFree in CLR's rocdevice.cpp logs that it has no record of the addresses, "
            "and then follows the null pointer. The fix returns from hipMemAddressFree before that.",
            where="Device::virtualFree in CLR's rocdevice.cpp",
        ),
    ],
    workaround="Forget a reservation's address when you free it.",
)

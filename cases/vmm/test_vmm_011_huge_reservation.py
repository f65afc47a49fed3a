"""More addresses can be reserved than the host has memory.

A growing buffer reserves far more addresses than it will use, which should cost nothing. The report's 32 GiB
failed on a desktop. This case asks for more than any GPU host has, so that the answer is the same on all.
"""

from hip_regress import Bug, Error, GiB, TiB, When, Worker
from hip_regress import case_notes, reproducer, under_test
from hip_regress import hipErrorOutOfMemory

SIZE = 8 * TiB


@reproducer(
    "VMM-011",
    harmful="with overcommit on and the driver's limit on host memory off, ROCm 6 would use up the host's "
    "RAM",
    harmful_before="6.4.3",
)
def test_reservation_costs_no_memory(worker: Worker) -> None:
    granule = worker.require_vmm()
    with under_test():
        last = worker.hipMemAddressReserve(SIZE) + SIZE - granule
        worker.hipMemMap(last, granule, worker.hipMemCreate(granule))
        worker.hipMemSetAccess(last, granule)
        worker.stamp(last, granule, 0xA1)
        worker.expect_stamps(last, granule, 0xA1)
    worker.hipMemUnmap(last, granule)


case_notes(
    test_reservation_costs_no_memory,
    reports=["https://github.com/ROCm/ROCR-Runtime/issues/287"],
    known=[
        Bug(
            Error("hipMemAddressReserve", hipErrorOutOfMemory),
            title="hipMemAddressReserve cannot reserve more addresses than the host has memory",
            trigger=When("hipMemAddressReserve", size_from=4 * GiB),
            since="6.1",
            fixed_in="6.4.3",  # or earlier in 6.4: this is the release whose source we checked
            cause="The thunk's fmm_allocate_host_gpu ignores the OnlyAddress flag: it maps the range "
            "writable and gives it to the driver as host memory. Linux's overcommit check or the driver's "
            "limit refuses that.",
            where="fmm_allocate_host_gpu in libhsakmt's fmm.c",
            reported_on=["6.2"],
        )
    ],
    workaround="Reserve well under the host's RAM.",
)

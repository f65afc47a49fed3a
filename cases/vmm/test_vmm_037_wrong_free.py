"""Addresses are not freed by hipFree, or with a size that is not theirs.

A buffer's owner mistakes a mapping for hipMalloc memory, or frees one granule of a larger reservation. The
call must be refused, and the right calls must still work afterwards. These are missing checks: a program
that makes neither mistake is not affected.

Our hunt found this, and we know of no public report. The linked pull request is about graph memory, but one
of its checks should refuse this hipFree too.
"""

from hip_regress import Bug, Fact, When, Worker, Wrong
from hip_regress import case_notes, fails_with, reproducer, under_test, variants


@reproducer("VMM-037")
@variants(mistake=["hipFree of a mapping", "part of a reservation"])
def test_wrong_free_is_refused(worker: Worker, mistake: str) -> None:
    granule = worker.require_vmm()
    if mistake == "hipFree of a mapping":
        address = worker.map_handle(worker.hipMemCreate(2 * granule), 2 * granule)
        with under_test(), fails_with():
            worker.hipFree(address)
        worker.hipMemUnmap(address, 2 * granule)
    else:
        address = worker.hipMemAddressReserve(2 * granule)
        with under_test(), fails_with():
            worker.hipMemAddressFree(address, granule)
    worker.hipMemAddressFree(address, 2 * granule)


case_notes(
    test_wrong_free_is_refused,
    reports=["https://github.com/ROCm/rocm-systems/pull/11120"],
    known=[
        Bug(
            Wrong("hipFree"),
            title="hipFree accepts a VMM mapping, which can then no longer be unmapped",
            trigger=When("hipFree", made_by="hipMemMap"),
            variant="hipFree of a mapping",
            since="6.1",
            cause="ihipFree takes any object in MemObjMap for an allocation. It drops CLR's record of the "
            "mapping and leaves the mapping itself, which hipMemUnmap then cannot find.",
            where="ihipFree in CLR's hip_memory.cpp",
        ),
        Bug(
            Wrong("hipMemAddressFree"),
            title="hipMemAddressFree ignores its size, and frees the whole reservation",
            trigger=When("hipMemAddressFree", Fact.PART),
            variant="part of a reservation",
            since="6.1",
            cause="hipMemAddressFree checks only that the size is not 0, and frees the whole reservation.",
            where="hipMemAddressFree in CLR's hip_vm.cpp",
            checked_to="10.0",
        ),
    ],
    workaround="Unmap with hipMemUnmap, and free a reservation with the size that was reserved.",
)

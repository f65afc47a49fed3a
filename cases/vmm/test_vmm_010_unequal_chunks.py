"""Access can be set on each of several unequal mappings.

A pool grows by mapping chunks of different sizes in a row, and sets access on each chunk alone.
"""

from hip_regress import Bug, Error, Fact, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue

CHUNKS = ((0, 2), (2, 3))  # offset and size, in granules
GRANULES = 5


@reproducer("VMM-010")
@variants(access=["each chunk", control("all at once")])
def test_access_to_unequal_chunks(worker: Worker, access: str) -> None:
    granule = worker.require_vmm()
    base = worker.hipMemAddressReserve(GRANULES * granule)
    chunks = [(base + offset * granule, size * granule) for offset, size in CHUNKS]
    for address, size in chunks:
        worker.hipMemMap(address, size, worker.hipMemCreate(size))
    with under_test():
        for address, size in chunks if access == "each chunk" else [(base, GRANULES * granule)]:
            worker.hipMemSetAccess(address, size)
        for address, size in chunks:
            worker.stamp(address, size, 0xA1)
            worker.expect_stamps(address, size, 0xA1)
            worker.hipMemUnmap(address, size)


case_notes(
    test_access_to_unequal_chunks,
    reports=["https://github.com/ROCm/rocm-systems/issues/2516", "https://github.com/ROCm/mori/pull/640"],
    known=[
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            title="hipMemSetAccess refuses a valid range in a reservation whose mappings differ in size",
            trigger=When("hipMemSetAccess", Fact.UNEQUAL_MAPPINGS, Fact.PART),
            since="7.0",
            fixed_in="7.12",
            fix="https://github.com/ROCm/rocm-systems/pull/2451",
            cause="hipMemSetAccess checks the size by adding up the reservation's mappings, in an order "
            "that varies between runs, and not from the one at the address given.",
            where="hipMemSetAccess in CLR's hip_vm.cpp",
            reported_on=["7.0 to 7.2"],
        )
    ],
    blocked_by={"VMM-012": Error("hipMemSetAccess", hipErrorInvalidValue)},
    workaround="Map chunks of one size, or set access on all that is mapped in one call.",
)

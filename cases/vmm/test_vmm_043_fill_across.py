"""One hipMemset can span two adjacent mappings.

vLLM zeroes a whole allocation in one call when it wakes, and an allocation is many mappings. Its replay found
this. HIP learned to allow it later than it did for a copy (VMM-014).
"""

from hip_regress import Bug, Error, Fact, When, Worker
from hip_regress import case_notes, control, hipErrorInvalidValue, reproducer, under_test, variants


@reproducer("VMM-043")
@variants(calls=["one for both", control("one for each")])
def test_fill_spans_mappings(worker: Worker, calls: str) -> None:
    granule = worker.require_vmm()
    base = worker.hipMemAddressReserve(2 * granule)
    halves = base, base + granule
    for half in halves:
        worker.hipMemMap(half, granule, worker.hipMemCreate(granule))
    worker.hipMemSetAccess(base, 2 * granule)
    with under_test():
        if calls == "one for both":
            worker.hipMemset(base, 0xA1, 2 * granule)
        else:
            for half in halves:
                worker.hipMemset(half, 0xA1, granule)
        worker.hipDeviceSynchronize()
        for half in halves:
            worker.expect_bytes(half, granule, 0xA1)
    for half in halves:
        worker.hipMemUnmap(half, granule)


case_notes(
    test_fill_spans_mappings,
    known=[
        Bug(
            Error("hipMemset", hipErrorInvalidValue),
            title="hipMemset refuses a range that spans two adjacent mappings",
            trigger=When(["hipMemset", "hipMemsetAsync"], Fact.SEVERAL_MAPPINGS),
            since="6.2",
            fixed_in="6.4",
            fix="https://github.com/ROCm/rocm-systems/commit/2af78c954b",
            cause="ihipMemset_validate checks the size against the mapping in which the fill starts, and not "
            "against the reservation.",
            where="ihipMemset_validate in CLR's hip_memory.cpp",
        )
    ],
    blocked_by={"VMM-012": Error("hipMemSetAccess", hipErrorInvalidValue)},
    workaround="Fill each mapping with a call of its own.",
)

"""One copy can span two adjacent mappings.

To the program, a buffer that has grown is one range. HIP must check a copy's size against that range, and not
against the mapping in which the copy starts.
"""

from hip_regress import Error, Worker, case_notes, hipErrorInvalidValue, reproducer, under_test


@reproducer("VMM-014")
def test_copy_spans_mappings(worker: Worker) -> None:
    granule = worker.require_vmm()
    base = worker.hipMemAddressReserve(2 * granule)
    halves = base, base + granule
    for half in halves:
        worker.hipMemMap(half, granule, worker.hipMemCreate(granule))
    worker.hipMemSetAccess(base, 2 * granule)
    with under_test():
        worker.write(base, 2 * granule, 0xA1)
        for half in halves:
            worker.expect_bytes(half, granule, 0xA1)
            worker.expect_stamps(half, granule, 0xA1)
            worker.write(half, granule, 0xB2)
        worker.expect_bytes(base, 2 * granule, 0xB2)
    for half in halves:
        worker.hipMemUnmap(half, granule)


case_notes(
    test_copy_spans_mappings,
    reports=["https://github.com/ROCm/clr/commit/75f27ceaf", "https://github.com/ROCm/clr/commit/870842201"],
    blocked_by={"VMM-012": Error("hipMemSetAccess", hipErrorInvalidValue)},
    workaround="Copy each mapping with a call of its own.",
)

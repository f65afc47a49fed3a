"""One copy can span two adjacent reservations.

HIP's guide grows a buffer by reserving the addresses that follow it, and calls the result continuous. A
kernel can use all of it, and so must a copy. hipMemset, hipMemSetAccess and hipMemUnmap refuse such a range
too. We found this in the source, and we know of no public report.
"""

from hip_regress import Bug, Error, Fact, GiB, When, Worker
from hip_regress import case_notes, control, reproducer, require, under_test, variants
from hip_regress import hipErrorInvalidValue


@reproducer("VMM-050")
@variants(reservations=[2, control(1)])
def test_copy_spans_reservations(worker: Worker, reservations: int) -> None:
    granule = worker.require_vmm()
    handles = [worker.hipMemCreate(granule) for _ in range(2)]
    # Linux fills a gap from its top, so the bottom of a large one stays free.
    base = worker.hipMemAddressReserve(GiB)
    worker.hipMemAddressFree(base, GiB)
    halves = base, base + granule
    for wanted in halves[:reservations]:
        given = worker.hipMemAddressReserve(granule if reservations == 2 else 2 * granule, address=wanted)
        require(given == wanted, "the runtime does not give the addresses that are asked for")
    for half, handle in zip(halves, handles, strict=True):
        worker.hipMemMap(half, granule, handle)
        worker.hipMemSetAccess(half, granule)
    with under_test():
        worker.write(base, 2 * granule, 0xA1)
        for half in halves:
            worker.expect_stamps(half, granule, 0xA1)
    for half in halves:
        worker.hipMemUnmap(half, granule)


case_notes(
    test_copy_spans_reservations,
    known=[
        Bug(
            Error("hipMemcpy", hipErrorInvalidValue),
            title="hipMemcpy refuses a range that spans two adjacent reservations",
            trigger=When(
                ["hipMemcpy", "hipMemcpyAsync", "hipMemset", "hipMemSetAccess", "hipMemUnmap"],
                Fact.SEVERAL_RESERVATIONS,
            ),
            after_effects=[
                Error(call, hipErrorInvalidValue) for call in ("hipMemset", "hipMemSetAccess", "hipMemUnmap")
            ],
            since="6.1",
            cause="ihipMemcpy_validate_memory checks the size against the reservation in which the copy "
            "starts, and does not look at what follows it.",
            where="ihipMemcpy_validate_memory in CLR's hip_memory.cpp",
            checked_to="10.0",
        )
    ],
    blocked_by={"VMM-012": Error("hipMemSetAccess", hipErrorInvalidValue)},
    workaround="Reserve the largest size at the start, and grow by mapping more of it.",
)

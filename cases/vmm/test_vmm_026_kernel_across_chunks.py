"""One kernel can work on a range that is made of several allocations.

Three chunks are mapped in a row and released. Numbers are uploaded to the whole range, squared by one kernel,
and downloaded. In the report, one of HIP's own tests took these steps and got other numbers back.
"""

from hip_regress import Bug, Error, Fact, KiB, Ramp, When, Worker, Wrong
from hip_regress import case_notes, reproducer, under_test
from hip_regress import hipErrorInvalidValue

CHUNKS = 3
LEAST_CHUNK = 32 * KiB
THREADS = 256
PERIOD = 1021  # a prime, so that no two chunks hold the same numbers


@reproducer("VMM-026")
def test_copies_and_a_kernel_span_chunks(worker: Worker) -> None:
    granule = worker.require_vmm()
    chunk = (LEAST_CHUNK + granule - 1) // granule * granule
    size = CHUNKS * chunk
    handles = [worker.hipMemCreate(chunk) for _ in range(CHUNKS)]
    base = worker.hipMemAddressReserve(size)
    for index, handle in enumerate(handles):
        worker.hipMemMap(base + index * chunk, chunk, handle)
        worker.hipMemRelease(handle)
    worker.hipMemSetAccess(base, size)
    square = worker.load_kernel("square")
    with under_test():
        worker.write(base, size, Ramp(PERIOD))
        worker.launch(square, size // 4 // THREADS, THREADS, base, size // 4)
        worker.expect_bytes(base, size, Ramp(PERIOD, power=2))
    for index in range(CHUNKS):
        worker.hipMemUnmap(base + index * chunk, chunk)


case_notes(
    test_copies_and_a_kernel_span_chunks,
    reports=["https://github.com/ROCm/hip/issues/3762", "https://github.com/ROCm/hip/issues/3763"],
    known=[
        Bug(
            Wrong("bytes"),
            title="A range of several hipMemMap mappings gives wrong data after a kernel and copies",
            trigger=When(["hipMemcpy", "hipMemcpyAsync"], Fact.SEVERAL_MAPPINGS),
            since="6.3",
            fixed_in="7.0",  # we know of no fix, but HIP's test now names 7.0 as the release that it needs
            reported_on=["6.3.1"],
        )
    ],
    blocked_by={"VMM-012": Error("hipMemSetAccess", hipErrorInvalidValue)},
)

"""A mapping keeps its data while the one after it is unmapped and mapped again.

PyTorch's expandable segments shrink and grow at their end. In the report, a live tensor just below the
unmapped part read back as zeros, for the length of one mapping. Its author could not tell whether HIP or
PyTorch was at fault, so no bug is on record.
"""

from hip_regress import Error, MiB, Worker, case_notes, hipErrorInvalidValue, reproducer, rounds, under_test

CHUNK = 20 * MiB


@reproducer("VMM-056")
def test_neighbour_keeps_its_data(worker: Worker) -> None:
    worker.require_vmm()
    kept = worker.hipMemAddressReserve(2 * CHUNK)
    end = kept + CHUNK
    worker.hipMemMap(kept, CHUNK, worker.hipMemCreate(CHUNK))
    worker.hipMemSetAccess(kept, CHUNK)
    worker.stamp(kept, CHUNK, 0xA1)
    with under_test():
        for _ in rounds(5):
            handle = worker.hipMemCreate(CHUNK)
            worker.hipMemMap(end, CHUNK, handle)
            worker.hipMemSetAccess(end, CHUNK)
            worker.stamp(end, CHUNK, 0xB2)
            worker.hipMemUnmap(end, CHUNK)
            worker.hipMemRelease(handle)
            worker.expect_stamps(kept, CHUNK, 0xA1)
    worker.hipMemUnmap(kept, CHUNK)


case_notes(
    test_neighbour_keeps_its_data,
    reports=["https://github.com/ROCm/legacy-rocm-build/issues/6603"],
    blocked_by={"VMM-012": Error("hipMemSetAccess", hipErrorInvalidValue)},
)

"""The descriptor limit does not limit the number of handles.

At the usual limit of 1024 descriptors, the report's program ran out of memory after 1015 handles, with most
of the VRAM free. This case lowers the limit, to get there sooner.
"""

from hip_regress import Bug, Error, When, Worker
from hip_regress import case_notes, reproducer, rounds, under_test
from hip_regress import hipErrorOutOfMemory

SPARE_DESCRIPTORS = 32


@reproducer("VMM-017")
def test_handles_take_no_descriptors(worker: Worker) -> None:
    granule = worker.require_vmm()
    worker.write(worker.hipMalloc(granule), granule, 0)  # the runtime opens descriptors on first use
    worker.limit_descriptors(SPARE_DESCRIPTORS)
    with under_test():
        for _ in rounds(4 * SPARE_DESCRIPTORS):
            worker.hipMemCreate(granule)
        last = worker.map_handle(worker.hipMemCreate(granule), granule)
        worker.stamp(last, granule, 0xA1)
        worker.expect_stamps(last, granule, 0xA1)
    worker.hipMemUnmap(last, granule)


case_notes(
    test_handles_take_no_descriptors,
    reports=[
        "https://github.com/ROCm/rocm-systems/issues/10604",
        "https://github.com/ROCm/legacy-rocm-build/issues/6661",
    ],
    known=[
        Bug(
            Error("hipMemCreate", hipErrorOutOfMemory),
            title="hipMemCreate keeps a descriptor for each handle, and fails at the descriptor limit",
            trigger=When("hipMemCreate", earlier="hipMemCreate", times=16),
            since="7.14",
            fixed_in="10.0",
            fix="https://github.com/ROCm/rocm-systems/pull/7786",
            cause="ROCr's CreateShareableHandle keeps a dma-buf descriptor open for as long as the handle "
            "lives.",
            where="KfdDriver::CreateShareableHandle in ROCr's amd_kfd_driver.cpp",
            reported_on=["7.14.0"],
        )
    ],
    workaround="Raise the limit with ulimit -n, or create fewer and larger handles.",
)

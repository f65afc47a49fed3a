"""The addresses that a pool reserves do not count as memory in use.

A pool reserves gigabytes of addresses at once. In AMD's report, HIP took those off its own count of free
memory, and then refused 32 MiB on a GPU with 7.7 GiB free. That does not happen on the virtual GPU, where HIP
asks the driver how much is free.
"""

from hip_regress import GiB, MiB, Worker, case_notes, expect, reproducer, under_test

LEFT = GiB


@reproducer("POOL-041", vram=16 * GiB, harmful="it nearly fills the VRAM")
def test_small_blocks_leave_the_rest_free(worker: Worker) -> None:
    stream = worker.hipStreamCreate()
    worker.hipMalloc(worker.hipMemGetInfo()[0] - LEFT)
    with under_test():
        for size in MiB, 32 * MiB:
            worker.hipMallocAsync(size, stream)
        worker.hipStreamSynchronize(stream)
        expect("free memory", worker.hipMemGetInfo()[0], at_least=LEFT // 2)
        worker.hipMalloc(32 * MiB)


case_notes(test_small_blocks_leave_the_rest_free, reports=["https://github.com/ROCm/rocm-systems/pull/7128"])

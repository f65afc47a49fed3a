"""Blocking copies and stream-ordered allocation mix across threads.

In the report, threads made FFT plans, which copy on the null stream, while others allocated and freed on
streams of their own. AMD reproduced the deadlock without the FFT library.
"""

from collections.abc import Iterator

from hip_regress import Bug, Fact, Gpu, Hang, KiB, When, Worker, case_notes, reproducer, under_test

SIZE = 64 * KiB


@reproducer("POOL-003")
def test_copies_beside_async_allocation(worker: Worker) -> None:
    def thread(gpu: Gpu, rounds: Iterator[int]) -> None:
        stream = gpu.hipStreamCreate()
        plan, source = gpu.hipMalloc(KiB), gpu.host_buffer(SIZE, 0xA1)
        for _ in rounds:
            gpu.hipMemcpy(plan, source, KiB)
            buffer = gpu.hipMallocAsync(SIZE, stream)
            gpu.hipMemcpyAsync(buffer, source, SIZE, stream=stream)
            gpu.hipFreeAsync(buffer, stream)
            gpu.hipStreamSynchronize(stream)
        gpu.expect_bytes(plan, KiB, 0xA1)

    with under_test():
        worker.race(thread, threads=16, rounds=150)


case_notes(
    test_copies_beside_async_allocation,
    reports=["https://github.com/ROCm/hipFFT/issues/91"],
    known=[
        Bug(
            Hang("hipFreeAsync"),
            title="hipFreeAsync deadlocks with hipMemcpy in another thread",
            trigger=When("hipFreeAsync", Fact.THREADS, earlier="hipMemcpy"),
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/4f6b0da02",
            cause="The lock inversion of POOL-001: a free's command holds its stream's lock and takes the "
            "device's, and iHipWaitActiveStreams takes them in the opposite order. Here it is hipMemcpy that "
            "enters that function.",
            where="FreeAsyncCommand::submit in CLR's hip_mempool.cpp",
            reported_on=["6.0.3"],
            intermittent=True,
        )
    ],
    workaround="Keep work off the null stream, or create the streams with hipStreamNonBlocking.",
)

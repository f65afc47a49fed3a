"""Threads that free on the null stream do not deadlock.

Each thread allocates two buffers on a stream of its own and uploads to them, then frees one on the null
stream and one on its own. There are 4 threads, as in the report, whose buffers had 4 MiB. They line up
before the frees, so that the deadlock comes within a few rounds, even on one core.
"""

from collections.abc import Iterator

from hip_regress import NULL, Bug, Fact, Gpu, Hang, KiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants

SIZE = 64 * KiB


@reproducer("POOL-001")
@variants(free_on=["null stream", control("own stream")])
def test_free_across_streams(worker: Worker, free_on: str) -> None:
    def thread(gpu: Gpu, rounds: Iterator[int]) -> None:
        stream = gpu.hipStreamCreate()
        source = gpu.host_buffer(SIZE)
        for _ in rounds:
            first = gpu.hipMallocAsync(SIZE, stream)
            second = gpu.hipMallocAsync(SIZE, stream)
            gpu.hipMemcpyAsync(first, source, SIZE, stream=stream)
            gpu.hipMemcpyAsync(second, source, SIZE, stream=stream)
            gpu.line_up()
            gpu.hipFreeAsync(first, NULL if free_on == "null stream" else stream)
            gpu.hipFreeAsync(second, stream)
            gpu.hipStreamSynchronize(stream)

    with under_test():
        worker.race(thread, threads=4, rounds=250)


case_notes(
    test_free_across_streams,
    reports=["https://github.com/ROCm/hip/issues/3370"],
    known=[
        Bug(
            Hang("hipFreeAsync"),
            title="hipFreeAsync on the null stream deadlocks with frees on other threads' streams",
            trigger=When("hipFreeAsync", Fact.THREADS, Fact.OTHER_STREAM, given={"stream": 0}),
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/4f6b0da02",
            cause="FreeAsyncCommand::submit runs under its stream's lock, and goes on to take the device's "
            "lock, the null stream's and streamSetLock. A free on the null stream takes these in the "
            "opposite order, in iHipWaitActiveStreams and Device::FreeMemory.",
            where="FreeAsyncCommand::submit in CLR's hip_mempool.cpp",
            reported_on=["5.6 to 6.0.2"],
        )
    ],
    workaround="Free each buffer on the stream that allocated it.",
)

"""Frees on the null stream are safe while streams come and go.

This is the loop of the report behind POOL-001: 4 MiB buffers, and a new stream in every round. It runs on 16
threads where the report had 4, so that it deadlocks on one core too. They are not lined up: the failures on
6.3 and 7.2, which are our own findings, need many threads at different points of the loop.
"""

from collections.abc import Iterator

from hip_regress import NULL, Bug, Crash, Fact, Gpu, Hang, MiB, When, Worker
from hip_regress import case_notes, reproducer, under_test

SIZE = 4 * MiB


@reproducer("POOL-016")
def test_free_while_streams_come_and_go(worker: Worker) -> None:
    def thread(gpu: Gpu, rounds: Iterator[int]) -> None:
        source = gpu.host_buffer(SIZE)
        for _ in rounds:
            stream = gpu.hipStreamCreate()
            first = gpu.hipMallocAsync(SIZE, stream)
            second = gpu.hipMallocAsync(SIZE, stream)
            gpu.hipMemcpyAsync(first, source, SIZE, stream=stream)
            gpu.hipMemcpyAsync(second, source, SIZE, stream=stream)
            gpu.hipFreeAsync(first, NULL)
            gpu.hipFreeAsync(second, stream)
            gpu.hipStreamSynchronize(stream)
            gpu.hipStreamDestroy(stream)

    with under_test():
        worker.race(thread, threads=16, rounds=100)


TRIGGER = When("hipFreeAsync", Fact.THREADS, given={"stream": 0}, earlier="hipStreamDestroy")

case_notes(
    test_free_while_streams_come_and_go,
    reports=["https://github.com/ROCm/hip/issues/3370"],
    known=[
        Bug(
            Hang("hipFreeAsync"),
            title="hipFreeAsync on the null stream deadlocks with frees on other threads' streams",
            trigger=TRIGGER,
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/4f6b0da02",
            cause="The lock inversion of POOL-001: a free's command holds its stream's lock and takes the "
            "device's, and a free on the null stream takes them in the opposite order.",
            where="FreeAsyncCommand::submit in CLR's hip_mempool.cpp",
            reported_on=["5.6 to 6.0.2"],
        ),
        Bug(
            Crash("hipFreeAsync", "SIGSEGV"),
            Hang("hipFreeAsync"),
            title="hipFreeAsync on the null stream uses a stream that another thread has destroyed",
            trigger=TRIGGER,
            since="6.3.1",
            fixed_in="6.4.1",
            fix="https://github.com/ROCm/clr/commit/23be678c1",
            cause="Device::getActiveQueues copies the set of streams without retaining them, so "
            "WaitActiveStreams locks and reads a stream that another thread has destroyed since.",
            where="Device::getActiveQueues in CLR's device.hpp",
            intermittent=True,
        ),
        Bug(
            Crash("hipFreeAsync", "SIGSEGV"),
            Crash("hipFreeAsync", "SIGABRT"),
            title="hipFreeAsync on the null stream uses a stream that another thread has destroyed",
            trigger=TRIGGER,
            since="7.0",  # 6.4.3 lets go of the streams as early, but its marker does not look inside them
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/4087",
            cause="WaitActiveStreams releases the streams before it enqueues its marker. The marker then "
            "reads the stream of each command that it waits for, which another thread may have destroyed.",
            where="Device::WaitActiveStreams in CLR's hip_device.cpp",
            intermittent=True,
        ),
    ],
    workaround="Free each buffer on the stream that allocated it.",
)

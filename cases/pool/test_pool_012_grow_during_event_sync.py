"""A pool can grow while another thread is in hipEventSynchronize.

The deadlock in the report needs the pool's growth to be the process's first use of the null stream, so a run
has one chance at it, and nothing here uses that stream earlier.
"""

from collections.abc import Iterator

from hip_regress import NULL, Bug, Fact, Gpu, Hang, MiB, When, Worker
from hip_regress import case_notes, expect, reproducer, rounds, under_test
from hip_regress import hipEventDisableTiming, hipStreamNonBlocking

SIZE = 64 * MiB


@reproducer("POOL-012")
def test_growth_beside_event_sync(worker: Worker) -> None:
    stream = worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
    event = worker.hipEventCreateWithFlags(hipEventDisableTiming)
    worker.hipEventRecord(event, stream)

    def synchronize(gpu: Gpu, rounds: Iterator[int]) -> None:
        for _ in rounds:
            gpu.hipEventSynchronize(event)

    with under_test(), worker.meanwhile(synchronize, threads=2):
        for _ in rounds(4):
            expect("pointer", worker.hipMallocAsync(SIZE, stream), differs_from=NULL)
        worker.hipStreamSynchronize(stream)


case_notes(
    test_growth_beside_event_sync,
    reports=["https://github.com/ROCm/rocm-systems/issues/10529"],
    known=[
        Bug(
            Hang("hipMallocAsync"),
            title="hipMallocAsync deadlocks with hipEventSynchronize in another thread when the pool grows",
            trigger=When("hipMallocAsync", Fact.THREADS),
            since="7.0",
            fixed_in="10.2",
            fix="https://github.com/ROCm/rocm-systems/pull/11194",
            cause="Device::ReleaseFreedMemory takes the device's lock and then the pool's. "
            "MemoryPool::AllocateMemory holds the pool's, and takes the device's to create the null stream.",
            where="Device::ReleaseFreedMemory in CLR's hip_device.cpp, and MemoryPool::AllocateMemory in "
            "CLR's hip_mempool_impl.cpp",
            reported_on=["7.14.0"],
            intermittent=True,
        )
    ],
    workaround="Use the null stream once before starting threads.",
)

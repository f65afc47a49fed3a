"""Freeing on a stream that did not allocate corrupts no buffer.

One stream allocates and uploads. Another waits for that, downloads and frees. In the report, on gfx1030, 151
of 600 such rounds gave zeros, and none did when the allocating stream also freed.
"""

from collections.abc import Iterator

from hip_regress import Bug, Fact, Gpu, KiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipEventDisableTiming

SIZE = 64 * KiB


@reproducer("POOL-013")
@variants(free_on=["other stream", control("own stream")])
def test_bytes_survive(worker: Worker, free_on: str) -> None:
    def thread(gpu: Gpu, rounds: Iterator[int]) -> None:
        own = gpu.hipStreamCreate()
        other = gpu.hipStreamCreate() if free_on == "other stream" else own
        uploaded = gpu.hipEventCreateWithFlags(hipEventDisableTiming)
        source, copy = gpu.hipHostMalloc(SIZE), gpu.hipHostMalloc(SIZE)
        for number in rounds:
            byte = number % 255 + 1
            gpu.host_fill(source, SIZE, byte)
            buffer = gpu.hipMallocAsync(SIZE, own)
            gpu.hipMemcpyAsync(buffer, source, SIZE, stream=own)
            gpu.hipEventRecord(uploaded, own)
            gpu.hipStreamWaitEvent(other, uploaded)
            gpu.hipMemcpyAsync(copy, buffer, SIZE, stream=other)
            gpu.hipFreeAsync(buffer, other)
            gpu.hipStreamSynchronize(other)
            gpu.host_expect(copy, SIZE, byte)

    with under_test():
        worker.race(thread, rounds=600)


case_notes(
    test_bytes_survive,
    reports=["https://github.com/ROCm/rocm-systems/issues/10943"],
    known=[
        Bug(
            Wrong("bytes"),
            title="hipFreeAsync on a stream that did not allocate the buffer leads to wrong data",
            trigger=When("hipFreeAsync", Fact.OTHER_STREAM),
            since="7.0",
            reported_on=["7.2"],
            target="gfx1030",
            intermittent=True,
        )
    ],
    blocked_by={"VMM-020": Wrong("bytes")},  # the pool maps fresh memory in every round
    workaround="Set the pool's hipMemPoolAttrReleaseThreshold to its maximum.",
)

"""Freeing a block that was reused does not wait for the stream.

A loop allocates and frees scratch memory on a busy stream. The second round gets the first one's block, and
its hipFreeAsync blocks until the GPU has reached the first free. So the host can never be more than a round
ahead, and it hangs if the stream is waiting for the host. HIP's manual does not say that a free returns at
once, so this is a difference, and not a bug.

We found this in the source, and know of no public report.
"""

from hip_regress import Bug, Fact, Hang, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipStreamNonBlocking


@reproducer("POOL-040")
@variants(first_free=["behind other work", control("ahead of it")])
def test_second_free_is_asynchronous(worker: Worker, first_free: str) -> None:
    stream = worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
    scratch = worker.hipMallocAsync(MiB, stream)
    if first_free == "ahead of it":
        worker.hipFreeAsync(scratch, stream)
    gate = worker.hold(stream)
    if first_free == "behind other work":
        worker.hipFreeAsync(scratch, stream)
    scratch = worker.hipMallocAsync(MiB, stream)
    with under_test(), worker.does_not_wait_for(gate):
        worker.hipFreeAsync(scratch, stream)
    worker.release(gate)
    worker.hipStreamSynchronize(stream)


case_notes(
    test_second_free_is_asynchronous,
    known=[
        Bug(
            Hang("hipFreeAsync"),
            title="hipFreeAsync of a reused block waits for the stream to reach the block's last free",
            trigger=When(
                "hipFreeAsync",
                Fact.OWN_STREAM_HELD,
                earlier=When("hipMallocAsync", earlier=When("hipFreeAsync", Fact.OWN_STREAM_HELD)),
            ),
            since="6.2",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/00fb29aab6",
            unpromised=True,
            cause="Heap::FindMemory leaves the last free's event on a block that it hands out again. At the "
            "next free, MemoryTimestamp::SetEvent waits for that event before it replaces it.",
            where="MemoryTimestamp::SetEvent in CLR's hip_mempool_impl.hpp",
        )
    ],
    workaround="Allocate the scratch memory once, outside the loop.",
)

"""hipMallocAsync does not wait for work on another stream.

In the report, a program started a kernel that runs until it is told to stop, and then allocated on another
stream. The allocation made the pool grow, and never returned. AMD's fix leaves the wait in place
where that other stream is the null stream, which is our own finding.
"""

from hip_regress import NULL, Bug, Fact, Hang, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipStreamNonBlocking

SIZE = 64 * MiB


@reproducer("POOL-020")
@variants(flags={"blocking": 0, "non-blocking": control(hipStreamNonBlocking), "null": None})
def test_growth_beside_a_busy_stream(worker: Worker, flags: int | None) -> None:
    busy = NULL if flags is None else worker.hipStreamCreateWithFlags(flags)
    idle = worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
    gate = worker.hold(busy)
    with under_test(), worker.does_not_wait_for(gate):
        buffer = worker.hipMallocAsync(SIZE, idle)
        worker.hipStreamSynchronize(idle)
    worker.release(gate)
    worker.write(buffer, MiB, 0xA1)
    worker.expect_bytes(buffer, MiB, 0xA1)


case_notes(
    test_growth_beside_a_busy_stream,
    reports=["https://github.com/ROCm/rocm-systems/pull/1977"],
    known=[
        Bug(
            Hang("hipMallocAsync"),
            title="hipMallocAsync waits for unrelated work on blocking streams when the pool grows",
            trigger=[
                When("hipMallocAsync", Fact.BLOCKING_STREAM_HELD),
                When("hipFreeAsync", Fact.POOL_MEMORY, Fact.BLOCKING_STREAM_HELD),
            ],
            after_effects=[Hang("hipFreeAsync")],
            variant="blocking",
            since="7.0",
            fixed_in="7.11",
            fix="https://github.com/ROCm/rocm-systems/pull/1977",
            cause="VmHeap::CommitMemory maps each new chunk by a command on the null stream, and waits for "
            "it. The null stream first waits for every blocking stream.",
            where="VmHeap::CommitMemory in CLR's vmheap.cpp",
        ),
        Bug(
            Hang("hipMallocAsync"),
            title="hipMallocAsync waits for unrelated work on the null stream when the pool grows",
            trigger=[
                When("hipMallocAsync", Fact.NULL_STREAM_HELD),
                When("hipFreeAsync", Fact.POOL_MEMORY, Fact.NULL_STREAM_HELD),
                # A call on the null stream first makes it wait for the blocking streams.
                When("hipMallocAsync", Fact.BLOCKING_STREAM_HELD, given={"stream": NULL}),
                When("hipFreeAsync", Fact.POOL_MEMORY, Fact.BLOCKING_STREAM_HELD, given={"stream": NULL}),
            ],
            after_effects=[Hang("hipFreeAsync"), Hang("hipStreamSynchronize")],
            variant="null",
            since="7.0",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/f8344154a0",
            cause="VmHeap::CommitMemory still waits for its command on the null stream, and so for all that "
            "the program has queued there. UncommitMemory does the same, so synchronizing a non-blocking "
            "stream waits too, if the pool then gives a chunk back.",
            where="VmHeap::CommitMemory in CLR's vmheap.cpp",
        ),
    ],
    workaround="Keep long work on non-blocking streams, or set DEBUG_HIP_MEM_POOL_VMHEAP=0.",
)

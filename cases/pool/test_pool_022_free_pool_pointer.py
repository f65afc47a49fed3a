"""hipFree of pool memory does not wait for other streams.

cudaFree leaves it to the caller to finish the work on such memory. HIP waited for the whole device until ROCm
7.0, and rocSPARSE, which had relied on the wait, then had to add syncs of its own.
"""

from hip_regress import Bug, Fact, Hang, MiB, When, Worker
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipMemPoolAttrReleaseThreshold, hipMemPoolAttrReservedMemCurrent

SIZE = 2 * MiB


@reproducer("POOL-022")
@variants(call=["hipFree", control("hipFreeAsync")])
def test_free_beside_a_busy_stream(worker: Worker, call: str) -> None:
    pool, stream = worker.hipDeviceGetDefaultMemPool(), worker.hipStreamCreate()
    worker.hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, 2**64 - 1)
    buffer = worker.hipMallocAsync(SIZE, stream)
    worker.hipStreamSynchronize(stream)
    gate = worker.hold(worker.hipStreamCreate())
    with under_test():
        with worker.does_not_wait_for(gate):
            if call == "hipFree":
                worker.hipFree(buffer)
            else:
                worker.hipFreeAsync(buffer, stream)
        worker.release(gate)
        worker.hipDeviceSynchronize()
        # CUDA frees the block too, but goes on counting it as used, so ask what the pool still holds.
        worker.hipMemPoolTrimTo(pool, 0)
        reserved = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent)
        expect("reserved memory", reserved, equals=0)


case_notes(
    test_free_beside_a_busy_stream,
    reports=["https://github.com/ROCm/rocm-libraries/pull/1705"],
    known=[
        Bug(
            Hang("hipFree"),
            title="hipFree of pool memory waits for every stream of the device",
            trigger=When("hipFree", Fact.ANY_STREAM_HELD, made_by="hipMallocAsync"),
            fixed_in="7.0",
            cause="ihipFree waits for all of the device's streams before it asks whether a pool owns the "
            "memory. HIP 7.0 lists the end of that wait among its changes of behaviour.",
            where="ihipFree in CLR's hip_memory.cpp",
            deliberate=True,
        )
    ],
    workaround="Free pool memory with hipFreeAsync, which behaves alike on every release.",
)

"""PyTorch's stream-ordered allocator keeps a tensor for the streams that use it, and can be emptied.

With `backend:cudaMallocAsync`, each tensor comes from the default pool, which PyTorch tells to keep all that
is freed. A tensor that other streams have used is freed on a further stream, which first waits for an event
from each of them. `empty_cache()` waits for the device and trims the pool.

The calls were read in a fork of PyTorch's main branch.
"""

from hip_regress import NULL, Bug, Leak, MiB, Pointer, Stream, Vram, Worker, Wrong
from hip_regress import case_notes, reproducer, under_test, variants, workload
from hip_regress import hipEventDisableTiming, hipMemPoolAttrReleaseThreshold, hipStreamNonBlocking
from hip_regress import hipMemPoolReuseAllowInternalDependencies, hipMemPoolReuseAllowOpportunistic
from hip_regress import hipMemPoolReuseFollowEventDependencies

REUSE = (
    hipMemPoolReuseFollowEventDependencies,
    hipMemPoolReuseAllowOpportunistic,
    hipMemPoolReuseAllowInternalDependencies,
)


def order(worker: Worker, first: Stream, then: Stream) -> None:
    event = worker.hipEventCreateWithFlags(hipEventDisableTiming)
    worker.hipEventRecord(event, first)
    worker.hipStreamWaitEvent(then, event)
    worker.hipEventDestroy(event)


def use_on_a_side_stream(worker: Worker, tensor: Pointer, size: int) -> Pointer:
    """Drops the tensor while the side stream has yet to read it, and returns the next one."""
    result = worker.hipMalloc(MiB)
    side, freeing = (worker.hipStreamCreateWithFlags(hipStreamNonBlocking) for _ in range(2))
    side_work = worker.hold(side)
    worker.hipMemcpyAsync(result, tensor, MiB, stream=side)
    order(worker, NULL, freeing)
    order(worker, side, freeing)
    worker.hipFreeAsync(tensor, freeing)

    # A pool makes one stream wait for another only when it can get no more memory.
    following = worker.hipMallocAsync(size)
    worker.hipMemcpy(following, worker.host_buffer(MiB, 0xB2), MiB)
    worker.release(side_work)
    worker.hipStreamSynchronize(side)
    worker.expect_bytes(result, MiB, 0xA1)
    return following


@reproducer("USE-015")
@variants(streams=["one stream", "record_stream"])
def test_use_and_empty_the_cache(worker: Worker, vram: Vram, streams: str) -> None:
    size = vram.size(256 * MiB)
    with under_test():
        pool = worker.hipDeviceGetDefaultMemPool()
        worker.hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, 2**64 - 1)
        for attribute in REUSE:
            worker.hipMemPoolSetAttribute(pool, attribute, 1)
        with vram.returns(size):
            tensor = worker.hipMallocAsync(size)
            worker.write(tensor, MiB, 0xA1)
            worker.expect_bytes(tensor, MiB, 0xA1)
            if streams == "record_stream":
                tensor = use_on_a_side_stream(worker, tensor, size)
            worker.hipFreeAsync(tensor)
            worker.hipDeviceSynchronize()
            worker.hipMemPoolTrimTo(pool, 0)


case_notes(
    test_use_and_empty_the_cache,
    known=[
        Bug(
            Wrong("bytes"),
            variant="record_stream",
            due_to="POOL-034",
            cause="The next tensor gets the memory of the one that the side stream has yet to read.",
        ),
        Bug(
            Leak("vram"),
            since="7.1",
            fixed_in="7.13",
            due_to="POOL-011",
            cause="The pool unmaps and releases its chunks and keeps their addresses, which frees nothing.",
        ),
    ],
)

workload(
    "pytorch-async-allocator",
    replay=test_use_and_empty_the_cache,
    software="PyTorch",
    commit="940b678e5",
    source="https://github.com/BakeLab/pytorch/blob/940b678e5/c10/cuda/CUDAMallocAsyncAllocator.cpp",
    leaks="each time that `empty_cache()` gives back that much",
    to_leak_less="do not call `empty_cache()`",
    turn_off="leave backend:cudaMallocAsync out of PYTORCH_HIP_ALLOC_CONF, which is the default",
)

"""A pointer into pool memory leads to its allocation's base and size.

A communication library is given part of a buffer, and asks for the whole allocation in order to register it.
The answer must be the same wherever the pointer lies in the allocation. The case measures the chunks by which
the pool grows, and makes its allocation two of them long.
Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, Error, Fact, KiB, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipErrorGraphExecUpdateFailure, hipErrorInvalidValue, hipMemPoolAttrReservedMemCurrent


@reproducer("POOL-026")
@variants(chunks_in={"a chunk in": 1, "1 KiB in": control(0)})
def test_range_is_the_allocation(worker: Worker, chunks_in: int) -> None:
    pool = worker.hipDeviceGetDefaultMemPool()
    worker.hipMallocAsync(MiB)
    chunk = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent)
    buffer = worker.hipMallocAsync(2 * chunk)
    worker.hipDeviceSynchronize()
    with under_test():
        base, size = worker.hipMemGetAddressRange(buffer + chunks_in * chunk + KiB)
        expect("the range's base", base, equals=buffer)
        expect("the range's size", size, at_least=2 * chunk)
    worker.hipFreeAsync(buffer)
    worker.hipDeviceSynchronize()


QUESTIONS = ["hipMemGetAddressRange", "hipPointerGetAttributes", "hipPointerGetAttribute"]

case_notes(
    test_range_is_the_allocation,
    known=[
        Bug(
            Wrong("the range's base"),
            title="hipMemGetAddressRange gives a chunk's range for a pointer far inside a pool's allocation",
            trigger=[
                When(QUESTIONS, Fact.FAR_INSIDE, made_by="hipMallocAsync"),
                When("hipMemset2DAsync", Fact.FAR_INSIDE, made_by="hipMallocAsync", nonzero="height"),
                When("hipMemsetAsync", Fact.FAR_INSIDE, Fact.CAPTURED, Fact.SECOND_GPU, Fact.POOL_MEMORY),
            ],
            after_effects=[
                Error("hipMemset2DAsync", hipErrorInvalidValue),
                # A fill's new address seems to be on another GPU than its old one.
                Error("hipGraphExecUpdate", hipErrorGraphExecUpdateFailure),
            ],
            since="7.0",
            cause="VmHeap backs a pool with chunks of 32 MiB, or of 128 MiB from 7.13, and MemObjMap lists "
            "the chunks among the allocations. FindMemObj takes the nearest entry at or below the pointer, "
            "which past a chunk's start is the chunk. hipPointerGetAttribute gives the same wrong range, and "
            "a chunk's device is always 0. A fill of rows is refused if it goes past the chunk's end.",
            where="MemObjMap::FindMemObj in CLR's device.cpp",
        )
    ],
    workaround="Set DEBUG_HIP_MEM_POOL_VMHEAP=0, or keep each allocation's base and size yourself.",
)

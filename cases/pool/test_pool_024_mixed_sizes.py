"""A pool reuses freed memory for requests of other sizes.

AMDGPU.jl kept the pool's used memory under a limit, yet its reserved memory grew past it until the GPU was
full. Here a large block stays in use, while others are allocated and freed one at a time on one stream, the
largest first. Each would fit where that one was, so the pool has no need to grow.
"""

from hip_regress import Bug, GiB, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipMemPoolAttrReservedMemCurrent

MIXED = tuple(size * MiB for size in (256, 32, 224, 64, 192, 80, 160, 96, 128))
LARGEST = max(MIXED)
KEPT = sum(MIXED)  # once more is free than in use, what HIP releases depends on timing


@reproducer("POOL-024", vram=4 * GiB)
@variants(sizes={"mixed": MIXED, "equal": control((LARGEST,) * len(MIXED))})
def test_reserved_follows_used(worker: Worker, sizes: tuple[int, ...]) -> None:
    pool, stream = worker.hipDeviceGetDefaultMemPool(), worker.hipStreamCreate()
    worker.hipMallocAsync(KEPT, stream)
    with under_test():
        for size in sizes:
            worker.hipFreeAsync(worker.hipMallocAsync(size, stream), stream)
        reserved = worker.hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent)
        expect("reserved memory", reserved, at_least=KEPT, at_most=KEPT + 2 * LARGEST)
    worker.hipStreamSynchronize(stream)


CAUSE = "Heap::FindMemory reuses a free block only if it is at most an eighth larger than the request."
TRIGGER = When("hipMallocAsync", earlier="hipFreeAsync", unseen="for a size that no freed block is close to")

case_notes(
    test_reserved_follows_used,
    reports=["https://github.com/ROCm/hip/issues/3253"],
    known=[
        Bug(
            Wrong("reserved memory"),
            title="hipMallocAsync grows the pool instead of reusing a larger freed block",
            trigger=TRIGGER,
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/cd59d971f",
            cause=CAUSE,
            where="Heap::FindMemory in CLR's hip_mempool_impl.cpp",
        ),
        Bug(
            Wrong("reserved memory"),
            title="hipMallocAsync grows the pool instead of reusing a larger freed block",
            trigger=TRIGGER,
            since="7.0",
            cause=f"{CAUSE} The rule came back with the fix of POOL-002, and a block returns to VmHeap, "
            "which could split it, only at a sync, or once more is free than in use.",
            where="Heap::FindMemory in CLR's hip_mempool_impl.cpp",
            checked_to="10.0",
        ),
    ],
    workaround="Round sizes up to a few classes, or synchronize the stream and trim the pool now and then.",
)

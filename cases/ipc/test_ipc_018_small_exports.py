"""Freeing small exported buffers gives their block back.

The runtime cuts buffers under 2 MiB from a shared block. A program allocates a few, exports one and frees
them all, again and again. Each round must give its block back, or the GPU runs out of memory.
"""

from hip_regress import Bug, KiB, Leak, MiB, Vram, When, Worker
from hip_regress import case_notes, control, reproducer, rounds, under_test, variants

BLOCK = 2 * MiB


@reproducer("IPC-018")
@variants(kind=["exported", control("never exported")])
def test_free_releases_the_block(worker: Worker, vram: Vram, kind: str) -> None:
    size = vram.size(64 * MiB)
    with under_test(), vram.returns(size):
        for _ in rounds(size // BLOCK):
            buffers = [worker.hipMalloc(512 * KiB) for _ in range(3)]
            if kind == "exported":
                worker.hipIpcGetMemHandle(buffers[0])
            for buffer in buffers:
                worker.hipFree(buffer)


case_notes(
    test_free_releases_the_block,
    reports=["https://github.com/ROCm/rocm-systems/pull/6407"],
    known=[
        Bug(
            Leak("vram"),
            title="hipFree leaks the 2 MiB block of a small buffer that was exported",
            trigger=When(
                "hipFree", after=["hipIpcGetMemHandle", "hsa_amd_ipc_memory_create"], size_below=2 * MiB
            ),
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/6407",
            cause="An export marks its whole block as discarded. ROCr's SimpleHeap::free then returns before "
            "it marks a piece as free, so the pieces never merge, and the block is never released.",
            where="SimpleHeap::free in ROCr's simple_heap.h",
            ipc_mode="legacy",
        )
    ],
    workaround="Make each buffer that you export 2 MiB or more. From 6.3, you can also set "
    "HSA_ENABLE_IPC_MODE_LEGACY=0.",
)

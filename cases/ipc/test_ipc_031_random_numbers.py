"""Exporting a buffer leaves the program's random numbers alone.

A program seeds C's rand, so that its runs can be repeated or its ranks draw the same numbers. After it has
exported a buffer, rand gives other numbers in every run. Generators with a state of their own, such as
PyTorch's and NumPy's, are not affected.

We found this by reading ROCr's source, and know of no report. AMD's change was made for another reason.
"""

import ctypes

from hip_regress import Bug, Gpu, MiB, Pointer, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants


def draw_around(gpu: Gpu, call: str, buffer: Pointer) -> None:
    libc = ctypes.CDLL(None)
    libc.srand(1)
    seeded = [libc.rand() for _ in range(3)]
    libc.srand(1)
    getattr(gpu, call)(buffer)
    expect("random numbers", [libc.rand() for _ in seeded], equals=seeded)


@reproducer("IPC-031")
@variants(call=["hipIpcGetMemHandle", control("hipMemGetAddressRange")])
def test_export_keeps_the_seed(worker: Worker, call: str) -> None:
    buffer = worker.hipMalloc(2 * MiB)
    with under_test():
        worker.call(draw_around, call, buffer)


case_notes(
    test_export_keeps_the_seed,
    known=[
        Bug(
            Wrong("random numbers"),
            title="hipIpcGetMemHandle reseeds the program's rand()",
            trigger=When(
                ["hipIpcGetMemHandle", "hsa_amd_ipc_memory_create"],
                unseen="in a program that has seeded rand",
            ),
            since="7.2",
            fixed_in="7.13",
            ipc_mode="dmabuf",
            introduced_by="https://github.com/ROCm/rocm-systems/pull/795",
            fix="https://github.com/ROCm/rocm-systems/pull/3806",
            cause="Runtime::IPCCreate in ROCr's runtime.cpp draws each handle's tag with rand, after it has "
            "called srand with the time. The fix gives it a generator of its own.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
        )
    ],
    workaround="Seed rand again after each export, or use a generator with a state of its own.",
)

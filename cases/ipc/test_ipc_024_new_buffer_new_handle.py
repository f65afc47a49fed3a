"""A new buffer at a freed buffer's address has a handle of its own.

The manual of hipIpcGetMemHandle promises this. An importer that keeps a table of the handles that it has seen
relies on it to tell a new buffer from an old one. CUDA 13.3 does no better for a buffer this small, but it is
HIP's own promise that makes this a bug.

We found this by reading ROCm's source, and know of no report.
"""

from hip_regress import Bug, KiB, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants

SIZE = 4 * KiB


@reproducer("IPC-024", no_cuda_reference="on an H200, CUDA gave the new buffer the same handle too")
@variants(first_buffer=["freed", control("kept")])
def test_handle_is_not_reused(producer: Worker, first_buffer: str) -> None:
    producer.hipMalloc(SIZE)  # keeps the block that small buffers are carved from
    first = producer.hipMalloc(SIZE)
    old_handle = producer.hipIpcGetMemHandle(first)
    if first_buffer == "freed":
        producer.hipFree(first)
    second = producer.hipMalloc(SIZE)
    with under_test():
        expect("the new handle", producer.hipIpcGetMemHandle(second), differs_from=old_handle)


TRIGGER = When("hipIpcGetMemHandle", size_below=2 * MiB, earlier=When("hipFree", after="hipIpcGetMemHandle"))

case_notes(
    test_handle_is_not_reused,
    known=[
        Bug(
            Wrong("the new handle"),
            title="hipIpcGetMemHandle gives a new buffer the same handle as a freed one at that address",
            trigger=TRIGGER,
            since="6.3",
            fixed_in="7.2",
            fix="https://github.com/ROCm/rocm-systems/commit/c23c320b4d",
            cause="ROCr's Runtime::IPCCreate makes the handle from the address and the process ID.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
        ),
        Bug(
            Wrong("the new handle"),
            title="hipIpcGetMemHandle gives a new buffer the same handle as a freed one at that address",
            trigger=TRIGGER,
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/d3a0cbab60",
            cause="Runtime::IPCCreate, in runtime.cpp, sets handles apart by a random tag on the 2 MiB block "
            "that a small buffer is carved from. Runtime::FreeMemory no longer clears that tag.",
            where="Runtime::IPCCreate and Runtime::FreeMemory in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
            checked_to="10.0",
        ),
    ],
    workaround="Send a serial number of your own with each handle.",
)

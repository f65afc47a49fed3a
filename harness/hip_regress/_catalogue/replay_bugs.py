"""The bugs that several workloads' replays meet in the same way."""

from hip_regress._calls.symptoms import Leak
from hip_regress._catalogue.bug import Bug

# For `unaffected_by`, in a workload that exports buffers.
RESEEDING = {"IPC-031": "It changes the numbers that C's rand gives the program, and not what is shared."}


def leaks_of_ipc() -> list[Bug]:
    """For a replay in which one process exports a buffer, another opens it, and both give it back."""
    return [
        Bug(
            Leak("vram"),
            fixed_in="6.2",
            due_to="IPC-001",
            cause="hipIpcCloseMemHandle detaches a null pointer, so the importer still holds the memory.",
        ),
        Bug(
            Leak("vram"),
            since="7.2",
            fixed_in="7.12",
            ipc_mode="dmabuf",
            due_to=["IPC-001", "IPC-011"],
            cause="The export and the open each take a reference in libdrm that ROCr never drops.",
        ),
        Bug(
            Leak("vram"),
            since="7.12",
            fixed_in="7.14",
            ipc_mode="dmabuf",
            due_to="IPC-001",
            cause="The open takes a reference in libdrm that ROCr never drops.",
        ),
    ]

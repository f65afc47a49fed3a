"""The model's rules, in one module for each family of calls."""

from hip_regress._hunt.moves import (
    buffers,
    contents,
    endings,
    graphs,
    ipc,
    mistakes,
    pools,
    streams,
    threads,
    vmm,
)

__all__ = [
    "buffers",
    "contents",
    "endings",
    "graphs",
    "ipc",
    "mistakes",
    "pools",
    "streams",
    "threads",
    "vmm",
]

"""The model's rules, in one module for each family of calls."""

from hip_regress._hunt.moves import (
    buffers,
    contents,
    endings,
    external,
    graphs,
    host,
    ipc,
    mistakes,
    pools,
    processes,
    replays,
    scarcity,
    streams,
    threads,
    vmm,
)

__all__ = [
    "buffers",
    "contents",
    "endings",
    "external",
    "graphs",
    "host",
    "ipc",
    "mistakes",
    "pools",
    "processes",
    "replays",
    "scarcity",
    "streams",
    "threads",
    "vmm",
]

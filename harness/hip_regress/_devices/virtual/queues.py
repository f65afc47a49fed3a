"""Tells from outside whether the queues of a virtual GPU's processes have anything that they can do."""

import ctypes
import os
import struct
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from hip_regress._devices.virtual import observer

_THREAD_NAME = b"virtual-gpu\n"
_TIME = struct.Struct("Q")


class VirtualQueues:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def threads(self, pid: int) -> set[int]:
        found = set()
        # Any thread can vanish while we look, and so can the process.
        with suppress(OSError):
            for task in Path(f"/proc/{pid}/task").iterdir():
                with suppress(OSError):
                    if (task / "comm").read_bytes() == _THREAD_NAME:
                        found.add(int(task.name))
        return found

    def have_rested(self, pids: Collection[int], since_ns: int) -> bool:
        if not set(observer.processes(self._folder)) <= set(pids):
            return False
        # Every pass is read before any work, so that work which follows another process's pass is seen too.
        places = {pid: _place_of_activity(pid) for pid in pids if self.threads(pid)}
        passes = [_read_time(pid, place) for pid, place in places.items()]
        work = [_read_time(pid, place + _TIME.size) for pid, place in places.items()]
        return all(ended > since_ns for ended in passes) and all(began < since_ns for began in work)

    def last_work_ns(self, pid: int) -> int:
        return _read_time(pid, _place_of_activity(pid) + _TIME.size)


def _place_of_activity(pid: int) -> int:
    """That of `Activity`, in queue/scheduler.h. Raises ValueError if the process has another library."""
    inode, offset = _own_activity()
    return min(start for start, _, file in _mappings(pid) if file == inode) + offset


@cache
def _own_activity() -> tuple[bytes, int]:
    """The library's file, and the offset in it."""
    address = ctypes.addressof(ctypes.c_char.in_dll(observer.load(), "vgpu_activity"))
    code = ctypes.cast(observer.load().vgpu_processes, ctypes.c_void_p).value or 0
    mappings = _mappings(os.getpid())
    inode = next(file for start, end, file in mappings if start <= code < end)
    return inode, address - min(start for start, _, file in mappings if file == inode)


def _mappings(pid: int) -> list[tuple[int, int, bytes]]:
    """The start, the end, and the file's device and inode."""
    lines = (
        line.replace(b"-", b" ", 1).split() for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines()
    )
    return [(int(words[0], 16), int(words[1], 16), b" ".join(words[4:6])) for words in lines]


def _read_time(pid: int, address: int) -> int:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return int(_TIME.unpack(os.pread(memory.fileno(), _TIME.size, address))[0])

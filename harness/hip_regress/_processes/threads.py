"""What the kernel says of a process's threads."""

import contextlib
import os
from typing import NamedTuple

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class ThreadState(NamedTuple):
    name: str
    state: str  # as in ps: R running, S asleep, D in the kernel, T stopped
    cpu_seconds: float
    starved_seconds: float  # ready to run, but given no core
    disk_faults: int


def read_threads(pid: int) -> dict[int, ThreadState]:
    found = {}
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError, ValueError, IndexError):
                found[int(thread)] = _read_thread(f"/proc/{pid}/task/{thread}")
    return found


def _read_thread(folder: str) -> ThreadState:
    with open(f"{folder}/stat", errors="replace") as file:
        name, _, rest = file.read().partition("(")[2].rpartition(")")
    fields = rest.split()
    starved = 0.0
    with contextlib.suppress(OSError), open(f"{folder}/schedstat") as file:
        starved = int(file.read().split()[1]) / 1e9
    cpu = (int(fields[11]) + int(fields[12])) / _TICKS_PER_SECOND
    return ThreadState(name, fields[0], cpu, starved, int(fields[9]))

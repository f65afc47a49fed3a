"""What the kernel says of a process's threads, and from that, whether the process is hung or only slow."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable
from time import monotonic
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


# A longer gap between two looks means that we were not running either: a suspended machine, say.
_LONGEST_LOOK = 0.5


class StallClock:
    def __init__(self) -> None:
        self._looked_at = monotonic()
        self._progress: object = None
        self._restart()

    def _restart(self) -> None:
        self.suspended = False  # some process was stopped, at the last look
        self._threads: dict[int, ThreadState] = {}
        self._wall = 0.0
        self._cpu: defaultdict[int, float] = defaultdict(float)
        self._starved: defaultdict[int, float] = defaultdict(float)

    @property
    def seconds(self) -> float:
        """Since the last progress, less the time for which any one thread waited for a core."""
        return self._wall - max(self._starved.values(), default=0.0)

    @property
    def busy(self) -> bool:
        """Whether they have been computing or spinning, rather than asleep."""
        return sum(self._cpu.values()) > self.seconds / 2

    def spins(self, thread: int) -> bool:
        return self._cpu[thread] > self.seconds * 0.9

    def allowed(self, deadline: float) -> float:
        """One call may compute for long (it compiles kernels on first use), so a busy process gets longer."""
        return 2 * deadline if self.busy else deadline

    def look(self, progress: object, pids: Iterable[int]) -> None:
        now = monotonic()
        elapsed, self._looked_at = min(now - self._looked_at, _LONGEST_LOOK), now
        if progress != self._progress:
            self._progress = progress
            self._restart()
            return
        before, self._threads = self._threads, {i: t for pid in pids for i, t in read_threads(pid).items()}
        pairs = {i: (before.get(i, new), new) for i, new in self._threads.items()}
        suspended = any(thread.state in "Tt" for thread in self._threads.values())
        if suspended != self.suspended:
            self._restart()
            self.suspended = suspended
        # Time spent paging libraries in from a disk does not count either.
        elif not any(new.disk_faults > old.disk_faults for old, new in pairs.values()):
            self._wall += elapsed
            for i, (old, new) in pairs.items():
                self._starved[i] += new.starved_seconds - old.starved_seconds
                self._cpu[i] += new.cpu_seconds - old.cpu_seconds

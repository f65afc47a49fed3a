"""Proves that a case's processes will never go on, so that its deadline need not be waited out.

Two looks find every thread in the same sleep, from which only another of them could wake it. Between the
looks the device finds each queue empty or blocked. Whatever cannot be read, or is not known, proves nothing.
"""

import os
import platform
import re
import signal
import struct
import threading
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from time import monotonic, monotonic_ns

from hip_regress._devices.base import Queues
from hip_regress._processes.child import OUR_PROCESSES
from hip_regress._progress import TICKER_THREAD
from hip_regress._wire import gates

OBSERVER_THREAD = "vram-sampler"  # ours, which only reads

_FUTEX, _RECVMSG = ("202", "47") if platform.machine() == "x86_64" else (None, None)
_WAIT, _WAIT_UNTIL, _PRIVATE, _REALTIME = 0, 9, 128, 256
_NEVER = 24 * 3600  # seconds; ROCr's waits without end are waits of 49 days
_TIMESPEC = struct.Struct("qq")
# The kernel may send these by itself at any time, and /proc does not show whether it will.
_UNFORESEEN = sum(1 << number - 1 for number in (signal.SIGALRM, signal.SIGCHLD, signal.SIGIO, signal.SIGURG))

# For each thread of each process: the system call that it sleeps in, and how often it has left a core.
_Sleepers = dict[tuple[int, int], tuple[str, ...]]


class _MayGoOnError(Exception):
    pass


class DeadlockProof:
    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._sleepers: _Sleepers = {}
        self._since_ns = 0

    def look(self, pids: Iterable[int], idle_workers: Collection[int]) -> bool:
        """Whether this look completes the proof. An idle worker waits for a request, which will not come."""
        try:
            # In this order, so that the threads are seen asleep both before and after the queues' rest.
            asleep = {pid for pid, _ in self._sleepers}
            rested = bool(asleep) and self._queues.have_rested(asleep, self._since_ns)
            sleepers = dict(
                sleeper for pid in pids for sleeper in self._sleepers_of(pid, pid in idle_workers)
            )
            _require(not _harness_may_act())
        except (OSError, ValueError, struct.error, _MayGoOnError):
            rested, sleepers = False, {}
        if rested and sleepers == self._sleepers:
            return True
        self._sleepers, self._since_ns = sleepers, monotonic_ns()
        return False

    def _sleepers_of(self, pid: int, is_idle: bool) -> Iterator[tuple[tuple[int, int], tuple[str, ...]]]:
        process = Path(f"/proc/{pid}")
        _require(not (process / "timers").read_bytes())
        with open(process / "mem", "rb", buffering=0) as memory:
            for id in {int(name) for name in os.listdir(process / "task")} - self._queues.threads(pid):
                call = (process / f"task/{id}/syscall").read_text()
                status = (process / f"task/{id}/status").read_text(errors="replace")
                fields = dict(re.findall(r"^(\w+):\s*(\w+)", status, re.MULTILINE))
                _require(fields.get("State") == "S" and not int(fields["SigCgt"], 16) & _UNFORESEEN)
                number, *arguments = call.split()
                if not (number == _RECVMSG and is_idle and id == pid):
                    _require(number == _FUTEX)
                    _require_endless(
                        process, memory.fileno(), *(int(argument, 16) for argument in arguments[:4])
                    )
                yield (pid, id), (call, *re.findall(r"voluntary_ctxt_switches:.*", status))


def _require_endless(
    process: Path, memory: int, address: int, operation: int, value: int, limit: int
) -> None:
    """Raises unless only another thread of the case can end this wait on a futex."""
    _require(operation & ~(_PRIVATE | _REALTIME) in (_WAIT, _WAIT_UNTIL))
    if limit:
        _require(operation & ~_PRIVATE == _WAIT_UNTIL)
        _require(_TIMESPEC.unpack(os.pread(memory, _TIMESPEC.size, limit))[0] > monotonic() + _NEVER)
    # A thread in a frozen cgroup looks asleep even after it was woken.
    _require(struct.unpack("I", os.pread(memory, 4, address))[0] == value & 0xFFFFFFFF)
    _require(operation & _PRIVATE or _is_out_of_reach(process, address))


def _is_out_of_reach(process: Path, address: int) -> bool:
    """Of other processes than the case's and this one."""
    for line in (process / "maps").read_text(errors="replace").splitlines():
        span, access, *_ = line.split()
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return access.endswith("p") or gates.is_gate(line)
    return False


def _harness_may_act() -> bool:
    """The case may have a further thread, or a process that it started by itself."""
    others = set(threading.enumerate()) - {threading.current_thread()}
    if any(thread.name not in (OBSERVER_THREAD, TICKER_THREAD) for thread in others):
        return True
    lists = (task / "children" for task in Path("/proc/self/task").iterdir())
    return not all(int(pid) in OUR_PROCESSES for path in lists for pid in path.read_text().split())


def _require(condition: object) -> None:
    if not condition:
        raise _MayGoOnError

"""Starts a worker's process, which imports what it needs and does not use the GPU until it is told to.

Python takes as long to start as a GPU, so a standby is started while the case before its own still runs.
It is used only if it has exactly what a process started now would have, so no case can tell.
"""

import contextlib
import os
import resource
import socket
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from hip_regress._processes.child import Child
from hip_regress._wire.call_log import CallLog
from hip_regress._wire.channel import Channel

WORKER_ENVIRONMENT = {"PYTHONUNBUFFERED": "1"}
_START = Path(__file__).resolve().parent.parent / "_worker" / "start.py"


class Launch(NamedTuple):
    child: Child
    channel: Channel


def launch_worker(name: str, environment: Mapping[str, str], cuda: bool, loads_early: bool = False) -> Launch:
    ours, theirs = socket.socketpair()
    with contextlib.ExitStack() as undo:
        undo.enter_context(ours)
        with theirs, open(CallLog.new_descriptor(), "rb") as log_file:
            fds = theirs.fileno(), log_file.fileno()
            backend = "cuda" if cuda else "hip"
            numbers = os.getpid(), *fds, int(loads_early)
            command = [sys.executable, str(_START), name, backend, *map(str, numbers)]
            log = undo.enter_context(contextlib.closing(CallLog(log_file.fileno())))
            child = Child(name, command, environment, fds, log)
        undo.pop_all()
    return Launch(child, Channel(ours))


_LIMITS = [number for name, number in vars(resource).items() if name.startswith("RLIMIT_")]


class Standby:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch  # of the case that they wait for
        self._waiting: dict[str, Launch] = {}
        self._inherited: object = None

    @property
    def pids(self) -> list[int]:
        return [launch.child.pid for launch in self._waiting.values()]

    def start(
        self, names: Iterable[str], environment: Mapping[str, str], cuda: bool, loads_early: bool
    ) -> None:
        """With `loads_early` they load the runtime's libraries too, though they make no call."""
        environment = {**environment, **WORKER_ENVIRONMENT}
        self._inherited = _inheritance(environment)
        for name in names:
            self._waiting[name] = launch_worker(name, environment, cuda, loads_early)

    def take(self, name: str, environment: Mapping[str, str]) -> Launch | None:
        """The caller owns what it gets."""
        if name not in self._waiting or self._waiting[name].child.status is not None:
            return None
        return self._waiting.pop(name) if _inheritance(environment) == self._inherited else None

    def dismiss(self) -> None:
        while self._waiting:
            _, (child, channel) = self._waiting.popitem()
            child.kill_group()
            child.close(patience=10)
            channel.close()


def _inheritance(environment: Mapping[str, str]) -> object:
    """What a new process would take from this one, and a fixture may have changed."""
    folder = os.stat(".")
    with open("/proc/self/status", "rb") as status:  # os.umask cannot read it without setting it
        mask = [line for line in status if line.startswith(b"Umask:")]
    limits = [resource.getrlimit(number) for number in _LIMITS]
    return dict(environment), folder.st_dev, folder.st_ino, mask, limits, os.sched_getaffinity(0)

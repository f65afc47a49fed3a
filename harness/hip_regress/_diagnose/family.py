"""A user's command and all its descendants. They keep our terminal, and get the signals that we get."""

import contextlib
import ctypes
import os
import signal
import subprocess
from collections.abc import Collection, Iterator, Mapping
from time import monotonic, sleep

import psutil

from hip_regress._processes.threads import read_threads
from hip_regress._runtimes.command import Command
from hip_regress._wire import leftovers

_PR_SET_CHILD_SUBREAPER = 36
_FORKED_WITHOUT_EXEC, _EXITING, _SIGNALLED = 0x40, 0x4, 0x400  # among the flags in /proc/PID/stat
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)


class Family:
    def __init__(self, process: "subprocess.Popen[bytes]", strangers: set[int]) -> None:
        self.pid = process.pid
        self._process, self._strangers = process, strangers

    @property
    def status(self) -> int | None:
        """The command's own. It is negative for a signal."""
        return self._process.poll()

    def living(self) -> list[int]:
        """Orphans come to us, so this finds those too that have left the session."""
        found = []
        for child in psutil.Process().children():
            if child.pid not in (self.pid, *self._strangers):
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(child.pid, os.WNOHANG)
            if child.pid not in self._strangers:
                with contextlib.suppress(psutil.Error):
                    found += [child.pid, *(each.pid for each in child.children(recursive=True))]
        return [pid for pid in found if is_alive(pid)]

    def pass_on(self, number: int) -> None:
        """A key's signal has gone to the whole foreground job already."""
        if not (number in _FROM_KEYS and _is_in_foreground()):
            self._process.send_signal(number)

    def kill(self, scratch: str, patience: float) -> list[int]:
        """Returns those that could not be killed."""
        give_up = monotonic() + patience
        while (pids := self.living()) and monotonic() < give_up:
            for pid in pids:
                leftovers.note_dropped_files(pid, scratch)
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            sleep(0.01)
        self._process.poll()
        self.living()  # reaps the last orphans
        return pids


@contextlib.contextmanager
def start(command: Command, variables: Mapping[str, str], signals: list[int]) -> Iterator[Family]:
    """Meanwhile, each signal that we get is added to `signals` in place of its usual effect."""
    strangers = {each.pid for each in psutil.Process().children()}
    with contextlib.ExitStack() as cleanup:
        _adopt_orphans(True)
        cleanup.callback(_adopt_orphans, False)
        for number in (*_ENDING, *_PASSED_ON):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                earlier = signal.signal(number, lambda number, _: signals.append(number))
                cleanup.callback(signal.signal, number, earlier)
        yield Family(command.start(variables, close_fds=False), strangers)


def asks_to_end(number: int) -> bool:
    return number in _ENDING


def is_alive(pid: int) -> bool:
    """A process whose first thread has ended looks like a zombie while the others run."""
    try:
        fields = _stat(pid)
        return fields[0] not in b"ZX" or int(fields[17]) > 1
    except (OSError, IndexError):
        return False


def is_dying(pid: int) -> bool:
    """None of its threads will run its code again. Taking its memory down may still take seconds."""
    for thread in read_threads(pid):
        with contextlib.suppress(OSError, IndexError):
            fields = _stat(f"{pid}/task/{thread}")
            is_killed = int(fields[28]) >> (signal.SIGKILL - 1) & 1
            if not is_killed and not int(fields[6]) & (_EXITING | _SIGNALLED):
                return False
    return True


def is_fork_of(pid: int, parents: Collection[int]) -> bool:
    """Whether it is a child of one of those, and has not become another program."""
    try:
        fields = _stat(pid)
        return int(fields[1]) in parents and bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)
    except (OSError, IndexError):
        return False


def _adopt_orphans(wanted: bool) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (wanted, 0, 0, 0)))


def _is_in_foreground() -> bool:
    return int(_stat(os.getpid())[5]) == os.getpgrp()


def _stat(pid: int | str) -> list[bytes]:
    """The fields after its name."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()

"""A user's command and all its descendants. They keep our terminal, and get the signals that we get."""

import contextlib
import ctypes
import math
import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from time import monotonic, sleep

from hip_regress._processes import dropped_files
from hip_regress._processes.threads import read_threads
from hip_regress._runtimes.command import Command
from hip_regress._wire.leftovers import OWNER_VARIABLE, is_alive, marking, stat_of

_PR_SET_CHILD_SUBREAPER = 36
_FORKED_WITHOUT_EXEC, _EXITING, _SIGNALLED = 0x40, 0x4, 0x400  # among the flags in /proc/PID/stat
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)
_GRACE = 2.0  # seconds for processes to end, when the user will wait no longer
_UNREMARKED = 0.3  # seconds by which a helper may outlive the command
_MOST_NAMED = 4


class Family:
    def __init__(self, patience: float, tell: Callable[[str], None]) -> None:
        """`patience` is the seconds that it gets to end once it was asked to. `tell` shows a line at once."""
        self.signals: list[int] = []  # that we have got, and not yet passed on
        self.ended_by: int | None = None  # the signal with which the user has ended it
        self.notes: list[str] = []
        self._patience, self._tell = patience, tell
        self._strangers = set(_own_children())
        self._give_up = math.inf
        self.last_request, self._requested_at = 0, -math.inf
        self._command_ended_at: float | None = None

    def _start(self, command: Command, variables: Mapping[str, str], scratch: Path) -> None:
        environment = {**command.environment, **variables, OWNER_VARIABLE: str(scratch)}
        command = replace(command, environment=dropped_files.watched(environment))
        with marking(str(scratch)):
            self._process = command.start({}, close_fds=False)
        self.pid = self._process.pid

    @property
    def status(self) -> int | None:
        """The command's own. It is negative for a signal."""
        return self._process.poll()

    def living(self) -> list[int]:
        """Orphans come to us, so this finds those too that have left the session."""
        earlier = None
        # A child may fork just before it ends, so none is left only once the list has stopped changing.
        while (children := set(_own_children()) - self._strangers) != earlier:
            self._process.poll()
            for orphan in children - {self.pid}:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(orphan, os.WNOHANG)
            if found := [pid for child in children for pid in _with_descendants(child) if is_alive(pid)]:
                return sorted(found)
            earlier = children
        return []

    def goes_on(self) -> bool:
        """Whether there is still something to wait for. The command's descendants may outlive it."""
        if (status := self.status) is None:
            return monotonic() < self._give_up
        if self._command_ended_at is None:
            self._command_ended_at = monotonic()
            if self.last_request and self.last_request in (-status, status - 128):
                self.ended_by = self.last_request
            if self.ended_by:
                self._give_up = min(self._give_up, monotonic() + self._patience)
                self._ask_the_rest(self.ended_by)
        if not (rest := self.living()):
            return False
        if not self.notes and monotonic() > self._command_ended_at + _UNREMARKED:
            names = describe(rest)
            self._tell(f"hip-regress: the command has ended; waiting for {names}. Ctrl-C ends what is left.")
            self.notes.append(f"hip-regress waited for what the command left running: {names}.")
        return monotonic() < self._give_up

    def pass_signals_on(self, stuck_for: float = 0, before_ending: Callable[[], None] = lambda: None) -> None:
        """A single Ctrl-C is left to a command that gets on, since it may mean something else there."""
        while self.signals:
            number, has_ended = self.signals.pop(0), self.status is not None
            if number in _ENDING:
                is_urgent = has_ended or stuck_for >= _GRACE or monotonic() < self._requested_at + _GRACE
                self.last_request, self._requested_at = number, monotonic()
                if is_urgent or number != signal.SIGINT:
                    if not self.ended_by:
                        self.ended_by = number
                        before_ending()
                    wait = _GRACE if is_urgent and number == signal.SIGINT else self._patience
                    self._give_up = min(self._give_up, monotonic() + wait)
            if not has_ended and not _has_got(self.pid, number):
                self._process.send_signal(number)
            elif has_ended and number in _ENDING:
                self._ask_the_rest(number)

    def wait(self) -> int:
        """Waits for them all. Gives the command's status, or the signal by which the user cut that short."""
        while self.goes_on() or self.signals:
            self.pass_signals_on()
            if self.status is None:
                self.living()  # This reaps orphans.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(0.1)
            else:
                sleep(0.02)
        has_own_status = self.status is not None and not (self.ended_by and self.notes)
        return (self.status or 0) if has_own_status else -(self.ended_by or 0)

    def _ask_the_rest(self, number: int) -> None:
        """A shell starts its background jobs with Ctrl-C ignored."""
        for pid in self.living():
            with contextlib.suppress(OSError):
                if _ignores(pid, number):
                    os.kill(pid, signal.SIGTERM)
                elif not _has_got(pid, number):
                    os.kill(pid, number)

    def _kill(self) -> None:
        give_up = monotonic() + self._patience
        while (pids := self.living()) and monotonic() < give_up:
            for pid in pids:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            sleep(0.01)
        if pids:
            self.notes.append(f"Process {pids[0]} cannot be killed; the GPU may be wedged.")


@contextlib.contextmanager
def start(
    command: Command,
    variables: Mapping[str, str],
    scratch: Path,
    patience: float,
    tell: Callable[[str], None],
) -> Iterator[Family]:
    """Meanwhile, each signal that we get is kept for `pass_signals_on`. No process outlives the block."""
    family = Family(patience, tell)
    with contextlib.ExitStack() as cleanup:
        _adopt_orphans(True)
        cleanup.callback(_adopt_orphans, False)
        for number in (*_ENDING, *_PASSED_ON):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                earlier = signal.signal(number, lambda number, _: family.signals.append(number))
                cleanup.callback(signal.signal, number, earlier)
        family._start(command, variables, scratch)
        cleanup.callback(family._kill)
        yield family


def name_of(pid: int) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
    return "process"


def describe(pids: list[int]) -> str:
    names = ", ".join(f"{name_of(pid)} (process {pid})" for pid in pids[:_MOST_NAMED])
    return names + (f" and {len(pids) - _MOST_NAMED} more" if len(pids) > _MOST_NAMED else "")


def is_dying(pid: int) -> bool:
    """None of its threads will run its code again. Taking its memory down may still take seconds."""
    for thread in read_threads(pid):
        with contextlib.suppress(OSError, IndexError):
            fields = stat_of(f"{pid}/task/{thread}")
            is_killed = int(fields[28]) >> (signal.SIGKILL - 1) & 1
            if not is_killed and not int(fields[6]) & (_EXITING | _SIGNALLED):
                return False
    return True


def forked_from(pid: int) -> int | None:
    """Its parent, unless it has become another program."""
    try:
        fields = stat_of(pid)
        return int(fields[1]) if int(fields[6]) & _FORKED_WITHOUT_EXEC else None
    except (OSError, IndexError):
        return None


def _own_children() -> list[int]:
    """The main thread's, which gets the orphans too. Our other threads start probes."""
    return [*map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_bytes().split())]


def _with_descendants(pid: int) -> list[int]:
    found = [pid]
    for parent in found:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):
                with contextlib.suppress(OSError), open(f"/proc/{parent}/task/{thread}/children") as children:
                    found += map(int, children.read().split())
    return found


def _adopt_orphans(wanted: bool) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (wanted, 0, 0, 0)))


def _has_got(pid: int, number: int) -> bool:
    """A key's signal goes to the whole foreground job."""
    with contextlib.suppress(OSError):
        return number in _FROM_KEYS and int(stat_of(os.getpid())[5]) == os.getpgrp() == os.getpgid(pid)
    return False


def _ignores(pid: int, number: int) -> bool:
    ignored = re.search(rb"^SigIgn:\s*(\w+)", Path(f"/proc/{pid}/status").read_bytes(), re.MULTILINE)
    return bool(ignored and int(ignored[1], 16) >> (number - 1) & 1)

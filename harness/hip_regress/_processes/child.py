"""One supervised process: its output, its exit status and its end."""

import contextlib
import os
import re
import signal
import subprocess
import weakref
from collections.abc import Mapping, Sequence
from typing import IO, Any, Protocol

from hip_regress._calls.ledger import noted
from hip_regress._calls.symptoms import Crash, Failure, Hang
from hip_regress._errors import HarnessError
from hip_regress._processes import dropped_files
from hip_regress._units import KiB, format_bytes
from hip_regress._wire import leftovers
from hip_regress._wire.call_log import CallLog

_HEAD, _TAIL = 16 * KiB, 240 * KiB
# By PID. Any other child of this process is a case's own doing.
OUR_PROCESSES: "weakref.WeakValueDictionary[int, subprocess.Popen[bytes]]" = weakref.WeakValueDictionary()


class Output:
    def __init__(self) -> None:
        self.total = 0
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        self.total += len(data)
        self._kept += data
        del self._kept[_HEAD : max(_HEAD, len(self._kept) - _TAIL)]

    def __str__(self) -> str:
        cut = self.total - len(self._kept)
        notice = f"\n[{format_bytes(cut)} of output cut]\n".encode() if cut else b""
        return (self._kept[:_HEAD] + notice + self._kept[_HEAD:]).decode(errors="replace")


# No runtime raises these against itself: they come from the OOM killer, a scheduler or a person.
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Process(Protocol):
    pid: int
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None
    returncode: Any

    def poll(self) -> int | None: ...
    def wait(self, timeout: float) -> object: ...
    def send_signal(self, sig: int) -> None: ...


def start_process(
    command: Sequence[str | os.PathLike[str]], environment: Mapping[str, str], pass_fds: Sequence[int] = ()
) -> Process:
    with leftovers.marking(environment.get(leftovers.OWNER_VARIABLE)):
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=dropped_files.watched(environment),
            pass_fds=pass_fds,
            start_new_session=True,
        )
    OUR_PROCESSES[process.pid] = process
    return process


class Child:
    def __init__(self, name: str, process: Process, log: CallLog | None = None) -> None:
        self.name = name
        self.log = log
        self.output = Output()
        self.step: str | None = None  # what it was asked to do, for when it is in no GPU call
        self.may_end = False
        self.given: list[str] = []  # by the case: arguments, values of variables, and lines of input
        self._process = process
        assert self._process.stdin is not None and self._process.stdout is not None
        self.pid = self._process.pid
        self.input_fd, self.output_fd = self._process.stdin.fileno(), self._process.stdout.fileno()
        os.set_blocking(self.input_fd, False)
        os.set_blocking(self.output_fd, False)

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def read_output(self) -> None:
        """Takes what is in the pipe. Raises EOFError at its end."""
        with contextlib.suppress(BlockingIOError):
            if not (data := os.read(self.output_fd, 1 << 16)):
                raise EOFError
            self.output.add(data)

    def progress(self) -> object:
        """Changes as long as it gets somewhere. A worker that only floods its output does not."""
        return self.log.progress() if self.log else self.output.total

    def calls_in_flight(self) -> dict[int, str]:
        """The function that each thread is in, by its pthread ID."""
        last = [(thread.pthread_id, thread.last()) for thread in self.log.threads()] if self.log else []
        return {thread: call.function for thread, call in last if call and call.code is None}

    def hang(self) -> Failure:
        last = [thread.last() for thread in self.log.threads()] if self.log else []
        waiting = {call.function for call in last if call and call.is_waiting}
        call, *others = sorted(waiting) or [self.step or ""]
        return Failure(Hang(call or None, other_calls=tuple(others), process=self.name))

    def death(self, forked_status: int | None = None) -> Exception:
        """What its unasked-for end means, or that of the child which it forked."""
        status = self.status if forked_status is None else forked_status
        assert status is not None
        with contextlib.suppress(EOFError):
            self.read_output()
        if -status in _FROM_OUTSIDE:
            hint = "; the machine may be out of memory (see dmesg)" if -status == signal.SIGKILL else ""
            return noted(
                HarnessError(f"{self.name} was killed from outside by {describe_status(status)}{hint}")
            )
        in_flight = self.calls_in_flight()
        # faulthandler names the thread that took the signal.
        named = re.findall(r"Current thread 0x([0-9a-f]+)", str(self.output))
        culprit = in_flight.get(int(named[-1], 16)) if named else None
        calls = [culprit] if culprit else sorted(set(in_flight.values()))
        call, *others = calls or [self.step or ""]
        return Failure(
            Crash(call or None, describe_status(status), other_calls=tuple(others), process=self.name)
        )

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def kill_group(self) -> None:
        self.may_end = True
        if self._process.returncode is None:  # once it is reaped, its number may be someone else's
            for kill in (os.kill, os.killpg):  # A worker that was just forked has no group yet.
                with contextlib.suppress(ProcessLookupError):
                    kill(self.pid, signal.SIGKILL)

    def close(self, patience: float) -> bool:
        """Reaps it. False if it is still there after `patience` seconds."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        for pipe in (self._process.stdin, self._process.stdout):
            assert pipe is not None
            pipe.close()
        if self.log:
            self.log.close()
        return self.status is not None


def describe_status(status: int) -> str:
    return f"exit {status}" if status >= 0 else signal_name(-status)


def signal_name(number: int) -> str:
    with contextlib.suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"

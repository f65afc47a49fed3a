"""Starts a worker's process, by having a template fork it.

Python takes longer to start than a GPU, so a template does that once. It serves only workers that would
inherit exactly what it has, so no case can tell. The workers of one case have different names, and so
different templates: like any two programs, they have different addresses.
"""

import contextlib
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from time import monotonic, sleep
from typing import IO, NamedTuple

from hip_regress._errors import HarnessError
from hip_regress._processes.child import Child, describe_status, start_process
from hip_regress._wire import forking, leftovers, namespaces
from hip_regress._wire.call_log import CallLog
from hip_regress._wire.channel import Channel

_START = Path(__file__).resolve().parent.parent / "_worker" / "start.py"
_OF_A_CASE = (
    leftovers.OWNER_VARIABLE,
    "TMPDIR",
    "HIP_REGRESS_VIRTUAL_GPU",
    "PYTEST_CURRENT_TEST",
    namespaces.VARIABLE,
)
_LIMITS = [number for name, number in vars(resource).items() if name.startswith("RLIMIT_")]
_MOST_KEPT = 10


class Launch(NamedTuple):
    child: Child
    channel: Channel
    learn: Callable[[Sequence[str]], None]  # is to be told the runtime's libraries that the worker loaded


class Templates:
    """With `loads_early` they load the runtime's libraries too, though they make no call."""

    def __init__(self, workspace: Path, cuda: bool, loads_early: bool) -> None:
        self._workspace = workspace
        self._cuda, self._loads_early = cuda, loads_early
        self._kept: dict[Hashable, _Template] = {}  # the last to be used comes last

    def launch(self, name: str, environment: Mapping[str, str], patience: float) -> Launch:
        environment = {**environment, "PYTHONUNBUFFERED": "1"}
        key = name, _inheritance(environment)
        template = self._kept.pop(key, None)
        if template and template.child.status is not None:
            template.close()
            template = None
        own = {**environment, leftovers.OWNER_VARIABLE: str(self._workspace)}
        self._kept[key] = template = template or _Template(name, own, self._cuda, self._loads_early)
        for idle in [key for key, old in list(self._kept.items())[:-_MOST_KEPT] if not old.workers]:
            self._kept.pop(idle).close()
        return template.launch({variable: environment.get(variable) for variable in _OF_A_CASE}, patience)

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()


class _Template:
    def __init__(self, name: str, environment: Mapping[str, str], cuda: bool, loads_early: bool) -> None:
        self.workers: set[int] = set()  # that it has yet to reap
        self._libraries: Sequence[str] = ()
        self._loads_early = loads_early
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.client = forking.Client(ours)
        with theirs:
            numbers = os.getpid(), theirs.fileno(), int(loads_early)
            command = [sys.executable, str(_START), name, "cuda" if cuda else "hip", *map(str, numbers)]
            self.child = Child(name, start_process(command, environment, [theirs.fileno()]))

    def launch(self, variables: forking.Variables, patience: float) -> Launch:
        with contextlib.ExitStack() as given, contextlib.ExitStack() as undo:
            ours, theirs = socket.socketpair()
            undo.enter_context(ours)
            given.enter_context(theirs)
            their_input, our_input = _pipe(given, undo)
            our_output, their_output = _pipe(undo, given)
            log_file = given.enter_context(open(CallLog.new_descriptor(), "rb"))
            log = undo.enter_context(contextlib.closing(CallLog(log_file.fileno())))
            files = their_input, their_output, theirs, log_file
            pid = self._fork(variables, [file.fileno() for file in files], patience)
            child = Child(self.child.name, _Forked(self, pid, our_input, our_output, patience), log)
            undo.pop_all()
        child.output.add(str(self.child.output).encode())  # A new process would have printed that too.
        return Launch(child, Channel(ours), self._learn)

    def close(self) -> None:
        self.client.close()
        self.child.kill_group()
        self.child.close(patience=10)

    def _learn(self, libraries: Sequence[str]) -> None:
        """HIP loads its compiler only as it starts, which takes a fifth of a short case."""
        self._libraries = libraries if self._loads_early else ()

    def _fork(self, variables: forking.Variables, descriptors: list[int], patience: float) -> int:
        try:
            pid = self.client.fork(variables, self._libraries, descriptors, patience)
        except (EOFError, TimeoutError) as error:
            self.child.kill_group()
            raise HarnessError(self._why_not(error, patience)) from error
        self._take_output()
        self.workers.add(pid)
        return pid

    def _why_not(self, error: Exception, patience: float) -> str:
        self._take_output()
        self.child.close(patience)
        status = self.child.status
        is_stuck = status is None or isinstance(error, TimeoutError)
        cause = f"no answer in {patience:g} s" if is_stuck else describe_status(status or 0)
        details = "".join(f"; {line}" for line in str(self.child.output).splitlines()[:2] if line)
        return f"{self.child.name} cannot start ({cause}){details}; try `hip-regress doctor`"

    def _take_output(self) -> None:
        with contextlib.suppress(EOFError):
            self.child.read_output()


class _Forked:
    """A template's child, with what `Child` uses of `subprocess.Popen`."""

    def __init__(
        self, template: _Template, pid: int, stdin: IO[bytes], stdout: IO[bytes], patience: float
    ) -> None:
        self.pid = pid
        self.stdin: IO[bytes] | None = stdin
        self.stdout: IO[bytes] | None = stdout
        self.returncode: int | None = None
        self._template, self._patience = template, patience

    def poll(self) -> int | None:
        if self.returncode is None and not leftovers.is_alive(self.pid):
            try:
                self.returncode = self._template.client.reap(self.pid, self._patience)
            except (EOFError, OSError):  # A worker dies with its template.
                self.returncode = -signal.SIGKILL
            if self.returncode is not None:
                self._template.workers.discard(self.pid)
        return self.returncode

    def wait(self, timeout: float) -> object:
        give_up = monotonic() + timeout
        while self.poll() is None and monotonic() < give_up:
            sleep(0.001)
        return self.returncode

    def send_signal(self, sig: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, sig)


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    """Its ends, which those stacks close."""
    read, write = os.pipe()
    return reader.enter_context(open(read, "rb", 0)), writer.enter_context(open(write, "wb", 0))


def _inheritance(environment: Mapping[str, str]) -> Hashable:
    """What a new process would take from this one, and a fixture may have changed."""
    folder = os.stat(".")
    with open("/proc/self/status", "rb") as status:  # os.umask cannot read it without setting it
        mask = tuple(line for line in status if line.startswith(b"Umask:"))
    limits = tuple(resource.getrlimit(number) for number in _LIMITS)
    variables = frozenset(item for item in environment.items() if item[0] not in _OF_A_CASE)
    return variables, folder.st_dev, folder.st_ino, mask, limits, frozenset(os.sched_getaffinity(0))

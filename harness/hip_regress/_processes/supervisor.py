"""Owns a case's processes. Every wait on one goes through here, and has a deadline."""

import contextlib
import os
import select
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from time import monotonic, monotonic_ns
from typing import NamedTuple

from hip_regress._calls.call import Call
from hip_regress._calls.ledger import noted
from hip_regress._devices.base import Queues
from hip_regress._errors import HarnessError
from hip_regress._processes.child import Child, start_process
from hip_regress._processes.deadlock import DeadlockProof
from hip_regress._processes.launch import Launch, Templates
from hip_regress._processes.threads import StallClock
from hip_regress._wire import leftovers, libc, namespaces

_LOOK_SECONDS = 0.1
MOST_NOTES = 1000


class Note(NamedTuple):
    """A step that is not a GPU call, for the timeline."""

    time_ns: int
    process: str
    text: str
    calls: Sequence[Call] = ()  # what it does to the state, such as closing a descriptor


class Alarm(NamedTuple):
    """Rings when a process has stood still for `seconds`, or else just before that would be a hang."""

    seconds: float
    ring: Callable[[], None]


class Supervisor:
    def __init__(
        self,
        templates: Templates,
        scratch: Path,
        environment: Mapping[str, str],
        deadline: float,
        queues: Queues | None = None,
    ) -> None:
        self.scratch = scratch
        self.deadline = deadline
        self.patience = 1.0
        self.children: list[Child] = []
        self.notes: list[Note] = []
        self.environment = environment
        self._templates = templates
        self._queues = queues
        self._poll = select.poll()
        self._polling = threading.Lock()  # a case may drive its workers from several threads
        self._readers: dict[int, Callable[[], object]] = {}
        self._cleanup = contextlib.ExitStack()

    def note(self, process: str, text: str, *calls: Call) -> None:
        if len(self.notes) < MOST_NOTES:
            self.notes.append(Note(monotonic_ns(), process, text, calls))
        elif len(self.notes) == MOST_NOTES:
            self.notes.append(Note(monotonic_ns(), "", "later steps that are not GPU calls were cut"))

    def start_program(
        self, name: str, command: Sequence[str | os.PathLike[str]], environment: Mapping[str, str]
    ) -> Child:
        self._refuse_taken(name)
        child = Child(name, start_process(command, {**self.environment, **environment}))
        child.given += [*map(os.fsdecode, command[1:]), *environment.values()]
        self._adopt(child)
        return child

    def start_worker(self, name: str, environment: Mapping[str, str], patience: float) -> Launch:
        self._refuse_taken(name)
        own_values = list(environment.values())
        environment = {**self.environment, **environment}
        launch = self._templates.launch(name, environment, patience)
        self.on_close(launch.channel.close)
        launch.child.given += own_values
        calls = _gpus_seen(name, environment.get("HIP_VISIBLE_DEVICES", ""))
        if kinds := environment.get(namespaces.VARIABLE):
            calls.append(Call("unshare", name, 0, {"kinds": kinds}))
        self._adopt(launch.child, *calls)
        return launch

    def _refuse_taken(self, name: str) -> None:
        if any(child.name == name for child in self.children):
            raise HarnessError(f"this case already has a process called {name!r}; give each its own name")

    def _adopt(self, child: Child, *calls: Call) -> None:
        self.children.append(child)
        self.note(child.name, f"starts as process {child.pid}", *calls)
        self.watch(child.output_fd, child.read_output)
        # Without a pidfd (before Linux 5.3) an exit is seen at the next look instead.
        with contextlib.suppress(OSError):
            pidfd = libc.pidfd_open(child.pid)
            self.on_close(lambda: os.close(pidfd))
            self.watch(pidfd, _end_of_file)

    def watch(self, fd: int, read: Callable[[], object]) -> None:
        """Calls `read` whenever `fd` is readable during a wait, until it raises EOFError."""
        self._readers[fd] = read
        self._poll.register(fd, select.POLLIN)

    def on_close(self, action: Callable[[], object]) -> None:
        self._cleanup.callback(action)

    def wait(
        self,
        child: Child,
        done: Callable[[], object],
        deadline: float | None = None,
        racing: bool = False,
        next_alarm: Callable[[Child], Alarm | None] = lambda _: None,
    ) -> None:
        """Returns when `done()`. Raises if `child` stalls, for the deadline or for good, or any dies."""
        clock = None
        proof = self._queues and DeadlockProof(self._queues)
        # An alarm's time is multiplied when the case runs again, so it must ring on time.
        interval = _LOOK_SECONDS / 10 if self.patience < 1 or next_alarm(child) else _LOOK_SECONDS
        next_look = monotonic() + interval
        while not done():
            something_ended = self.pump(interval)
            if done():
                return
            if something_ended or monotonic() >= next_look:
                next_look = monotonic() + interval
                self.check_alive()
                clock = clock or StallClock()
                clock.look(child.progress(), self.living_pids())
                limit = self._limit(child, clock, self.deadline if deadline is None else deadline, racing)
                alarm = None if clock.suspended else next_alarm(child)
                if alarm and clock.seconds >= min(alarm.seconds, limit):
                    alarm.ring()
                    clock = None
                elif clock.seconds >= limit:
                    raise _stalled(child, clock)
                elif proof and not alarm and self._is_deadlocked(proof, clock) and not done():
                    self.note(child.name, "is deadlocked: no thread or queue of the case can go on")
                    raise child.hang()

    def pump(self, seconds: float) -> bool:
        """Reads what arrives within `seconds`. True if a pipe, channel or process ended."""
        if not self._polling.acquire(timeout=min(seconds, 0.005)):
            return False  # another thread reads for us
        try:
            return self._read_ready(seconds)
        finally:
            self._polling.release()

    def _read_ready(self, seconds: float) -> bool:
        something_ended = False
        for fd, _ in self._poll.poll(seconds * 1000):
            try:
                self._readers[fd]()
            except EOFError:
                self._poll.unregister(fd)
                something_ended = True
        return something_ended

    def check_alive(self) -> None:
        for child in self.children:
            if not child.may_end and child.status is not None:
                child.may_end = True
                raise child.death()

    def living_pids(self) -> list[int]:
        return [child.pid for child in self.children if child.status is None]

    def strays(self) -> list[int]:
        """Processes that ours started."""
        own = self.living_pids()
        return [pid for pid in leftovers.owned_processes(str(self.scratch)) if pid not in own]

    def kill_all(self) -> list[int]:
        """Returns the processes that could not be killed."""
        for child in self.children:
            child.kill_group()
        # The driver may take long to tear down a process that holds much memory.
        patience = max(10.0, self.deadline)
        stuck = [child.pid for child in self.children if not child.close(patience)]
        self._cleanup.close()
        self.children = []
        return stuck or leftovers.kill_owned(str(self.scratch), patience)

    def _is_deadlocked(self, proof: DeadlockProof, clock: StallClock) -> bool:
        if clock.seconds <= 0 or clock.busy:  # not worth a look
            return False
        return self.is_at_rest(proof)

    def is_at_rest(self, proof: DeadlockProof) -> bool:
        """Whether this look completes the proof that nothing will happen until we act."""
        idle = [child.pid for child in self.children if child.log and child.step is None]
        return proof.look(self._every_pid(), idle)

    def _every_pid(self) -> Iterator[int]:
        yield from self.living_pids()
        yield from self.strays()  # slow to find, and most looks end before them

    def _limit(self, child: Child, clock: StallClock, deadline: float, racing: bool) -> float:
        if not child.log:
            return deadline
        allowed = self.deadline if racing else clock.allowed(self.deadline)
        if child.step == "start-up":
            return max(deadline, allowed)
        # ROCr sleeps between its retries, so a caller that spins is in none.
        awaits_retries = self.patience == 1 and not clock.spins(child.pid)
        return max(deadline, allowed) if awaits_retries else allowed * self.patience


def _gpus_seen(process: str, visible: str) -> list[Call]:
    gpus = (int(gpu) if gpu.isdecimal() else gpu for gpu in visible.split(",") if gpu)
    return [Call("see", process, 0, {"device": device, "gpu": gpu}) for device, gpu in enumerate(gpus)]


def _stalled(child: Child, clock: StallClock) -> Exception:
    if clock.suspended:
        cause = "a process was suspended (SIGSTOP, or a debugger)"
        return noted(HarnessError(f"{child.name} made no progress while {cause}"))
    return child.hang()


def _end_of_file() -> None:
    raise EOFError

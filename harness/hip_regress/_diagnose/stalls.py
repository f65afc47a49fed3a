"""Tells a program that hangs in a HIP call from one that is quiet, idle or slow."""

import re
from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from pathlib import Path
from time import monotonic, monotonic_ns

from hip_regress._calls.constants import Code
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import function_named
from hip_regress._devices.base import Queues
from hip_regress._diagnose.activity import cards_work, queues_work
from hip_regress._diagnose.frames import is_in_rocm, is_runtimes_own, runs_callback, waits_for_gpu
from hip_regress._follow.following import Caller
from hip_regress._processes.backtraces import ProcessView, look_into
from hip_regress._processes.threads import StallClock, read_threads

# After one of these, a call may be waiting for another thread or process of the program.
_WAIT_FOR_PEERS = ("hipIpcOpenEventHandle", "hsa_signal_wait_scacquire")
_GIVEN_UP = 1.5  # seconds of standing still, after which a process that is ended has hung
_POLLING = 2.0  # seconds between two polls, at most
_IOCTL, _FUTEX = "16", "202"
_ENDLESS_CALLS = ("34", "61", "130", "247")  # pause, wait4, sigsuspend, waitid
_FEW_FAULTS = 256
MOST_LOOKED_INTO = 8  # processes; each takes a reader of its own


class Excuse(Enum):
    GPU = "the GPU is at work"
    CALLBACK = "a host function of the program's may be running"
    PROGRAM = "it may be waiting for the program's own code"
    UNKNOWN = "the GPU does not tell whether it is at work"
    STOPPED = "a process is suspended"


class Stalls:
    def __init__(self, queues: Queues | None, cards: Collection[Path], deadline: float) -> None:
        """`cards` are the GPUs' folders in sysfs."""
        self.deadline = deadline
        self.waiting: list[Caller] = []  # the longest first
        self.excuse: Excuse | None = None
        self.views: dict[int, ProcessView] = {}  # taken since the last sign of life
        self._looks, self._next_early_look = 0, 0.0
        self._has_looked_late = self._is_confirmed = False
        self._queues, self._cards = queues, cards
        self._clock = StallClock()
        self._since: dict[tuple[int, int], float] = {}  # by thread, and its number of answers
        self._polled: dict[int, tuple[int, float]] = {}
        self._signs_of_life = 0
        self._still_since_ns = 0
        self._stall: object = None
        self._faults, self._counts = 0, (0, 0)
        self._last_fault = (0, 0.0)  # the count, and when it was first seen
        self._unchanged_seconds = 0.0  # from then to the last look, by the wall clock

    @property
    def seconds(self) -> float:
        """For which nothing has brought the longest call nearer to its end, beyond ROCr's own retries."""
        return self._clock.seconds - self._patience if self.waiting and not self._clock.suspended else 0

    @property
    def _patience(self) -> float:
        return function_named(self.waiting[0].call.function).patience

    @property
    def since_a_sign_of_life(self) -> float:
        return (monotonic_ns() - self._still_since_ns) / 1e9

    @property
    def is_hung(self) -> bool:
        return self._is_confirmed and not self.excuse

    @property
    def is_overdue(self) -> bool:
        return self.seconds >= self._clock.allowed(self.deadline)

    @property
    def stands_still(self) -> bool:
        """If a program gives up now and ends the process, that was a hang."""
        if not self.waiting or self.excuse not in (None, Excuse.PROGRAM):
            return False
        if self._exits_slowly(self.waiting[0]):
            return False
        return self._unchanged_seconds >= _GIVEN_UP + self._patience

    def waited(self, caller: Caller) -> float:
        return monotonic() - self._since.get((caller.thread, caller.answers), monotonic())

    def look(self, threads: Sequence[Caller], pids: Collection[int], called: Collection[str]) -> None:
        """`called` are the functions that the program has called so far."""
        now = monotonic()
        waiting = {(thread.thread, thread.answers): thread for thread in threads if self._waits(thread, now)}
        self._since = {key: self._since.get(key, now) for key in waiting}
        self.waiting = sorted(waiting.values(), key=lambda caller: self._since[caller.thread, caller.answers])
        longest = self.waiting[0] if self.waiting else None
        stall = longest and (longest.thread, longest.answers)
        is_new, self._stall = stall != self._stall, stall
        if longest is None or is_new:
            self.excuse = None
            self._restart()
            self._clock.look((stall, self._signs_of_life), ())
            return
        gpu_works = self._gpu_works(pids)
        # On a loaded machine the virtual GPU may take a while to show that it rests.
        is_sure = not self._queues or self.since_a_sign_of_life > 1
        if self._advances(longest, threads) or (gpu_works and is_sure):
            self._restart()
        self._clock.look((stall, self._signs_of_life), pids)
        self.excuse = Excuse.GPU if gpu_works else Excuse.STOPPED if self._clock.suspended else None
        if self.excuse:
            return
        if _any_does(called, Verb.CALLS_BACK) and self._may_run_a_callback(longest):
            self.excuse = Excuse.CALLBACK
        elif self._may_wait_for_program(pids, called):
            self.excuse = Excuse.PROGRAM
        elif gpu_works is None and any(waits_for_gpu(self._frames(caller)) for caller in self.waiting):
            self.excuse = Excuse.UNKNOWN
        # Last, since taking the stacks takes time, in which the program may go on or end.
        self._is_confirmed = self._has_looked_late
        if self.is_overdue and not self._has_looked_late:
            self._has_looked_late = True
            self._take_stacks()
        elif self._unchanged_seconds >= _GIVEN_UP and not self.views and now >= self._next_early_look:
            self._take_stacks()  # in case that a watchdog ends the program before we do
            self._looks += 1
            self._next_early_look = monotonic() + self._looks**2

    def _may_run_a_callback(self, caller: Caller) -> bool:
        """Without stacks, any thread may do so that is not asleep in the way of the runtime's own."""
        if self._frames(caller):
            return _runs_a_callback(self.views)
        others = read_threads(caller.pid).keys() - {caller.thread for caller in self.waiting}
        others -= self._queues.threads(caller.pid) if self._queues else set()
        calls = (_read(f"/proc/{caller.pid}/task/{other}/syscall").partition(" ")[0] for other in others)
        return any(call not in (_FUTEX, _IOCTL, *_ENDLESS_CALLS) for call in calls)

    def _take_stacks(self) -> None:
        pids = list(dict.fromkeys(caller.pid for caller in self.waiting))[:MOST_LOOKED_INTO]
        self.views |= {pid: view for pid, view in look_into(pids).items() if view.threads}

    @property
    def stuck(self) -> list[Caller]:
        """The waiting threads, without those whose calls have only just begun."""
        least = min(_GIVEN_UP, self.waited(self.waiting[0]) / 2) if self.waiting else 0
        return [
            caller
            for caller in self.waiting
            if self.waited(caller) >= least and not self._exits_slowly(caller)
        ]

    def _exits_slowly(self, caller: Caller) -> bool:
        """Handlers that the program registered before its first call run after ours."""
        return caller.call.function == "exit" and not is_in_rocm(self._frames(caller))

    def _restart(self) -> None:
        self._signs_of_life += 1
        self._still_since_ns = monotonic_ns()
        self._has_looked_late = self._is_confirmed = False
        self._faults = _counts_of(self.waiting[0].pid, self.waiting[0].thread)[0] if self.waiting else 0
        self.views, self._last_fault, self._unchanged_seconds = {}, (self._faults, monotonic()), 0.0

    def _frames(self, caller: Caller) -> list[str]:
        view = self.views[caller.pid].threads.get(caller.thread) if caller.pid in self.views else None
        return view.frames if view else []

    def _may_wait_for_program(self, pids: Collection[int], called: Collection[str]) -> bool:
        if self._exits_slowly(self.waiting[0]):
            return True
        stacks = {id: thread.frames for view in self.views.values() for id, thread in view.threads.items()}
        in_callback = {id for id, frames in stacks.items() if runs_callback(frames)}
        may_call_back = _any_does(called, Verb.CALLS_BACK) and (in_callback or not any(stacks.values()))
        may_await_peers = _any_does(called, Verb.AWAITS_OTHERS) or any(
            name in called for name in _WAIT_FOR_PEERS
        )
        if not (may_call_back or may_await_peers):
            return False
        passed_over = {caller.thread for caller in self.waiting} - in_callback
        return self._any_may_go_on(pids, passed_over | {id for id in stacks if is_runtimes_own(stacks[id])})

    def _waits(self, caller: Caller, now: float) -> bool:
        if caller.call.code != Code.hipErrorNotReady:
            return caller.call.code is None
        sequence, when = self._polled.get(caller.thread, (None, now))
        self._polled[caller.thread] = caller.sequence, when if sequence == caller.sequence else now
        return now - self._polled[caller.thread][1] < _POLLING

    def _advances(self, caller: Caller, threads: Sequence[Caller]) -> bool:
        """It touches new memory, as a compiler does, or it keeps losing a lock to threads that get on."""
        faults, wakings = _counts_of(caller.pid, caller.thread)
        if faults != self._last_fault[0]:
            self._last_fault = faults, monotonic()
        self._unchanged_seconds = monotonic() - self._last_fault[1]
        answers = sum(
            thread.answers for thread in threads if thread.pid == caller.pid and not _only_asks(thread)
        )
        before, self._counts = self._counts, (wakings, answers)
        return faults > self._faults + _FEW_FAULTS or (wakings != before[0] and answers != before[1])

    def _gpu_works(self, pids: Collection[int]) -> bool | None:
        if self._queues:
            return queues_work(self._queues, pids, self._still_since_ns)
        return cards_work(self._cards)

    def _any_may_go_on(self, pids: Collection[int], passed_over: set[int]) -> bool:
        for pid in pids:
            passed_over |= self._queues.threads(pid) if self._queues else set()
            for thread in read_threads(pid).keys() - passed_over:
                if not _sleeps_until_woken(pid, thread):
                    return True
        return False


def _runs_a_callback(views: Mapping[int, ProcessView]) -> bool:
    """One that computes or sleeps for a time, rather than one that waits for another thread."""
    threads = (
        (pid, id)
        for pid in views
        for id, thread in views[pid].threads.items()
        if runs_callback(thread.frames)
    )
    return any(not _sleeps_until_woken(pid, id) for pid, id in threads)


def _sleeps_until_woken(pid: int, thread: int) -> bool:
    number, *arguments = _read(f"/proc/{pid}/task/{thread}/syscall").split() or [""]
    return number in _ENDLESS_CALLS or (number == _FUTEX and arguments[3] == "0x0")


def _counts_of(pid: int, thread: int) -> tuple[int, int]:
    """Its page faults, and how often it has left a core."""
    task = f"/proc/{pid}/task/{thread}"
    faults = _read(f"{task}/stat").rpartition(")")[2].split()[7:8]
    switches = re.findall(r"voluntary_ctxt_switches:\s*(\d+)", _read(f"{task}/status"))
    return sum(map(int, faults)), sum(map(int, switches))


def _only_asks(caller: Caller) -> bool:
    verbs = function_named(caller.call.function).verbs
    return not verbs or Verb.TELLS in verbs


def _any_does(functions: Collection[str], verb: Verb) -> bool:
    return any(verb in function_named(name).verbs for name in functions)


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""

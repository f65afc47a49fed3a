"""Tells a program that hangs in a HIP call from one that is quiet, idle or slow."""

import re
from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from pathlib import Path
from time import monotonic, monotonic_ns

from hip_regress._calls.constants import Code
from hip_regress._devices.base import Lease
from hip_regress._diagnose.activity import cards_work, queues_of, queues_work
from hip_regress._diagnose.board import PATIENCE
from hip_regress._diagnose.decoding import Call
from hip_regress._diagnose.frames import is_in_rocm, is_runtimes_own, runs_callback, waits_for_gpu
from hip_regress._processes.backtraces import ProcessView, look_into
from hip_regress._processes.threads import StallClock, read_threads

# After one of these, a stream may be waiting for the program's own code.
_CALLS_BACK = re.compile("hip(LaunchHostFunc|StreamAddCallback|GraphAddHostNode|GraphAddNode)")
_WAITS_FOR_HOST = re.compile(
    "hip(StreamWaitValue|StreamBatchMemOp|IpcOpenEventHandle|WaitExternalSemaphores)|hsa_signal_wait"
)
_GIVEN_UP = 1.5  # seconds of standing still, after which a process that is ended has hung
_POLLING = 2.0  # seconds between two polls, at most
_BUSY_ALLOWANCE = 2  # one call may compute for long
_IOCTL, _FUTEX = "16", "202"
_ENDLESS_CALLS = ("34", "61", "130", "247")  # pause, wait4, sigsuspend, waitid
FEW_FAULTS = 256
MOST_LOOKED_INTO = 8  # processes; each takes a reader of its own


class Excuse(Enum):
    GPU = "the GPU is at work"
    CALLBACK = "a host function of the program's may be running"
    PROGRAM = "it may be waiting for the program's own code"
    UNKNOWN = "the GPU does not tell whether it is at work"
    STOPPED = "a process is suspended"


class Stalls:
    def __init__(self, lease: Lease, deadline: float) -> None:
        self.deadline = deadline
        self.waiting: list[Call] = []  # the longest first
        self.excuse: Excuse | None = None
        self.views: dict[int, ProcessView] = {}  # taken since the last sign of life
        self._looks, self._next_early_look = 0, 0.0
        self._has_looked_late = self._is_confirmed = False
        self._queues = queues_of(lease)
        self._cards = [Path("/sys/bus/pci/devices", card) for card in lease.cards]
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
        patience = PATIENCE.get(self.waiting[0].function, 0) if self.waiting else 0
        return self._clock.seconds - patience if self.waiting and not self._clock.suspended else 0

    @property
    def is_hung(self) -> bool:
        return self._is_confirmed and not self.excuse

    @property
    def is_overdue(self) -> bool:
        return self.seconds >= self.deadline * (_BUSY_ALLOWANCE if self._clock.busy else 1)

    @property
    def stands_still(self) -> bool:
        """If a program gives up now and ends the process, that was a hang."""
        if not self.waiting or self.excuse not in (None, Excuse.PROGRAM):
            return False
        if self._exits_slowly(self.waiting[0]):
            return False
        return self._unchanged_seconds >= _GIVEN_UP + PATIENCE.get(self.waiting[0].function, 0)

    def waited(self, call: Call) -> float:
        return monotonic() - self._since.get((call.thread, call.answers), monotonic())

    def look(self, threads: Sequence[Call], pids: Collection[int], called: Collection[str]) -> None:
        """`called` are the functions that the program has called so far."""
        now = monotonic()
        waiting = {(each.thread, each.answers): each for each in threads if self._waits(each, now)}
        self._since = {key: self._since.get(key, now) for key in waiting}
        self.waiting = sorted(waiting.values(), key=lambda each: self._since[each.thread, each.answers])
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
        is_sure = not self._queues or monotonic_ns() - self._still_since_ns > 1e9
        if self._advances(longest, threads) or (gpu_works and is_sure):
            self._restart()
        self._clock.look((stall, self._signs_of_life), pids)
        self.excuse = Excuse.GPU if gpu_works else Excuse.STOPPED if self._clock.suspended else None
        if self.excuse:
            return
        if any(map(_CALLS_BACK.match, called)) and self._may_run_a_callback(longest):
            self.excuse = Excuse.CALLBACK
        elif self._may_wait_for_program(pids, called):
            self.excuse = Excuse.PROGRAM
        elif gpu_works is None and any(waits_for_gpu(self._frames(each)) for each in self.waiting):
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

    def _may_run_a_callback(self, call: Call) -> bool:
        """Without stacks, any thread may do so that is not asleep in the way of the runtime's own."""
        if self._frames(call):
            return runs_a_callback(self.views)
        others = read_threads(call.pid).keys() - {each.thread for each in self.waiting}
        others -= self._queues.threads(call.pid) if self._queues else set()
        calls = (_read(f"/proc/{call.pid}/task/{each}/syscall").partition(" ")[0] for each in others)
        return any(each not in (_FUTEX, _IOCTL, *_ENDLESS_CALLS) for each in calls)

    def _take_stacks(self) -> None:
        pids = list(dict.fromkeys(each.pid for each in self.waiting))[:MOST_LOOKED_INTO]
        self.views |= {pid: view for pid, view in look_into(pids).items() if view.threads}

    @property
    def stuck(self) -> list[Call]:
        """Without the calls that have only just begun."""
        least = min(_GIVEN_UP, self.waited(self.waiting[0]) / 2) if self.waiting else 0
        return [each for each in self.waiting if self.waited(each) >= least and not self._exits_slowly(each)]

    def _exits_slowly(self, call: Call) -> bool:
        """Handlers that the program registered before its first call run after ours."""
        return call.function == "exit" and not is_in_rocm(self._frames(call))

    def _restart(self) -> None:
        self._signs_of_life += 1
        self._still_since_ns = monotonic_ns()
        self._has_looked_late = self._is_confirmed = False
        self._faults = counts_of(self.waiting[0].pid, self.waiting[0].thread)[0] if self.waiting else 0
        self.views, self._last_fault, self._unchanged_seconds = {}, (self._faults, monotonic()), 0.0

    def _frames(self, call: Call) -> list[str]:
        view = self.views[call.pid].threads.get(call.thread) if call.pid in self.views else None
        return view.frames if view else []

    def _may_wait_for_program(self, pids: Collection[int], called: Collection[str]) -> bool:
        if self._exits_slowly(self.waiting[0]):
            return True
        stacks = {id: each.frames for view in self.views.values() for id, each in view.threads.items()}
        in_callback = {id for id, frames in stacks.items() if runs_callback(frames)}
        may_call_back = any(map(_CALLS_BACK.match, called)) and (in_callback or not any(stacks.values()))
        if not may_call_back and not any(map(_WAITS_FOR_HOST.match, called)):
            return False
        passed_over = {each.thread for each in self.waiting} - in_callback
        return self._any_may_go_on(pids, passed_over | {id for id in stacks if is_runtimes_own(stacks[id])})

    def _waits(self, call: Call, now: float) -> bool:
        if call.code != Code.hipErrorNotReady:
            return call.code is None
        sequence, when = self._polled.get(call.thread, (None, now))
        self._polled[call.thread] = call.sequence, when if sequence == call.sequence else now
        return now - self._polled[call.thread][1] < _POLLING

    def _advances(self, call: Call, threads: Sequence[Call]) -> bool:
        """It touches new memory, as a compiler does, or it keeps losing a lock to threads that get on."""
        faults, wakings = counts_of(call.pid, call.thread)
        if faults != self._last_fault[0]:
            self._last_fault = faults, monotonic()
        self._unchanged_seconds = monotonic() - self._last_fault[1]
        answers = sum(each.answers for each in threads if each.pid == call.pid and not _only_asks(each))
        before, self._counts = self._counts, (wakings, answers)
        return faults > self._faults + FEW_FAULTS or (wakings != before[0] and answers != before[1])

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


def runs_a_callback(views: Mapping[int, ProcessView]) -> bool:
    """One that computes or sleeps for a time, rather than one that waits for another thread."""
    threads = (
        (pid, id) for pid in views for id, each in views[pid].threads.items() if runs_callback(each.frames)
    )
    return any(not _sleeps_until_woken(pid, id) for pid, id in threads)


def _sleeps_until_woken(pid: int, thread: int) -> bool:
    number, *arguments = _read(f"/proc/{pid}/task/{thread}/syscall").split() or [""]
    return number in _ENDLESS_CALLS or (number == _FUTEX and arguments[3] == "0x0")


def counts_of(pid: int, thread: int) -> tuple[int, int]:
    """Its page faults, and how often it has left a core."""
    task = f"/proc/{pid}/task/{thread}"
    faults = _read(f"{task}/stat").rpartition(")")[2].split()[7:8]
    switches = re.findall(r"voluntary_ctxt_switches:\s*(\d+)", _read(f"{task}/status"))
    return sum(map(int, faults)), sum(map(int, switches))


def _only_asks(call: Call) -> bool:
    return "Get" in call.function or "Query" in call.function


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""

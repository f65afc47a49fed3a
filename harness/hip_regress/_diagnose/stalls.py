"""Tells a program that hangs in a HIP call from one that is quiet, idle or slow."""

from collections.abc import Collection, Sequence
from enum import Enum
from time import monotonic, monotonic_ns

from hip_regress._calls.constants import Code
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import function_named
from hip_regress._diagnose.activity import Activity
from hip_regress._diagnose.frames import compiles, is_in_rocm, is_runtimes_own, runs_callback, waits_for_gpu
from hip_regress._diagnose.sleepers import (
    FOR_A_CHILD,
    FOR_A_SIGNAL,
    FUTEX,
    IOCTL,
    Sleepers,
    read_task,
    switches_of,
    system_call,
)
from hip_regress._follow.following import Caller
from hip_regress._processes.backtraces import ProcessView, look_into, only_polls
from hip_regress._processes.threads import StallClock, read_threads

# After one of these, a call may be waiting for another thread or process of the program.
_WAIT_FOR_PEERS = ("hipIpcOpenEventHandle", "hsa_signal_wait_scacquire")
_GIVEN_UP = 1.5  # seconds of standing still, after which a process that is ended has hung
_TIME_TO_ANSWER = 0.5  # seconds, once its excuse has ended, as when a thread sets a flag and ends
_POLLING = 2.0  # seconds between two polls, at most
_FEW_FAULTS, _FEW_SLEEPS = 256, 16  # Taking a thread's stack makes it sleep too.
_FEW_LOOKS = 4
MOST_LOOKED_INTO = 8  # processes; each takes a reader of its own


class Excuse(Enum):
    GPU = "the GPU is at work"
    HOST = "it is at work on the host, as when it loads or compiles code"
    CALLBACK = "a host function of the program's may be running"
    PROGRAM = "it may be waiting for the program's own code"
    UNKNOWN = "the GPU does not tell whether it is at work"
    STOPPED = "a process is suspended"


class Stalls:
    def __init__(self, activity: Activity, deadline: float, may_step: bool = True) -> None:
        """`may_step` a host function through its loop, which is too bold for a process that is not ours."""
        self.deadline, self._may_step = deadline, may_step
        self.waiting: list[Caller] = []  # the longest first
        self.excuse: Excuse | None = None
        self._excused_looks = 0  # in a row
        self._answer_due = 0.0  # by the stall's clock
        self.views: dict[int, ProcessView] = {}  # taken since the last sign of life
        self._looks, self._next_early_look = 0, 0.0
        self._has_looked_late = self._is_confirmed = False
        self._activity, self._sleepers = activity, Sleepers(activity.queues)
        self._pollers: set[int] = set()  # host functions that go round a loop which they cannot leave alone
        self._next_stepping = deadline
        self._clock = StallClock()
        self._since: dict[tuple[int, int], float] = {}  # by thread, and its number of answers
        self._polled: dict[int, tuple[int, float]] = {}
        self._signs_of_life = 0
        self._still_since_ns = 0
        self._stall: object = None
        self._faults: dict[tuple[int, int], int] = {}  # of each call that waits, at the last sign of life
        self._counts, self._advanced_at = (0, 0), 0.0
        self._effort: tuple[int, float] | None = None  # its sleeps and processor time, at first
        self._never_sleeps = False
        self._last_fault = (0, 0.0)  # the count, and when it was first seen
        self._unchanged_seconds = 0.0  # from then to the last look, by the wall clock

    @property
    def seconds(self) -> float:
        """For which nothing has brought the longest call nearer to its end, beyond ROCr's own retries."""
        return self._clock.seconds - self._patience if self.waiting and not self._clock.suspended else 0

    @property
    def _patience(self) -> float:
        """ROCr sleeps between its retries, so a thread that never sleeps is not retrying."""
        return 0 if self._never_sleeps else function_named(self.waiting[0].call.function).patience

    @property
    def since_a_sign_of_life(self) -> float:
        return (monotonic_ns() - self._still_since_ns) / 1e9

    @property
    def is_hung(self) -> bool:
        return self._is_confirmed and not self.excuse and self._clock.seconds >= self._answer_due

    @property
    def is_excuse_lasting(self) -> bool:
        """Taking the stacks wakes every thread, which gives an excuse for a look or two."""
        return self._excused_looks > _FEW_LOOKS

    def note_disturbance(self) -> None:
        self._excused_looks = 0

    @property
    def is_overdue(self) -> bool:
        """A thread that computes gets twice as long, and so does one that polls, since it may give up."""
        if any(caller.call.code is not None for caller in self.waiting[:1]):
            return self.seconds >= 2 * self.deadline
        frames = self._frames(self.waiting[0]) if self.waiting else []
        only_waits = bool(frames) and (waits_for_gpu(frames) or self._is_asleep(self.waiting[0]))
        return self.seconds >= (self.deadline if only_waits else self._clock.allowed(self.deadline))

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

    def look(
        self, threads: Sequence[Caller], pids: Collection[int], called: Collection[str], held_streams: int = 0
    ) -> None:
        """`called` are the functions that the program has called so far. `held_streams` wait for a value."""
        now, self._excused_looks = monotonic(), self._excused_looks + 1 if self.excuse else 0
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
        gpu_works = self._activity.gpu_works(pids, self._still_since_ns, held_streams, called)
        # On a loaded machine the virtual GPU may take a while to show that it rests.
        is_sure = not self._activity.queues or self.since_a_sign_of_life > 1
        if self._advances(longest, threads) or (gpu_works and is_sure):
            self._restart()
        self._clock.look((stall, self._signs_of_life), pids)
        if self.excuse:
            self._answer_due = self._clock.seconds + _TIME_TO_ANSWER
        self._note_effort(longest)
        self.excuse = Excuse.STOPPED if self._clock.suspended else None
        if any(compiles(self._frames(caller)) for caller in self.waiting):
            self.excuse = self.excuse or Excuse.HOST
        elif gpu_works:  # Loading code gives the GPU a little work too.
            self.excuse = Excuse.HOST if now - self._advanced_at < _GIVEN_UP else Excuse.GPU
        if self.excuse not in (None, Excuse.HOST) or gpu_works:
            return
        self.excuse = self.excuse or self._excuse_in_program(pids, called)
        if gpu_works is None and any(waits_for_gpu(self._frames(caller)) for caller in self.waiting):
            self.excuse = self.excuse or Excuse.UNKNOWN
        # Last, since taking the stacks takes time, in which the program may go on or end.
        self._is_confirmed = self._has_looked_late
        if self.is_overdue and not self._has_looked_late:
            self._has_looked_late = True
            self._take_stacks(threads, called)
        elif self._unchanged_seconds >= _GIVEN_UP and not self.views and now >= self._next_early_look:
            self._take_stacks(threads, called)  # in case that a watchdog ends the program before we do
            self._looks += 1
            self._next_early_look = monotonic() + self._looks**2

    def _excuse_in_program(self, pids: Collection[int], called: Collection[str]) -> Excuse | None:
        """A stream may wait for a host function, or for what any thread of the program does."""
        if self._exits_slowly(self.waiting[0]):
            return Excuse.PROGRAM
        stacks = {id: thread.frames for view in self.views.values() for id, thread in view.threads.items()}
        callbacks = {id for id, frames in stacks.items() if runs_callback(frames)}
        calls_back = _any_does(called, Verb.CALLS_BACK) and (callbacks or not self._frames(self.waiting[0]))
        if not calls_back and not _may_await_peers(called):
            return None
        passed_over = {caller.thread for caller in self.stuck} - callbacks
        passed_over |= {id for id, frames in stacks.items() if is_runtimes_own(frames)}
        wakeful = self._sleepers.find_wakeful(pids) - passed_over
        if not wakeful <= callbacks:
            self._pollers = set()
        elif self._may_step and wakeful - self._pollers and self.seconds >= self._next_stepping:
            self._next_stepping = 2 * self.seconds
            self._pollers = set(filter(only_polls, wakeful))
        if calls_back and (wakeful & callbacks - self._pollers or self._may_run_an_unseen_callback()):
            return Excuse.CALLBACK
        return Excuse.PROGRAM if wakeful - self._pollers else None

    def _may_run_an_unseen_callback(self) -> bool:
        """Without stacks, any thread may do so that is not asleep in the way of the runtime's own."""
        if self._frames(caller := self.waiting[0]):
            return False
        others = read_threads(caller.pid).keys() - {caller.thread for caller in self.waiting}
        others -= self._activity.queues.threads(caller.pid) if self._activity.queues else set()
        at_rest = (FUTEX, IOCTL, *FOR_A_SIGNAL, *FOR_A_CHILD)
        return any(system_call(caller.pid, other)[0] not in at_rest for other in others)

    def _take_stacks(self, threads: Sequence[Caller], called: Collection[str]) -> None:
        """Only its stack tells a thread of the runtime's from one that may end the wait."""
        peers = threads if _any_does(called, Verb.CALLS_BACK) or _may_await_peers(called) else ()
        pids = list(dict.fromkeys(caller.pid for caller in (*self.waiting, *peers)))[:MOST_LOOKED_INTO]
        self.note_disturbance()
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
        self._faults, self._pollers, self._next_stepping = {}, set(), self.deadline
        self._effort, self._never_sleeps, self._answer_due = None, False, 0.0
        self.views, self._last_fault, self._unchanged_seconds = {}, (-1, monotonic()), 0.0

    def _note_effort(self, caller: Caller) -> None:
        if state := read_threads(caller.pid).get(caller.thread):
            sleeps = sum(switches_of(caller.pid, caller.thread)[:1])
            self._effort = slept, computed = self._effort or (sleeps, state.cpu_seconds)
            self._never_sleeps = sleeps < slept + _FEW_SLEEPS and state.cpu_seconds > computed + 1

    def _is_asleep(self, caller: Caller) -> bool:
        return self.views[caller.pid].threads[caller.thread].activity == "asleep"

    def _frames(self, caller: Caller) -> list[str]:
        view = self.views[caller.pid].threads.get(caller.thread) if caller.pid in self.views else None
        return view.frames if view else []

    def _waits(self, caller: Caller, now: float) -> bool:
        if caller.call.code != Code.hipErrorNotReady:
            return caller.call.code is None
        sequence, when = self._polled.get(caller.thread, (None, now))
        self._polled[caller.thread] = caller.sequence, when if sequence == caller.sequence else now
        return now - self._polled[caller.thread][1] < _POLLING

    def _advances(self, caller: Caller, threads: Sequence[Caller]) -> bool:
        """A call of its process touches new memory, as a compiler does, or it keeps losing a lock to threads
        that get on."""
        calls = [other for other in self.waiting if other.pid == caller.pid]
        faults = {(other.thread, other.answers): _faults_of(other) for other in calls}
        self._faults = {key: self._faults.get(key, count) for key, count in faults.items()}
        if faults[caller.thread, caller.answers] != self._last_fault[0]:
            self._last_fault = faults[caller.thread, caller.answers], monotonic()
        self._unchanged_seconds = monotonic() - self._last_fault[1]
        if touches_memory := any(faults[key] > self._faults[key] + _FEW_FAULTS for key in faults):
            self._advanced_at = monotonic()
        wakings = sum(switches_of(caller.pid, caller.thread))
        answers = sum(
            thread.answers for thread in threads if thread.pid == caller.pid and not _only_asks(thread)
        )
        before, self._counts = self._counts, (wakings, answers)
        return touches_memory or (wakings != before[0] and answers != before[1])


def _faults_of(caller: Caller) -> int:
    return sum(map(int, read_task(caller.pid, caller.thread, "stat").rpartition(")")[2].split()[7:8]))


def _may_await_peers(called: Collection[str]) -> bool:
    return _any_does(called, Verb.AWAITS_OTHERS) or any(name in called for name in _WAIT_FOR_PEERS)


def _only_asks(caller: Caller) -> bool:
    verbs = function_named(caller.call.function).verbs
    return not verbs or Verb.TELLS in verbs


def _any_does(functions: Collection[str], verb: Verb) -> bool:
    return any(verb in function_named(name).verbs for name in functions)

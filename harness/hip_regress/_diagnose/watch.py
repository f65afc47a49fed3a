"""Runs a user's program to its end or its hang, and notes what its calls and the GPU's memory do."""

import contextlib
import copy
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic, monotonic_ns

from hip_regress._calls.call import Call
from hip_regress._calls.functions import is_gpu_call
from hip_regress._calls.trigger import When
from hip_regress._devices.base import Device, Lease
from hip_regress._diagnose import unfollowed
from hip_regress._diagnose.activity import Activity, virtual_queues
from hip_regress._diagnose.flags import Flags
from hip_regress._diagnose.frames import is_exiting, is_in_rocm, without_ours
from hip_regress._diagnose.gauge import Gauge
from hip_regress._diagnose.holdings import Holdings
from hip_regress._diagnose.leftover_files import LeftoverFiles
from hip_regress._diagnose.recording import Recording
from hip_regress._diagnose.remnants import Remnants
from hip_regress._diagnose.setbacks import Setbacks
from hip_regress._diagnose.setup_facts import Sharing
from hip_regress._diagnose.stalls import MOST_LOOKED_INTO, Excuse, Stalls
from hip_regress._diagnose.standstill import Standstill
from hip_regress._diagnose.trace import Trace
from hip_regress._follow.board import Posting, Topic
from hip_regress._follow.following import Caller, Following
from hip_regress._matching.history import History
from hip_regress._processes import family
from hip_regress._processes.backtraces import ProcessView, look_into
from hip_regress._processes.child import signal_name
from hip_regress._processes.mappings import libraries_of
from hip_regress._runtimes.command import Command
from hip_regress._state.moment import Visibility
from hip_regress._variables import gpu_variables
from hip_regress._wire.leftovers import is_alive

_LOOK_SECONDS = 0.1
_UNREMARKED = 5.0  # seconds past the deadline, in which a wait may still turn out to be a hang


@dataclass
class Member:
    """A process that has called HIP."""

    pid: int
    name: str
    libraries: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)  # at its first call
    is_dying: bool = False
    has_ended: bool = False
    has_exited: bool = False  # rather than died
    status: int | None = None  # with which it has exited, if it told us
    was_dismissed: bool = False  # by a signal from another process of the program
    held: Counter[str] = field(default_factory=Counter)  # at its end


@dataclass
class Stop:
    """The threads of a program that hung or crashed, or that was interrupted."""

    callers: list[Caller]  # in the calls that had not returned, the longest first
    views: dict[int, ProcessView]
    waited: dict[int, float] = field(default_factory=dict)  # seconds, by thread
    pid: int = 0
    thread: int = 0  # that crashed
    signal: str | None = None
    address: int | None = None
    note: str = ""
    calls: tuple[Call, ...] = ()  # as they were taken, the one that crashed or has waited longest last

    @property
    def frames(self) -> list[str]:
        """Of the thread that crashed, or of those that hang."""
        threads = {id: thread for view in self.views.values() for id, thread in view.threads.items()}
        ids = [self.thread] if self.thread else [caller.thread for caller in self.callers]
        return [frame for id in ids if id in threads for frame in threads[id].frames]

    @property
    def is_own_abort(self) -> bool:
        """The program's code has called abort, as a failed assertion or a death test does."""
        is_in_a_call = any(caller.thread == self.thread for caller in self.callers)
        return (
            self.signal == "SIGABRT"
            and not is_in_a_call
            and bool(self.frames)
            and not is_in_rocm(self.frames)
        )

    def hide_our_frames(self) -> None:
        for view in self.views.values():
            for id, thread in view.threads.items():
                thread.frames = without_ours(thread.frames, crashed=id == self.thread and bool(self.signal))


class Watch:
    def __init__(
        self,
        device: Device,
        lease: Lease,
        scratch: Path,
        scale: float,
        tell: Callable[[str], None],
        triggers: list[When],
        avoids_reuse: bool = False,
    ) -> None:
        self.trace, self.setbacks = Trace(), Setbacks()
        self.history = History(triggers, Visibility(True, True, device.info.vram_total, len(lease.probes)))
        self.sharing = Sharing(self.history.state)
        self.breaches, self.recording, self.addresses = self.history.breaches, Recording(), lease.addresses
        self.members: dict[int, Member] = {}
        self.hang: Stop | None = None
        self.crash: Stop | None = None
        self.interruption: Stop | None = None
        self.asked_to_end_by: int | None = None
        self.last_request = 0  # a signal that asked for an end, even if the command took it in its stride
        self.status: int | None = None  # None if we ended it
        self.notes: list[str] = []
        self.origin_ns = monotonic_ns()
        self._lease, self._scratch, self._tell = lease, scratch, tell
        self._patience = max(10.0, device.call_deadline * scale)
        self._following = Following(scratch, avoids_reuse)
        self._board, self._holdings = self._following.board, Holdings(self.history.state)
        self.tests = self._following.tests
        self.unfollowed = unfollowed.Unfollowed(self._board)
        cards = [Path("/sys/bus/pci/devices", card) for card in lease.cards]
        queues = lease.queues or virtual_queues(os.environ)
        # The virtual GPU proves that it rests, and a real one only reports its load.
        deadline = (1 if lease.queues else 2) * device.call_deadline * scale
        self._stalls = Stalls(Activity(queues, cards), deadline)
        self._standstill = Standstill(Activity(queues, cards), deadline)
        self._flags, self.remnants = Flags(self.history.state), Remnants(self.history.state)
        self._files = LeftoverFiles(scratch)
        self._living: set[int] = set()  # of the members
        self.gauge = Gauge(
            self._following,
            self._holdings,
            lease,
            device.free_deadline * scale,
            self._living,
            self._catch_up,
            self._take,
        )
        self._is_exiting = self._told = False
        self._may_have_been_idle = False  # the process that the program ended while it stood still

    def run(self, command: Command) -> None:
        variables = {**self._lease.environment, **self._following.environment(command.environment)}
        # HIP heeds only the first of these that is set, so ours would overrule the one that a rank sets.
        for name in {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"} - os.environ.keys():
            variables.pop(name, None)
        with (
            contextlib.closing(self.gauge),
            family.start(command, variables, self._scratch, self._patience, self._tell) as self._family,
            contextlib.closing(self._board),
        ):
            self._follow()
            self._wind_up()
        self.pid, self.notes = self._family.pid, self._family.notes
        self.litter = list(self._files.find())
        self.program = os.path.basename(command.words[0])
        for stop in filter(None, (self.hang, self.crash, self.interruption)):
            stop.hide_our_frames()

    def name_of(self, pid: int) -> str:
        return self.members[pid].name if pid in self.members else "a process"

    def _follow(self) -> None:
        next_look = 0.0
        while not (self._stalls.is_hung or self._standstill.views):
            ticket = self._board.wait(unfollowed.INTERVAL)
            if self._family.signals:
                self._board.hold_back()
                waiting = self._stalls.waiting
                self._family.pass_signals_on(
                    self._stalls.waited(waiting[0]) if waiting else 0, self._interrupt
                )
            if self._board.is_behind:  # A reading would make the program wait until we have caught up.
                self._read_journal(only_some=True)
                self.unfollowed.look(self._family.living)
                continue
            self._read_journal()
            self.gauge.look(is_paused=ticket != self._board.header.answered)
            if self._is_exiting:
                self._is_exiting = False
                self.gauge.settle()
            self._board.answer(ticket)
            self.unfollowed.look(self._family.living)
            has_ended = self.status is None and self._family.status is not None
            if (has_ended or monotonic() >= next_look) and not self._board.is_behind:
                self.status, next_look = self._family.status, monotonic() + _LOOK_SECONDS
                self._following.family = self._family.living()
                self._look()
                if not self._family.goes_on():
                    self.status = self._family.status
                    return
        if self._stalls.is_hung:
            self.hang, self._may_have_been_idle = self.hang or self._stop(self._stalls), False
        else:
            self.hang = self.hang or Stop([], self._standstill.views)

    def _look(self) -> None:
        self._catch_up()
        threads = self._following.callers()
        gone = {
            thread.thread
            for thread in threads
            if not os.path.exists(f"/proc/{thread.pid}/task/{thread.thread}")
        }
        gone |= {
            thread.thread for thread in threads if thread.pid not in self._living and not is_alive(thread.pid)
        }
        threads = [thread for thread in threads if thread.thread not in gone and thread.pid in self._living]
        pids = {*self._living, *filter(is_alive, self._following.family)}
        before = copy.copy(self._stalls)
        called = self.trace.counts.keys() | {thread.call.function for thread in threads}
        held = self._flags.count_held_streams({self.name_of(pid): pid for pid in self._living})
        self._stalls.look(threads, pids, called, held)
        if self.members:
            self._standstill.look(() if self._stalls.stuck else pids)
        # A process that is killed loses its threads first, which looks like progress, or takes its excuse
        # away. So only the last look before that counts.
        if before.stands_still or self._stalls.stands_still:
            for pid in filter(family.is_dying, self._living):
                self._note_giving_up(pid, before)
                self.members[pid].is_dying = True
        if gone:
            self._board.forget_threads(gone)
        self._tell_of_long_wait()

    def _wind_up(self) -> None:
        self._catch_up()
        self.gauge.settle()
        if self.hang and self._may_have_been_idle and self.status == 0:
            self.hang = None
        self.asked_to_end_by, self.last_request = self._family.ended_by, self._family.last_request
        for pid in self._living:
            self.members[pid].held = self._holdings.summary(self.members[pid].name)

    def _take(self, call: Call) -> None:
        self.recording.add(call)
        self.sharing.add(call)
        self._holdings.add(call, self.history.add(call))
        if call.code is not None and is_gpu_call(call.function):
            self.trace.add(call)
            self.setbacks.add(call)
            self.gauge.note(call)
            self._flags.add(call)
            self._files.add(call)
            self.remnants.add(call)

    def _take_unreturned(self, calls: list[Call]) -> None:
        """One may have been given a descriptor that has only just arrived."""
        for call in (*self._following.look_at_descriptors(), *calls):
            self._take(call)

    def _read_journal(self, only_some: bool = False) -> None:
        for entry in self._following.read(only_some):
            if isinstance(entry, Call):
                self._take(entry)
            elif entry.event == Topic.FIRST_CALL:
                self._admit(entry.pid, is_forked_after_hip=bool(entry.code))
            elif entry.event == Topic.VARIABLE:
                name, _, value = entry.text.partition("=")
                self.members[entry.pid].variables |= gpu_variables({name: value})
            elif entry.event == Topic.SIGNAL_SENT:
                self._note_dismissal(entry.pid, entry.code)
            elif entry.event in (Topic.OVERHEAD_BEGINS, Topic.OVERHEAD_ENDS):
                self.gauge.note_overhead(entry.thread, entry.event == Topic.OVERHEAD_ENDS)
            elif entry.event == Topic.EXIT and not entry.code:
                self._is_exiting = self.members[entry.pid].has_exited = True
                self.members[entry.pid].status = entry.words[0] % 256 if entry.words[0] else None
                self.remnants.conclude(entry.pid, self.name_of(entry.pid))
                self.members[entry.pid].libraries = libraries_of(entry.pid)
                self._note_exit(entry.pid)
            elif entry.event == Topic.CALL_BEGINS:
                self.remnants.begin(entry.pid, entry.thread)
            elif entry.event == Topic.CALL_ENDED:
                self.remnants.end(entry.pid, entry.thread)
            elif (not self.crash or self.crash.is_own_abort) and self._is_of_interest(entry.pid):
                self._note_crash(entry, signal_name(entry.code) if entry.event == Topic.CRASH else None)

    def _note_exit(self, pid: int) -> None:
        for call in self._following.look_at_descriptors():
            self._take(call)
        self.breaches.note_exit(self.members[pid].name)

    def _note_dismissal(self, sender: int, target: int) -> None:
        """`target` is a process, or a process group if it is negative."""
        for pid in self._living - {sender}:
            with contextlib.suppress(OSError):
                self.members[pid].was_dismissed |= target in (pid, -os.getpgid(pid))

    def _is_of_interest(self, pid: int) -> bool:
        """A forked child, such as a data loader, has its parent's HIP memory without making a call."""
        return pid in (self._family.pid, *self._living) or family.forked_from(pid) in self._living

    def _admit(self, pid: int, is_forked_after_hip: bool = True) -> None:
        if pid in self._living:  # it has become another program
            self._end(pid)
        parent = family.forked_from(pid)
        self.members[pid] = Member(pid, self._following.admit(pid), libraries_of(pid))
        self.sharing.admit(self.members[pid].name, pid, self.members[pid].variables)
        if parent in self._living and is_forked_after_hip:
            self._take(Call("fork", self.members[parent].name, 0, {"child": self.members[pid].name}))
        self._living.add(pid)
        self.gauge.admit()

    def _note_crash(self, event: Posting, signal: str | None) -> None:
        if event.pid not in self.members:
            self._admit(event.pid)
        self.members[event.pid].libraries = libraries_of(event.pid)
        callers = [
            caller
            for caller in self._following.callers()
            if caller.pid == event.pid and caller.call.code is None
        ]
        address = (event.words[0] or None) if signal else None
        self.crash = Stop(callers, look_into([event.pid]), {}, event.pid, event.thread, signal, address)
        # The runtime's own handlers may run before ours, and one of the program's may have made a call since.
        is_in_exit = self.members[event.pid].has_exited or is_exiting(self.crash.frames)
        if is_in_exit and all(
            caller.thread != event.thread and caller.call.function != "exit" for caller in callers
        ):
            callers.append(Caller(event.pid, Call("exit", self.name_of(event.pid), event.thread, code=None)))
        self._is_exiting = True
        calls = sorted((caller.call for caller in callers), key=lambda call: call.thread == event.thread)
        if address and all(caller.thread != event.thread for caller in callers):
            read = Call("read", self.name_of(event.pid), event.thread, {"pointer": address}, code=None)
            calls.append(replace(read, origin=self._following.origin_of(event)))
        self.crash.calls = tuple(calls)
        may_be_a_fault = signal == "SIGABRT" and all(caller.thread != event.thread for caller in callers)
        self.breaches.note_crash(self.name_of(event.pid), address, may_be_a_fault)
        self._take_unreturned(calls)
        self._note_giving_up(event.pid, self._stalls)

    def _catch_up(self) -> None:
        self._read_journal()
        for pid in [pid for pid in self._living if not is_alive(pid)]:
            self._read_journal()
            self._note_giving_up(pid, self._stalls)
            self._end(pid)

    def _note_giving_up(self, pid: int, stalls: Stalls) -> None:
        """A watchdog, such as PyTorch's or `timeout`, has ended a process that was stuck."""
        stuck = {(caller.thread, caller.sequence) for caller in stalls.stuck if caller.pid == pid}
        still_stuck = {(thread.thread, thread.sequence) for thread in self._board.threads()} & stuck
        if self.hang or self._family.ended_by or self.members[pid].is_dying or not stalls.stands_still:
            return
        if still_stuck and not (self.crash and self.crash.thread in {thread for thread, _ in stuck}):
            self.hang, self._may_have_been_idle = self._stop(stalls), bool(stalls.excuse)
            self.hang.note = f"{self.members[pid].name} was ended while it was stuck."

    def _end(self, pid: int) -> None:
        member = self.members[pid]
        member.has_ended, member.held = True, self._holdings.summary(member.name)
        for call in self._following.look_at_descriptors():  # Another process may have them by now.
            self._take(call)
        self.gauge.end(member.name, member.has_exited)
        self._living.remove(pid)
        self._following.dismiss(pid)

    def _interrupt(self) -> None:
        stalls = self._stalls
        others = (self._living or set(self._following.family)) - stalls.views.keys()
        views = look_into(sorted(filter(is_alive, others))[:MOST_LOOKED_INTO])
        stalls.views |= {pid: view for pid, view in views.items() if view.threads}
        if stalls.stands_still and not stalls.excuse:
            self.hang = self.hang or self._stop(stalls)
        else:
            self.interruption = self._stop(stalls)
            if stalls.excuse:
                self.interruption.note = f"That is no sign of a hang, since {stalls.excuse.value}."

    def _stop(self, stalls: Stalls) -> Stop:
        for pid in stalls.views.keys() & self._living:
            self.members[pid].libraries = libraries_of(pid) or self.members[pid].libraries
        waited = {caller.thread: stalls.waited(caller) for caller in stalls.waiting}
        calls = [replace(caller.call, code=None) for caller in stalls.stuck]
        self._take_unreturned(calls)
        return Stop(stalls.stuck, dict(stalls.views), waited, calls=tuple(reversed(calls)))

    def _tell_of_long_wait(self) -> None:
        stalls = self._stalls
        if not stalls.excuse or stalls.excuse is Excuse.STOPPED or not stalls.is_excuse_lasting or self._told:
            return
        caller = stalls.waiting[0]
        if (seconds := stalls.waited(caller)) >= stalls.deadline + min(stalls.deadline, _UNREMARKED):
            self._told, name = True, caller.call.process
            self._tell(
                f"hip-regress: {name} has been in {caller.call.function} for {seconds:.0f} s, "
                f"but {stalls.excuse.value}. Ctrl-C ends it, and shows its threads."
            )

"""`diagnose -- COMMAND`: runs it under a watch, and turns what that saw into a diagnosis."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hip_regress._calls.call import Call
from hip_regress._calls.constants import describe_code
from hip_regress._calls.symptoms import Crash, Error, Hang, Leak, Symptom
from hip_regress._calls.trigger import When
from hip_regress._devices.base import Needs
from hip_regress._diagnose.coverage import all_clear, gaps_of
from hip_regress._diagnose.diagnosis import Diagnosis, Loaded
from hip_regress._diagnose.frames import is_in_rocm, without_ours
from hip_regress._diagnose.threads import describe_process, show_threads
from hip_regress._diagnose.watch import Stop, Watch
from hip_regress._errors import UsageError
from hip_regress._matching.sighting import Sighting
from hip_regress._processes.child import signal_name
from hip_regress._runtimes.command import Command
from hip_regress._session.evidence import add_private_names, blank_evidence
from hip_regress._session.stack import Stack
from hip_regress._session.testbed import Testbed
from hip_regress._session.timeline import step_of
from hip_regress._units import format_bytes
from hip_regress._verdicts.observation import Evidence, Process, Thread, TimelineRow

_FATAL = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS")
_MOST_HOLDERS = 8
_FOUND_ON_THE_MACHINE = ("ROCM_PATH", "system", "distribution", "wheel")


def run_program(
    stack: Stack,
    words: Sequence[str],
    again: str,
    tell: Callable[[str], None],
    triggers: list[When],
    gpus: int | None = None,
) -> Diagnosis:
    """`again` is the command that repeats this, and `tell` shows a line while the program runs."""
    testbed, device = stack.testbed, stack.testbed.device
    if testbed.runtime is None:
        raise UsageError("diagnose follows HIP's calls, not CUDA's; choose --device amd or virtual")
    scratch = testbed.workspace.new_scratch()
    with device.lease(Needs(gpus=gpus or device.info.gpu_count, exclusive=True), scratch) as lease:
        with testbed.workspace.owning():  # it may build the follower
            command = _command(testbed, words)
            watch = Watch(device, lease, scratch, testbed.timeout_scale, tell, triggers)
        watch.run(command)
        lease.check()
        evidence = blank_evidence({**command.environment, **lease.environment}, lease.log(), None)
    if watch.status is not None and not watch.members:
        command.exit_status(watch.status)  # it explains a program that is built for another HIP
    evidence["command"] = again
    return _Account(watch, stack, words).diagnosis(evidence)


def _command(testbed: Testbed, words: Sequence[str]) -> Command:
    """Unless the user has named a runtime, a program on a real GPU finds its ROCm as it does without us."""
    assert testbed.runtime
    target, environment = testbed.device.info.target, testbed.environment
    if testbed.runtime.origin in _FOUND_ON_THE_MACHINE:
        environment = {**environment, "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
    return Command.of(testbed.runtime, words, target, environment)


class _Account:
    def __init__(self, watch: Watch, stack: Stack, words: Sequence[str]) -> None:
        self._watch, self._stack, self._words = watch, stack, words
        self._stops = [stop for stop in (watch.hang, watch.crash, watch.interruption) if stop]
        for stop in self._stops:
            for view in stop.views.values():
                for id, thread in view.threads.items():
                    thread.frames = without_ours(
                        thread.frames, crashed=id == stop.thread and bool(stop.signal)
                    )
        unfinished = {
            (caller.thread, caller.sequence): caller.call for stop in self._stops for caller in stop.callers
        }
        self._calls = [*watch.trace.calls, *unfinished.values()]
        # Of each process's threads, as a timeline has them.
        self._numbers = {member.name: {member.pid: 0} for member in watch.members.values()}
        for call in self._calls:
            numbers = self._numbers.setdefault(call.process, {})
            numbers.setdefault(call.thread, len(numbers))

    def diagnosis(self, evidence: Evidence) -> Diagnosis:
        watch = self._watch
        found = [*self._hang(), *self._crash(), *self._leak(), *self._failed_calls()]
        sightings = [
            Sighting(
                symptom,
                watch.history,
                self._stack.traits,
                _frames(stop),
                "\n".join(evidence["driver_log"]),
                is_tolerated=watch.status == 0 and isinstance(symptom, Error),
            )
            for symptom, stop, _ in found
        ]
        gaps = list(gaps_of(watch, has_symptom=bool(found)))
        lines = [line for *_, lines in found for line in lines] if found or gaps else all_clear(watch)
        if stop := watch.interruption:
            lines += ["When it was interrupted:", *self._show(stop)]
        lines += [f"driver: {line}" for line in evidence["driver_log"][:2]]
        lines += [*self._asides(), *watch.notes, self._ending()]
        if found:
            symptom = found[0][0]
            evidence.update({"symptom": str(symptom), "kind": symptom.kind, "culprit": symptom.process or ""})
        evidence["timeline"] = [self._step(call) for call in self._calls]
        evidence["processes"] = [self._process(pid) for pid in self._pids()]
        gauge = watch.gauge
        card, *_ = (*(card for card, _ in gauge.leaks), *gauge.used_cards, *gauge.cards.values())
        evidence["vram"] = [(self._seconds(time), used) for time, used in card.meter.history]
        add_private_names(evidence)
        details = {
            "command": list(self._words),
            "exit_status": watch.status if (watch.status or 0) >= 0 else 128 - (watch.status or 0),
            "interrupted_by": watch.asked_to_end_by,
            "held": {
                member.name: sum(member.held.values()) for member in watch.members.values() if member.held
            },
        }
        loaded = {
            member.name: Loaded(member.libraries, member.variables) for member in watch.members.values()
        }
        return Diagnosis(sightings, lines, self._stack.environment, evidence, details, gaps, loaded)

    def _hang(self) -> Iterator[tuple[Symptom, Stop | None, list[str]]]:
        if stop := self._watch.hang:
            call, *others = dict.fromkeys(caller.call.function for caller in stop.callers)
            symptom = Hang(call, other_calls=tuple(others), process=stop.callers[0].call.process)
            yield symptom, stop, [f"Hang: {symptom}.", *self._show(stop)]

    def _crash(self) -> Iterator[tuple[Symptom, Stop | None, list[str]]]:
        watch, stop = self._watch, self._watch.crash
        if stop is None:
            if (watch.status or 0) < 0 and (name := signal_name(-(watch.status or 0))) in _FATAL:
                symptom = Crash(signal=name, process=os.path.basename(self._words[0]))
                yield symptom, None, [f"Crash: {symptom}. Its stack could not be taken."]
            return
        own = [caller.call.function for caller in stop.callers if caller.thread == stop.thread]
        frames = _frames(stop)
        if own == ["exit"] and frames and not is_in_rocm(frames):
            own = []
        # A thread of the runtime's dies for what the others asked of it. One of the program's does not.
        blamed = own or (
            sorted({caller.call.function for caller in stop.callers}) if is_in_rocm(frames) else []
        )
        if watch.hang and not is_in_rocm(frames):
            return  # the watchdog's
        call, *others = blamed or [""]
        symptom = Crash(call or None, stop.signal, other_calls=tuple(others), process=self._name(stop.pid))
        where = "" if blamed or is_in_rocm(frames) else ", outside any HIP call"
        where += f", at address {stop.address:#x}" if stop.address else ""
        where += "" if stop.signal else ": it exits from within the call"
        yield symptom, stop, [f"Crash: {symptom}{where}.", *self._show(stop)]

    def _leak(self) -> Iterator[tuple[Symptom, Stop | None, list[str]]]:
        for card, leak in self._watch.gauge.leaks:
            gpus = (card.device,) if len(self._watch.gauge.cards) > 1 else ()
            symptom = Leak("vram", amount=leak.amount, after=leak.after, process=leak.process, gpus=gpus)
            used, held = format_bytes(leak.used), format_bytes(leak.held)
            use = f"VRAM in use was {used}, of which the program held {held}"
            yield symptom, None, [f"Leak: {symptom} in {symptom.process}, which had given it back. {use}."]

    def _failed_calls(self) -> Iterator[tuple[Symptom, Stop | None, list[str]]]:
        for call in self._watch.trace.failures:
            symptom = Error(call.function, call.code, process=call.process)
            yield symptom, None, [f"Failed call: {call} gives {call.outcome} in {symptom.process}."]

    def _asides(self) -> Iterator[str]:
        trace = self._watch.trace
        for (function, code), _ in trace.recovered.items():
            yield f"Not a failure: {function} gave {describe_code(code)}, and then succeeded."
        if answers := [f"{function} gave {describe_code(code)}" for function, code in trace.harmless]:
            yield f"Answers, not failures: {'; '.join(answers)}."
        for member in [member for member in self._watch.members.values() if member.held][:_MOST_HOLDERS]:
            parts = ", ".join(f"{format_bytes(size)} {what}" for what, size in member.held.most_common())
            yield f"{member.name} still held memory of its own, which is no leak of ROCm's: {parts}."

    def _ending(self) -> str:
        status, program = self._watch.status, shlex.quote(self._words[0])
        if status is None:
            return f"hip-regress ended {program}."
        return (
            f"{program} exited with status {status}."
            if status >= 0
            else f"{program} died of {signal_name(-status)}."
        )

    def _show(self, stop: Stop) -> list[str]:
        lines = []
        for pid in dict.fromkeys([*(caller.pid for caller in stop.callers), *stop.views]):
            view, calls = stop.views.get(pid), [caller.call for caller in stop.callers if caller.pid == pid]
            doing = {stop.thread: "crashed"} if stop.pid == pid else {}
            for call in calls:
                if stop.thread == call.thread:
                    doing[call.thread] = f"crashed in {call}"
                elif not stop.thread:
                    verb = "in" if call.code is None else "polling"
                    doing[call.thread] = f"{verb} {call.function} for {stop.waited[call.thread]:.0f} s"
            if not doing and view and pid in view.threads and stop is self._watch.interruption:
                doing[pid] = f"{view.threads[pid].activity}, in no HIP call"
            lines += show_threads(self._name(pid), pid, view, doing)
        return [f"  {line}" for line in (*lines, *filter(None, [stop.note]))]

    def _pids(self) -> list[int]:
        return list(
            dict.fromkeys([*self._watch.members, *(pid for stop in self._stops for pid in stop.views)])
        )

    def _process(self, pid: int) -> Process:
        stop = next(
            (
                stop
                for stop in self._stops
                if pid in stop.views or pid in (caller.pid for caller in stop.callers)
            ),
            None,
        )
        callers = {}
        if stop and stop.pid == pid:
            callers[stop.thread] = Thread(id=stop.thread, name="", activity="crashed", last_call="")
        for call in (caller.call for caller in (stop.callers if stop else ()) if caller.pid == pid):
            thread = callers.setdefault(
                call.thread, Thread(id=call.thread, name="", activity="", last_call="")
            )
            waited = round(stop.waited.get(call.thread, 0), 1) if stop else 0
            number = self._numbers[call.process][call.thread]
            thread.update({"last_call": str(call), "number": number, "stuck_seconds": waited})
        member = self._watch.members.get(pid)
        view = stop.views.get(pid) if stop else None
        process = describe_process(self._name(pid), pid, member.libraries if member else [], view, callers)
        if stop and stop.pid == pid and stop.signal:
            process["ending"] = stop.signal
        return process

    def _step(self, call: Call) -> TimelineRow:
        began_ns = call.start_ns or max(earlier.end_ns for earlier in self._calls)
        thread = self._numbers[call.process][call.thread]
        return step_of(replace(call, thread=thread, start_ns=began_ns), self._watch.origin_ns)

    def _seconds(self, time_ns: int) -> float:
        return round((time_ns - self._watch.origin_ns) / 1e9, 6)

    def _name(self, pid: int) -> str:
        return self._watch.members[pid].name if pid in self._watch.members else "a process"


def _frames(stop: Stop | None) -> list[str]:
    """Of the thread that crashed, or of those that hang."""
    if stop is None:
        return []
    threads = {id: thread for view in stop.views.values() for id, thread in view.threads.items()}
    ids = [stop.thread] if stop.thread else [caller.thread for caller in stop.callers]
    return [frame for id in ids if id in threads for frame in threads[id].frames]

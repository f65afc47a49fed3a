"""`diagnose -- COMMAND`: runs it under a watch, and turns what that saw into a diagnosis."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hip_regress._calls.call import Call
from hip_regress._calls.constants import describe_code
from hip_regress._calls.trigger import When
from hip_regress._devices.base import Needs
from hip_regress._diagnose.coverage import all_clear, gaps_of
from hip_regress._diagnose.diagnosis import Diagnosis, Loaded
from hip_regress._diagnose.findings import failures_of, show_stop
from hip_regress._diagnose.threads import describe_process
from hip_regress._diagnose.watch import Watch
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

_MOST_HOLDERS = 8
_FOUND_ON_THE_MACHINE = ("ROCM_PATH", "system", "distribution", "wheel")


def run_program(
    stack: Stack,
    words: Sequence[str],
    again: str,
    tell: Callable[[str], None],
    triggers: list[When],
    gpus: int | None = None,
    avoids_reuse: bool = False,
) -> tuple[Diagnosis, Watch]:
    """`again` is the command that repeats this, and `tell` shows a line while the program runs."""
    testbed, device = stack.testbed, stack.testbed.device
    if testbed.runtime is None:
        raise UsageError("diagnose follows HIP's calls, not CUDA's; choose --device amd or virtual")
    scratch = testbed.workspace.new_scratch()
    with device.lease(Needs(gpus=gpus or device.info.gpu_count, exclusive=True), scratch) as lease:
        with testbed.workspace.owning():  # it may build the follower
            command = _command(testbed, words)
            watch = Watch(device, lease, scratch, testbed.timeout_scale, tell, triggers, avoids_reuse)
        watch.run(command)
        lease.check()
        evidence = blank_evidence({**command.environment, **lease.environment}, lease.log(), None)
    if watch.status is not None and not watch.members:
        command.exit_status(watch.status)  # it explains a program that is built for another HIP
    evidence["command"] = again
    return _Account(watch, stack, words).diagnosis(evidence), watch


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
        failures = failures_of(watch)
        found = [finding for finding in failures if not finding.is_handled]
        output = "\n".join(evidence["driver_log"])
        sightings = [
            Sighting(finding.symptom, watch.history, self._stack.traits, finding.frames, output)
            for finding in found
        ]
        has_misuse = any(not breach.only_explains for breach in watch.breaches.found())
        gaps = list(gaps_of(watch, has_symptom=bool(found)))
        lines = [line for finding in found for line in finding.lines]
        lines += [line for finding in failures if finding.is_handled for line in finding.lines]
        if stop := watch.interruption:
            lines += ["When it was interrupted:", *show_stop(watch, stop)]
        lines += [f"driver: {line}" for line in evidence["driver_log"][:2]]
        lines += [*self._asides(), *watch.notes, self._ending()]
        if found:
            symptom = found[0].symptom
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
        return Diagnosis(
            sightings,
            lines,
            self._stack.environment,
            evidence,
            details,
            gaps,
            loaded,
            failures,
            has_misuse,
            all_clear(watch),
        )

    def _asides(self) -> Iterator[str]:
        trace = self._watch.trace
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
        process = describe_process(
            self._watch.name_of(pid), pid, member.libraries if member else [], view, callers
        )
        if stop and stop.pid == pid and stop.signal:
            process["ending"] = stop.signal
        return process

    def _step(self, call: Call) -> TimelineRow:
        began_ns = call.start_ns or max(earlier.end_ns for earlier in self._calls)
        thread = self._numbers[call.process][call.thread]
        return step_of(replace(call, thread=thread, start_ns=began_ns), self._watch.origin_ns)

    def _seconds(self, time_ns: int) -> float:
        return round((time_ns - self._watch.origin_ns) / 1e9, 6)

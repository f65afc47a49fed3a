"""Finds whose fault a watched program's failure is: by its set-up, by the manual's rules, and by replay."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from hip_regress._blame.blame import Blame, Party
from hip_regress._blame.experiment import FAULTS
from hip_regress._blame.naming import Lab
from hip_regress._blame.replays import Replays, Shown
from hip_regress._blame.translation import NoReplayError
from hip_regress._calls.call import Call
from hip_regress._calls.symptoms import Crash, Error, Hang, Leak, Symptom
from hip_regress._catalogue.bug import Bug, applies
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._diagnose.debts import SMALLEST_LEAK
from hip_regress._diagnose.diagnosis import Diagnosis
from hip_regress._diagnose.findings import Finding
from hip_regress._diagnose.setup_causes import setup_cause
from hip_regress._diagnose.watch import Watch
from hip_regress._matching.ranking import rank
from hip_regress._matching.sighting import Sighting
from hip_regress._rules.rule import Breach

_MOST_STUCK = 3  # threads, each of whose calls is replayed
_IN_OWN_CODE = "It crashed in its own code, and not on memory of HIP's."


class Inquiry:
    """Into one run of a program. Without a `lab`, nothing can be replayed. Close it after use."""

    def __init__(self, diagnosis: Diagnosis, watch: Watch, lab: Lab | None) -> None:
        self.diagnosis, self.watch, self.lab = diagnosis, watch, lab
        self._replays = Replays(watch, lab) if lab else None
        self._hidden: Blame | None = None

    def close(self) -> None:
        if self._replays:
            self._replays.close()

    @cached_property
    def misuse(self) -> list[Breach]:
        return [breach for breach in self.watch.breaches.found() if not breach.only_explains]

    def sighting_of(self, finding: Finding) -> Sighting:
        own = (sighting for sighting in self.diagnosis.sightings if sighting.symptom is finding.symptom)
        traits = self.lab.stack.traits if self.lab else None
        return next(own, Sighting(finding.symptom, self.watch.history, traits))

    def blame(self, finding: Finding) -> Blame:
        symptom, sighting = finding.symptom, self.sighting_of(finding)
        if self._hidden and self._hidden.symptom is symptom:
            return self._hidden
        calls, is_fault = _failing_calls(finding, sighting), _is_fault(sighting)
        for call in calls if sighting.traits and not isinstance(symptom, Leak) else ():
            if sighting.traits and (cause := setup_cause(call, self.watch, sighting.traits)):
                # ROCm should refuse what the set-up does not allow, so a known crash is still its bug.
                blame = (
                    self._by_replay(sighting, call, self.watch.breaches.behind(call))
                    if isinstance(symptom, Crash)
                    else None
                )
                return blame if blame and blame.name else Blame(Party.SETUP, symptom, call, cause=cause)
        if is_fault and not calls:  # The runtime's own thread has died of it, and a wait would have shown it.
            calls = [Call("hipDeviceSynchronize", symptom.process or "", code=None)]
            self.watch.recording.add(calls[0])
        if not calls:
            return _outside_hip(sighting)
        fault = self.watch.breaches.fault_in(symptom.process or "") if is_fault else None
        explained = [(call, self.watch.breaches.behind(call) or fault) for call in calls]
        for call, breach in explained:
            if breach and (not breach.only_explains or isinstance(symptom, Error)):
                return Blame(Party.PROGRAM, symptom, call, breach=breach)
        blames = []
        for call, breach in sorted(explained, key=lambda pair: bool(pair[1]))[:_MOST_STUCK]:
            blames.append(self._by_replay(sighting, call, breach))
            if blames[-1].party is Party.ROCM:
                return blames[-1]
        return min(blames, key=lambda blame: blame.party is not Party.PROGRAM)

    def triggered(self, catalogue: Catalogue) -> Iterator[tuple[Entry, Bug, list[Call]]]:
        """The bugs of any stack whose triggers were met, each with a call from every test and line."""
        for entry in catalogue:
            for bug in entry.known:
                calls = [call for trigger in bug.triggers for call in self.watch.history.firings(trigger)]
                if calls and not bug.due_to:
                    yield entry, bug, calls

    def suspected_leaks(self) -> Iterator[tuple[Entry, Leak, list[Call]]]:
        """Those of them that are leaks of this stack."""
        for entry, bug, calls in self.triggered(self.lab.catalogue) if self.lab else ():
            leaks = [symptom for symptom in bug.symptoms if isinstance(symptom, Leak)]
            if leaks and self.lab and applies(bug, self.lab.stack.traits):
                yield entry, leaks[0], calls

    def look_behind_ends(self) -> None:
        """Adds to the diagnosis a leak that the end of a process has hidden from the watch."""
        diagnosis = self.diagnosis
        if diagnosis.sightings or self.watch.gauge.holdings.freed_by_ends < SMALLEST_LEAK:
            return
        for entry, leak, calls in self.suspected_leaks():
            if (
                leak.resource == "vram"
                and (blame := self.blame_for_leak(leak, calls[0], entry))
                and blame.symptom
            ):
                line = f"Leak: {blame.symptom}. The end of a process hid that here, and a replay shows it."
                diagnosis.findings = [Finding(blame.symptom, [line], (calls[0],)), *diagnosis.findings]
                diagnosis.sightings = [self.sighting_of(diagnosis.findings[0])]
                diagnosis.lines.insert(0, line)
                self._hidden = blame
                return

    def blame_for_leak(self, leak: Leak, call: Call, suspect: Entry) -> Blame | None:
        """For a leak that the watch could not see, at a call that met the suspect's trigger."""
        leak = replace(leak, process=call.process, after=call.function)
        shown = self._replays.look_for(leak, call, suspect) if self._replays else Shown()
        return (
            Blame(Party.ROCM, leak, call, name=shown.name, reproducer=shown.reproducer)
            if shown.name
            else None
        )

    def _by_replay(self, sighting: Sighting, call: Call, breach: Breach | None) -> Blame:
        """With a `breach`, the program is at fault unless a known bug is shown."""
        symptom = sighting.symptom
        if not (self.lab and self._replays) or call.process in self.diagnosis.elsewhere:
            shown = Shown(doubt="Nothing can be replayed on the ROCm that it has loaded.")
        elif breach and not any(match.is_known for match in rank(self.lab.catalogue, sighting)):
            shown = Shown()
        else:
            try:
                excused = breach.rule if breach else None
                shown = self._replays.examine(call, _at(call, symptom), _is_fault(sighting), excused)
            except NoReplayError as error:
                if call.function == "read" and not breach:
                    return Blame(Party.PROGRAM, symptom, call, _IN_OWN_CODE)
                shown = Shown(doubt=f"It cannot be replayed, since {error}.")
        if breach and not shown.name:
            return Blame(Party.PROGRAM, symptom, call, breach=breach)
        party = Party.UNKNOWN if shown.doubt else Party.ROCM
        return Blame(party, symptom, call, shown.doubt, name=shown.name, reproducer=shown.reproducer)


def _failing_calls(finding: Finding, sighting: Sighting) -> list[Call]:
    """Of a crash, those of the thread that crashed, unless that is one of the runtime's own."""
    if isinstance(finding.symptom, Leak):
        return list(finding.calls[-1:])
    if not (isinstance(finding.symptom, Crash) and finding.stop):
        return list(finding.calls)
    own = [call for call in finding.calls if call.thread == finding.stop.thread]
    if sighting.crashed_in_rocm and all(call.function == "read" for call in own):
        return [call for call in finding.calls if call.function != "read"]
    return [call for call in own if call.function != "exit" or finding.symptom.call == "exit"]


def _is_fault(sighting: Sighting) -> bool:
    """ROCr aborts the process when the driver tells of a fault, or else makes every later call fail."""
    error, abort = FAULTS
    return error.matches(sighting.symptom) or (abort.matches(sighting.symptom) and "fault" in sighting.output)


def _outside_hip(sighting: Sighting) -> Blame:
    symptom = sighting.symptom
    if isinstance(symptom, Hang):
        return Blame(Party.PROGRAM, symptom, reason="It hangs in its own code, with no HIP call under way.")
    if sighting.crashed_in_rocm is False:
        return Blame(Party.PROGRAM, symptom, reason=_IN_OWN_CODE)
    return Blame(Party.UNKNOWN, symptom, reason="No HIP call was under way, so there is nothing to replay.")


def _at(call: Call, symptom: Symptom) -> Symptom:
    """The symptom as a replay of that one call would show it."""
    return (
        replace(symptom, call=call.function, other_calls=()) if isinstance(symptom, Hang | Crash) else symptom
    )

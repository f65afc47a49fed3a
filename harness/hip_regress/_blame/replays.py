"""Takes one failure of a recorded program through its experiment: replay, shrink, and name."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

from hip_regress._blame.experiment import Experiment
from hip_regress._blame.leak_checks import about
from hip_regress._blame.lineage import Lineage, Linked
from hip_regress._blame.naming import Lab, Name, Other
from hip_regress._blame.races import as_race
from hip_regress._blame.reproducer import Reproducer, as_written
from hip_regress._blame.translation import translate
from hip_regress._calls.call import Call
from hip_regress._calls.constants import Code
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import function_named
from hip_regress._calls.program import Program, Step
from hip_regress._calls.symptoms import Error, Hang, Leak, Symptom
from hip_regress._catalogue.entry import Entry
from hip_regress._diagnose.watch import Watch
from hip_regress._progress import counting
from hip_regress._release import Release
from hip_regress._rules.rule import Rule
from hip_regress._runtimes import PINNED

_TRIES_OF_A_RACE = 2
_TRIES_BY_CHANCE = 4
_FD_BY_VALUE_FROM = Release(7, 1)
# With any other code, HIP says that the caller is at fault, perhaps by a rule that we lack.
_OWN_FAULT = (Code.hipErrorUnknown, Code.hipErrorIllegalAddress)


class Shown(NamedTuple):
    """The failure is ROCm's if there is a reproducer, and no doubt."""

    name: Name | None = None
    reproducer: Reproducer | None = None
    doubt: str = ""


class Replays:
    """Close it after use."""

    def __init__(self, watch: Watch, lab: Lab) -> None:
        self._watch, self._lab, self._stack = watch, lab, lab.stack
        self._shown: dict[tuple[Program, object], Shown] = {}
        self._cleanup = contextlib.ExitStack()
        # Nothing tells how many it will take to shrink a failure.
        self._on_run = self._cleanup.enter_context(counting("replays", None)).advance

    def close(self) -> None:
        self._cleanup.close()

    def examine(self, call: Call, symptom: Symptom, is_fault: bool, excused: Rule | None) -> Shown:
        """Raises NoReplayError if that call cannot be replayed."""
        shown = Shown(doubt="It cannot be replayed without breaking a rule.")
        ends = (
            [call.serial, self._lineage.end_of(call.serial)] if isinstance(symptom, Leak) else [call.serial]
        )
        for experiment, calls in self._experiments(call, symptom, ends, is_fault, excused):
            if danger := self._danger(experiment):
                return Shown(doubt=f"A replay was not run on this GPU, since {danger}. Try --device virtual.")
            shown = self._trace(experiment, calls)
            if shown.reproducer:
                return (
                    shown if shown.name else shown._replace(doubt=self._doubt(experiment, shown.reproducer))
                )
        return shown

    def look_for(self, leak: Leak, call: Call, suspect: Entry) -> Shown:
        """Whether the calls around one that met a bug's trigger leak as that bug does."""
        ends = [self._lineage.end_of(call.serial), call.serial]
        for experiment, _ in self._experiments(call, leak, ends, is_suspected=True):
            if suspect not in experiment.suspects or self._danger(experiment):
                continue
            if (shown := self._show(experiment, experiment.meeting(suspect), suspect)).name:
                return shown
        return Shown()

    def _experiments(
        self,
        call: Call,
        symptom: Symptom,
        ends: list[int],
        is_fault: bool = False,
        excused: Rule | None = None,
        is_suspected: bool = False,
    ) -> Iterator[tuple[Experiment, list[Linked]]]:
        """A leak is looked for after the rest of the program's cleaning up, and only then before that."""
        is_leak, gpus = isinstance(symptom, Leak), len(self._watch.addresses)
        for end in dict.fromkeys([self._lineage.end_of_cleaning(ends[0]), *ends] if is_leak else ends):
            calls = self._lineage.leading_to([call.serial], end)
            steps = self._translated(calls, None if is_leak else call.serial).steps
            replay = Program((*steps, *[Step(call.process, "hipDeviceSynchronize")] * is_fault))
            is_vram = Leak("vram").matches(symptom)
            parts = [about(replay, {str(call.serial)}, and_last_releases=not is_suspected)] if is_vram else []
            if not (is_vram and is_suspected):  # A loss that was measured may be that of an earlier free.
                parts.append(replay)
            for part, is_round_trip in product(dict.fromkeys(parts), (False, True) if is_vram else (False,)):
                experiment = Experiment(
                    self._stack, symptom, gpus, is_fault, excused, is_round_trip, self._on_run
                )
                if experiment.begin(part, self._lab.catalogue):
                    yield experiment, calls

    def _trace(self, experiment: Experiment, calls: Sequence[Linked]) -> Shown:
        """A trigger tells without a run which steps can go, so the steps that meet one are tried first."""
        failing, shown = None, Shown()
        for suspect in experiment.suspects:
            meeting = experiment.meeting(suspect)
            if (tried := self._show(experiment, meeting, suspect)).reproducer:
                failing, shown = meeting, tried
            if shown.name:
                break
        if not failing and (reproduced := experiment.reproduced(experiment.replay)):
            failing = experiment.shrunk(reproduced, keeps_a_trigger=bool(experiment.suspects))
            shown = self._show(experiment, failing)
        if not failing:
            return self._race(experiment, calls)
        # With no other stack to tell, a trigger must show that it is needed.
        if (
            experiment.suspects
            and not (shown.name and shown.name.passes_on)
            and (smaller := experiment.shrunk(failing)) != failing
        ):
            tried = self._show(experiment, smaller)
            shown = tried if tried.reproducer else shown
        return shown if shown.reproducer else Shown(doubt="Its calls failed in only some of their replays.")

    def _race(self, experiment: Experiment, calls: Sequence[Linked]) -> Shown:
        """Shrinking would make a race rarer. No rehearsal tells what one does to a real GPU."""
        threads = {str(call.serial): call.thread for call in calls}
        may_race = not (isinstance(experiment.symptom, Leak) or self._stack.testbed.is_hardware)
        race = (
            as_race(experiment.replay, calls[-1].process, threads, experiment.is_valid) if may_race else None
        )
        for case in [as_written(race)] * _TRIES_OF_A_RACE if race else ():
            if (seen := experiment.observe_on(self._stack, case)) and seen.symptom:
                return Shown(
                    self._lab.name(experiment, seen, case), Reproducer(case, seen.symptom, experiment.gpus)
                )
        return Shown(doubt="Its calls do not fail when they are replayed, so it is not shown to be ROCm's.")

    def _show(self, experiment: Experiment, program: Program, suspect: Entry | None = None) -> Shown:
        """Many tests of a suite come down to the same steps, which are run once."""
        case = as_written(experiment.as_case(program) or program)
        if (key := (case.renumbered(), suspect and suspect.id)) not in self._shown:
            self._shown[key] = Shown()
            met = [match for match in experiment.met_by(program) or () if suspect in (None, match.entry)]
            tries = range(_TRIES_BY_CHANCE if met and not isinstance(experiment.symptom, Leak | Hang) else 1)
            seen = next(filter(None, (experiment.observe_on(self._stack, case) for _ in tries)), None)
            if seen and seen.symptom:
                reproducer = Reproducer(case, seen.symptom, experiment.gpus)
                self._shown[key] = Shown(self._lab.name(experiment, seen, case, met), reproducer)
        return self._shown[key]

    def _doubt(self, experiment: Experiment, reproducer: Reproducer) -> str:
        """Why steps that fail and break none of our rules may still be wrong."""
        symptom, operations = reproducer.symptom, {step.operation for step in reproducer.program}
        verbs = function_named(getattr(symptom, "call", None) or "").verbs
        if isinstance(symptom, Hang) and "hold" in operations and not verbs & {Verb.QUEUES, Verb.TELLS}:
            return (
                "The call waits for a stream that the program holds up, and the manual does not forbid that."
            )
        if isinstance(symptom, Leak) and 2 * (symptom.amount or 0) < _measured_in(reproducer.program):
            return "The replay loses only a small part of what it gives back, which ROCm may keep for reuse."
        if not isinstance(symptom, Error) or symptom.code in _OWN_FAULT:
            return ""
        here, latest = self._stack.traits.release, PINNED[-1]
        newer = self._lab.other(Other(latest, None)) if here and here < Release.parse(latest) else None
        if newer and experiment.try_on(newer, reproducer.program).has_passed:
            return ""
        also = f", and ROCm {latest} does not take it either" if newer else ""
        return f"ROCm refuses the call{also}. It breaks no rule that we know, so hold it against the manual."

    def _danger(self, experiment: Experiment) -> str:
        """Why a real GPU must not run its replay."""
        testbed = self._stack.testbed
        if not testbed.is_hardware:
            return ""
        if experiment.excused and not experiment.excused.is_presumed:
            return "it would make an invalid call"
        if experiment.is_fault:
            return "it would make the GPU fault"
        fills_it = any(step.operation == "fails_with" for step in experiment.replay)
        if fills_it or 2 * experiment.most_memory > testbed.device.info.vram_total:
            return "it would take more than half of the GPU's memory"
        harmful = [entry.id for entry in experiment.suspects if entry.may_harm(self._stack.traits)]
        return f"{harmful[0]} can harm the machine" if harmful else ""

    def _translated(self, calls: Sequence[Linked], failing: int | None) -> Program:
        ours = [address.lower() for address in self._watch.addresses]
        visible = {
            process: ",".join(str(ours.index(str(gpu))) for gpu in gpus.values())
            for process, gpus in self._lineage.gpus.items()
            if list(gpus.values()) != ours and set(gpus.values()) <= set(ours)
        }
        release = self._stack.traits.release
        return translate(calls, failing, visible, bool(release and release >= _FD_BY_VALUE_FROM))

    @cached_property
    def _lineage(self) -> Lineage:
        return self._cleanup.enter_context(contextlib.closing(Lineage(self._watch.recording)))


def _measured_in(case: Program) -> int:
    return sum(step.arguments[0] for step in case if step.fixture == "vram")

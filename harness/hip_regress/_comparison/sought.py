"""One failure as rerun.sh looks for it again, on any build of ROCm and with no help from the catalogue.

Scripts hold it as JSON and are sent to others, so a field may be added, but none may change its meaning.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from hip_regress._calls.sameness import may_be, patterns
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.attribution import bug_shown
from hip_regress._catalogue.bug import Bug, StackTraits, bugs_of
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import records, seen_on
from hip_regress._comparison.changes import describe
from hip_regress._results.chance import Count, runs_to_rule_out
from hip_regress._results.model import Environment, VariantResult
from hip_regress._results.stacks import device_of
from hip_regress._verdicts.observation import Observed
from hip_regress._words import DeviceKind


class State(Enum):
    GONE = "the bug is gone"
    SHOWS = "the bug shows"
    UNKNOWN = "no verdict"


class Answer(NamedTuple):
    state: State
    reason: str = ""


@dataclass(frozen=True)
class Sought:
    symptoms: tuple[Symptom, ...]  # patterns; with none, any failure counts
    device: str
    rocm_version: str | None
    runs: int  # that must pass in a row
    variant: str = ""  # the one that failed
    variants: tuple[str, ...] = ()  # all that can show a bug on record; empty for any other failure
    in_set_up: bool = False  # it may show outside the step under test
    needs: dict[str, list[str]] = field(default_factory=dict)  # of the stack, or a pass tells nothing

    def text(self) -> str:
        data = vars(self) | {"symptoms": [symptom.to_json() for symptom in self.symptoms]}
        return json.dumps(data)

    @classmethod
    def read(cls, text: str) -> "Sought":
        data = json.loads(text)
        return cls(**data | {"symptoms": tuple(map(Symptom.from_json, data["symptoms"]))})

    def in_results(self, results: Sequence[VariantResult], environment: Environment) -> Answer:
        """Only the failure itself counts as the bug, since any other would mislead a bisection."""
        own = next((result for result in results if result.name == self.variant), None)
        if own is None:
            return Answer(State.UNKNOWN, f"the variant {self.variant!r} did not run")
        controls = [result for result in results if result.control]
        if showing := next(filter(self._shows, results), None):
            # A known bug spares its control, so what stops that too is something else.
            stopped = [result for result in controls if result.observed is not Observed.CORRECT]
            if self.variants and stopped:
                return Answer(State.UNKNOWN, f"the control does not pass: {describe(stopped[0])}")
            return Answer(State.SHOWS, str(showing.symptom))
        if own.observed is not Observed.CORRECT:
            another = "it fails in another way: " * (own.observed is Observed.FAILED)
            return Answer(State.UNKNOWN, another + describe(own))
        if failed := next((result for result in controls if result.observed is Observed.FAILED), None):
            return Answer(State.UNKNOWN, f"the control fails: {describe(failed)}")
        return self._passed_on(environment)

    def in_diagnosis(self, diagnosis: Mapping[str, Any]) -> Answer:
        stored = filter(None, (diagnosis["symptom"], *diagnosis["other_symptoms"]))
        seen = list(map(Symptom.from_json, stored))
        if alike := list(filter(self._is_alike, seen)):
            return Answer(State.SHOWS, str(alike[0]))
        if diagnosis["verdict"] == "misuse":
            return Answer(State.UNKNOWN if self.symptoms else State.SHOWS, "the program breaks a rule")
        if diagnosis["verdict"] != "clear":
            reason = f"it fails in another way: {seen[0]}" if seen else "; ".join(diagnosis["gaps"])
            return Answer(State.UNKNOWN, reason)
        if status := diagnosis["exit_status"]:  # It may have stopped before it came to the bug.
            return Answer(State.UNKNOWN, f"the program ended with status {status}")
        return self._passed_on(diagnosis["environment"])

    def _shows(self, result: VariantResult) -> bool:
        return (
            result.observed is Observed.FAILED
            and (result.name in self.variants or not self.variants)
            and (result.under_test or self.in_set_up)
            and any(map(self._is_alike, result.symptoms))
        )

    def _is_alike(self, symptom: Symptom) -> bool:
        return not self.symptoms or any(may_be(pattern, symptom) for pattern in self.symptoms)

    def _passed_on(self, environment: Environment) -> Answer:
        traits = vars(StackTraits.of(environment)) | {"device": device_of(environment)}
        for name, values in self.needs.items():
            if traits[name] not in values:
                needed = f"the {name.replace('_', ' ')} {' or '.join(values)}"
                return Answer(State.UNKNOWN, f"it passes, but the bug needs {needed}, and not {traits[name]}")
        return Answer(State.GONE)


def bug_of(entry: Entry | None, result: VariantResult, environment: Environment) -> Bug | None:
    """The bug on record that this result shows, if it is one."""
    if not (entry and result.symptom and result.under_test):
        return None
    try:
        stack = StackTraits.of(environment)
    except (KeyError, ValueError):  # Stored results need not say which stack they are of.
        return None
    return bug_shown(entry, result.name, result.symptom, stack)


def sought_in_case(entry: Entry | None, result: VariantResult, environment: Environment) -> Sought:
    device, release = device_of(environment), environment.get("rocm_version")
    if not (entry and (bug := bug_of(entry, result, environment))):
        seen = tuple(dict.fromkeys(pattern for symptom in result.symptoms for pattern in patterns(symptom)))
        runs = runs_to_rule_out([result], result.failures < result.runs)
        needs = _needs_hardware(device)
        return Sought(seen, device, release, runs, result.name, in_set_up=not result.under_test, needs=needs)
    counts = [result, *recorded_counts(entry, bug, device)]
    is_intermittent = bug.intermittent or result.failures < result.runs
    runs = runs_to_rule_out(counts, is_intermittent) if is_intermittent or result.race else 1
    names = tuple(variant.name for variant in entry.variants if bug in bugs_of(entry.known, variant))
    needs = {name: [str(value)] for name in ("ipc_mode", "build") if (value := getattr(bug, name))}
    needs |= {"driver": [str(bug.driver)]} if bug.driver and not entry.driver else {}
    needs |= {"target": list(bug.target)} if bug.target else {}
    needs |= {} if seen_on(DeviceKind.VIRTUAL, entry, bug) else _needs_hardware(device)
    return Sought(bug.symptoms, device, release, runs, result.name, names, needs=needs)


def recorded_counts(entry: Entry, bug: Bug, device: str) -> list[Count]:
    """How often it showed on each recorded stack that has it."""
    affected = (record for record in records(device) if not bug._is_open_on(record.release))
    return [trial for record in affected for trial in record.trials(entry, bug)]


def sought_in_program(symptom: Symptom | None, environment: Environment) -> Sought:
    """It serves for the program, and for the replay of its calls."""
    seen, device = tuple(patterns(symptom)) if symptom else (), device_of(environment)
    runs, needs = runs_to_rule_out([], False), _needs_hardware(device)
    return Sought(seen, device, environment.get("rocm_version"), runs, in_set_up=True, needs=needs)


def _needs_hardware(device: str) -> dict[str, list[str]]:
    """The virtual GPU may be unable to show what was seen on hardware alone."""
    return {} if device == DeviceKind.VIRTUAL else {"device": [device]}

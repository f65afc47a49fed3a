"""A run's results, as results.json holds them. docs/results.md is the schema."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.catalogue import id_order
from hip_regress._catalogue.entry import ID_PATTERN
from hip_regress._results.fields import symptom_from, take, take_choice, take_list
from hip_regress._results.verdict import Outcome, Policy

FORMAT = 1
Environment = dict[str, Any]
_OBSERVED = ("correct", "failed", "unsupported", "error")
_MOST_RUNS = 10**7


class Slot(NamedTuple):
    """What one result is the result of."""

    id: str
    variant: str
    machine: str = ""

    def __str__(self) -> str:
        return (
            self.id + f" [{self.variant}]" * bool(self.variant) + f" on {self.machine}" * bool(self.machine)
        )


@dataclass(frozen=True)
class VariantResult:
    name: str  # empty if the case has no variants
    control: bool
    outcome: Outcome
    observed: str  # "correct", "failed", "unsupported" or "error", whatever was expected
    symptom: Symptom | None = None
    note: str = ""
    runs: int = 1  # 0 if it was cut off
    failures: int = 0
    race: bool = False
    seconds: float = 0.0
    evidence: str | None = None  # a folder, relative to results.json
    under_test: bool = True  # False if a symptom came from the set-up
    other_symptoms: tuple[Symptom, ...] = ()  # of the other runs
    intermittent: tuple[Symptom, ...] = ()  # patterns on record as coming and going on this stack
    machine: str = ""  # a key of the run's `machines`

    @property
    def summary(self) -> str:
        words = [str(self.symptom)] if self.symptom else []
        if self.runs > 1 and self.observed in ("correct", "failed"):
            words.append(f"failed {self.failures} of {self.runs} runs")
        return "; ".join(filter(None, [*words, self.note]))

    @property
    def symptoms(self) -> tuple[Symptom, ...]:
        return (self.symptom, *self.other_symptoms) if self.symptom else ()

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "outcome": self.outcome.value,
            "symptom": self.symptom and self.symptom.to_json(),
            "other_symptoms": [symptom.to_json() for symptom in self.other_symptoms],
            "intermittent": [symptom.to_json() for symptom in self.intermittent],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "VariantResult":
        outcome = Outcome(take_choice(data, "outcome", [each.value for each in Outcome]))
        without_verdict = outcome in (Outcome.UNSUPPORTED, Outcome.ERROR)
        implied = "correct" if outcome.is_correct else outcome.value if without_verdict else "failed"
        observed = take_choice(data, "observed", _OBSERVED, implied)
        symptom = take(data, "symptom", dict, None)
        runs, failures = take(data, "runs", int, 1), take(data, "failures", int, int(observed == "failed"))
        if not 0 <= failures <= runs <= _MOST_RUNS:
            raise ValueError(f"{failures} failures in {runs} runs is impossible")
        return cls(
            name=take(data, "name", str, ""),
            control=take(data, "control", bool, False),
            outcome=outcome,
            observed=observed,
            symptom=symptom_from(symptom) if symptom else None,
            note=take(data, "note", str, ""),
            runs=runs,
            failures=failures,
            race=take(data, "race", bool, False),
            seconds=take(data, "seconds", float, 0.0),
            evidence=take(data, "evidence", str, None),
            under_test=take(data, "under_test", bool, True),
            other_symptoms=tuple(map(symptom_from, take_list(data, "other_symptoms", dict))),
            intermittent=tuple(map(symptom_from, take_list(data, "intermittent", dict))),
            machine=take(data, "machine", str, ""),
        )


@dataclass
class CaseResult:
    id: str
    title: str
    variants: list[VariantResult]
    environment: Environment | None = None  # of the decisive variant's machine, in a run on several

    @property
    def decisive(self) -> VariantResult:
        """The worst variant. But a known symptom proves nothing while its machine cannot run the control."""
        blocked = {
            v.machine: v for v in self.variants[::-1] if v.control and v.outcome is Outcome.UNSUPPORTED
        }
        standing = (
            blocked.get(each.machine, each) if each.outcome is Outcome.KNOWN_BUG else each
            for each in sorted(self.variants, key=lambda each: -each.outcome.severity)
        )
        return max(standing, key=lambda each: (each.outcome.severity, not each.control))

    @property
    def outcome(self) -> Outcome:
        return self.decisive.outcome

    def to_json(self) -> dict[str, Any]:
        decisive = self.decisive
        return {
            "id": self.id,
            "title": self.title,
            "outcome": decisive.outcome.value,
            "symptom": decisive.symptom and decisive.symptom.to_json(),
            "summary": decisive.summary,
            "environment": self.environment,
            "variants": [variant.to_json() for variant in self.variants],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "CaseResult":
        id = take(data, "id", str)
        if not re.fullmatch(ID_PATTERN, id):
            raise ValueError(f"{id!r:.40} is not an ID")
        try:
            whole = VariantResult.from_json(data)
            variants = [VariantResult.from_json(each) for each in take_list(data, "variants", dict)]
            title, environment = take(data, "title", str, ""), take(data, "environment", dict, None)
        except ValueError as error:
            raise ValueError(f"in {id}, {error}") from None
        return cls(id, title, variants or [whole], environment)


@dataclass
class Run:
    started: str
    environment: Environment = field(default_factory=dict)  # with several machines, what they share
    cases: dict[str, CaseResult] = field(default_factory=dict)
    finished: str | None = None  # None until every chosen case has a result
    halted: str | None = None  # why it stopped early
    options: list[str] = field(default_factory=list)
    planned: list[str] = field(default_factory=list)
    policy: Policy = field(default_factory=Policy)
    running: list[Slot] = field(default_factory=list)
    machines: dict[str, Environment] = field(default_factory=dict)
    baseline_notes: list[str] = field(default_factory=list)

    @property
    def results(self) -> list[CaseResult]:
        return [self.cases[id] for id in sorted(self.cases, key=id_order)]

    def rejects(self, case: CaseResult) -> bool:
        return any(self.policy.rejects(case.id, variant.outcome) for variant in case.variants)

    def is_unexpected(self, case: CaseResult) -> bool:
        return case.outcome is Outcome.ERROR or self.rejects(case)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "started": self.started,
            "finished": self.finished,
            "halted": self.halted,
            "options": self.options,
            "planned": self.planned,
            "fail_on_known": self.policy.fail_on_known,
            "strict": self.policy.strict,
            "required": sorted(self.policy.required, key=id_order),
            "running": [slot._asdict() for slot in self.running],
            "baseline_notes": self.baseline_notes,
            "environment": self.environment,
            "machines": self.machines,
            "results": [case.to_json() for case in self.results],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Run":
        cases: dict[str, CaseResult] = {}
        for case in map(CaseResult.from_json, take(data, "results", list)):
            if cases.setdefault(case.id, case) is not case:
                raise ValueError(f"{case.id} is there twice")
        machines = take(data, "machines", dict, {})
        return cls(
            started=take(data, "started", str, ""),
            environment=take(data, "environment", dict),
            cases=cases,
            # The minimal form has no times, and is complete.
            finished=take(data, "finished", str, None if "finished" in data else "at an unknown time"),
            halted=take(data, "halted", str, None),
            options=take_list(data, "options", str),
            planned=take_list(data, "planned", str),
            policy=Policy(
                take(data, "fail_on_known", bool, False),
                take(data, "strict", bool, False),
                frozenset(take_list(data, "required", str)),
            ),
            running=[
                Slot(*(take(slot, name, str, "") for name in Slot._fields))
                for slot in take_list(data, "running", dict)
            ],
            machines={name: take(machines, name, dict) for name in machines},
            baseline_notes=take_list(data, "baseline_notes", str),
        )

"""A run's results, as results.json holds them."""

from dataclasses import asdict, dataclass, field
from typing import Any

from hip_regress._catalogue.catalogue import id_order
from hip_regress._results.verdict import Outcome
from hip_regress._symptoms import Symptom

FORMAT = 1


@dataclass(frozen=True)
class VariantResult:
    name: str  # empty if the case has no variants
    control: bool
    outcome: Outcome
    observed: str  # "correct", "failed", "unsupported" or "error", whatever was expected
    symptom: Symptom | None = None
    note: str = ""
    runs: int = 1
    failures: int = 0
    race: bool = False
    seconds: float = 0.0
    evidence: str | None = None  # a folder, relative to results.json

    @property
    def summary(self) -> str:
        words = [str(self.symptom)] if self.symptom else []
        if self.runs > 1 and self.observed in ("correct", "failed"):
            words.append(f"failed {self.failures} of {self.runs} runs")
        return "; ".join(filter(None, [*words, self.note]))

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "outcome": self.outcome.value,
            "symptom": self.symptom and self.symptom.to_json(),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "VariantResult":
        known = {name: data[name] for name in cls.__dataclass_fields__ if name in data}
        symptom = Symptom.from_json(data["symptom"]) if data.get("symptom") else None
        known.update(outcome=Outcome(data["outcome"]), symptom=symptom)
        return cls(**known)


@dataclass
class CaseResult:
    id: str
    title: str
    variants: list[VariantResult]
    environment: dict[str, Any] | None = None  # of the machine that ran it, where that is not the run's

    @property
    def decisive(self) -> VariantResult:
        """The worst variant. But a known symptom proves nothing while the control cannot run."""
        chosen = max(self.variants, key=lambda each: (each.outcome.severity, not each.control))
        if chosen.outcome is Outcome.KNOWN_BUG:
            blocked = (each for each in self.variants if each.control and each.outcome is Outcome.UNSUPPORTED)
            return next(blocked, chosen)
        return chosen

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
            "variants": [variant.to_json() for variant in self.variants],
            **({"environment": self.environment} if self.environment else {}),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "CaseResult":
        variants = [VariantResult.from_json(variant) for variant in data["variants"]]
        return cls(data["id"], data["title"], variants, data.get("environment"))


@dataclass
class Run:
    started: str
    environment: dict[str, Any] = field(default_factory=dict)
    cases: dict[str, CaseResult] = field(default_factory=dict)
    finished: str | None = None  # None until every chosen case has a result
    halted: str | None = None  # why it stopped early

    @property
    def results(self) -> list[CaseResult]:
        return [self.cases[id] for id in sorted(self.cases, key=id_order)]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "started": self.started,
            "finished": self.finished,
            "halted": self.halted,
            "environment": self.environment,
            "results": [case.to_json() for case in self.results],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Run":
        cases = {case["id"]: CaseResult.from_json(case) for case in data["results"]}
        return cls(data["started"], data["environment"], cases, data["finished"], data["halted"])

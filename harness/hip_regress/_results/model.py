"""A run's results, as results.json holds them. docs/reference/files.md is the schema."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.catalogue import id_order
from hip_regress._catalogue.editions import Span
from hip_regress._errors import Reason
from hip_regress._results.harm import harm_rank, has_wrong_data
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome, Policy
from hip_regress._words import Word

FORMAT = 1
REPLAY, REAL = "replay", "real"  # the sources of a workload's verdict
Environment = dict[str, Any]


class Slot(NamedTuple):
    """What one result is the result of."""

    id: str
    variant: str
    machine: str = ""

    def __str__(self) -> str:
        name = f"{self.id} [{self.variant}]" if self.variant else self.id
        return f"{name} on {self.machine}" if self.machine else name


@dataclass(frozen=True)
class VariantResult:
    name: str  # empty if the case has no variants
    control: bool
    outcome: Outcome
    observed: Observed
    symptom: Symptom | None = None
    note: str = ""
    runs: int = 1  # 0 if it was cut off
    failures: int = 0
    race: bool = False
    seconds: float = 0.0
    evidence: str | None = None  # a folder, relative to results.json
    under_test: bool = True  # False if a symptom came from the set-up
    other_symptoms: tuple[Symptom, ...] = ()  # of the other runs, and a run's further failures
    intermittent: tuple[Symptom, ...] = ()  # patterns on record as coming and going on this stack
    machine: str = ""  # a key of the run's `machines`
    reason: Reason | None = None  # why it was observed to be unsupported; an old file may not tell
    blocked_by: str | None = None  # the ID whose bug stopped it
    waiver: str | None = None  # the reason in the baseline's entry that accepts this failure or absence
    deliberate: bool = False  # it failed only in ways that are on record as intended
    due_to: tuple[str, ...] = ()  # the IDs that the catalogue blames for its failure
    resembles: tuple[str, ...] = ()  # the IDs that fit a private case's unexpected failure, the best first
    software: str = ""  # the version and origin of the real software that it ran

    @property
    def summary(self) -> str:
        words = [str(self.symptom)] if self.symptom else []
        if self.runs > 1 and self.observed.is_verdict:
            words.append(f"failed {self.failures} of {self.runs} runs")
        return "; ".join(filter(None, [*words, self.note]))

    @property
    def symptoms(self) -> tuple[Symptom, ...]:
        return (self.symptom, *self.other_symptoms) if self.symptom else ()

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "outcome": self.outcome.value,
            "observed": self.observed.value,
            "reason": self.reason and self.reason.value,
            "symptom": self.symptom and self.symptom.to_json(),
            "other_symptoms": [symptom.to_json() for symptom in self.other_symptoms],
            "intermittent": [symptom.to_json() for symptom in self.intermittent],
        }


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
        candidates = (
            blocked.get(variant.machine, variant) if variant.outcome is Outcome.KNOWN_BUG else variant
            for variant in sorted(self.variants, key=lambda result: -result.outcome.severity)
        )
        return max(
            candidates,
            key=lambda result: (result.outcome.severity, not result.control, has_wrong_data(result.symptoms)),
        )

    @property
    def outcome(self) -> Outcome:
        return self.decisive.outcome

    @property
    def symptoms(self) -> list[Symptom]:
        failed = (variant for variant in self.variants if variant.observed is Observed.FAILED)
        return [symptom for variant in failed for symptom in variant.symptoms]

    @property
    def gives_wrong_data(self) -> bool:
        return has_wrong_data(self.symptoms)

    def to_json(self) -> dict[str, Any]:
        decisive = self.decisive
        return {
            "id": self.id,
            "title": self.title,
            "outcome": decisive.outcome.value,
            "symptom": decisive.symptom and decisive.symptom.to_json(),
            "reason": decisive.reason and decisive.reason.value,
            "blocked_by": decisive.blocked_by,
            "summary": decisive.summary,
            "environment": self.environment,
            "variants": [variant.to_json() for variant in self.variants],
        }


class WorkloadVerdict(Word):
    """From best to worst."""

    WORKS = "works"
    AT_RISK = "at-risk"
    UNKNOWN = "unknown"
    LEAKS = "leaks"
    BROKEN = "broken"

    @property
    def severity(self) -> int:
        return list(WorkloadVerdict).index(self)

    @property
    def is_failure(self) -> bool:
        """Whether the replay itself went wrong."""
        return self in (WorkloadVerdict.LEAKS, WorkloadVerdict.BROKEN)


@dataclass(frozen=True)
class WorkloadCase:
    """A workload's replay, or a case that it depends on."""

    id: str
    variants: tuple[str, ...] = ()  # all that count; none if the catalogue lacked the case
    driver: str | None = None  # that it needs
    ipc_mode: str | None = None
    drm_before: str | None = None
    met_on: tuple[Span, ...] = ()  # the ranges of those of its bugs that count; if there is none, all do


@dataclass(frozen=True)
class WorkloadResult:
    name: str
    verdict: WorkloadVerdict
    because: tuple[str, ...] = ()  # the IDs to blame
    unchecked: tuple[str, ...] = ()  # the IDs that gave no evidence, in some variant
    intermittent: tuple[str, ...] = ()  # the IDs that passed, though they may come and go on this stack
    required: bool = False
    software: str = ""
    replay: WorkloadCase | None = None
    depends_on: tuple[WorkloadCase, ...] = ()
    turn_off: str | None = None
    workarounds: tuple[str, ...] = ()
    depends_on_host: str | None = None
    version: str | None = None  # of the software, if its calls differ between versions
    version_from: str | None = None  # "named", "installed" or "newest"
    source: str = REPLAY  # or REAL, where the case in `replay` runs the software itself
    must_free: bool = False
    leaks: str | None = None  # when it loses memory, if it does
    loss: str | None = None  # how much and when, in words, where the verdict is `leaks`
    wrong_data: bool = False
    risks: tuple[str, ...] = ()  # what would put it at risk, where the verdict is `leaks`

    @property
    def rank(self) -> tuple[bool, int]:
        """The worst has the lowest."""
        return not self.wrong_data, -self.verdict.severity

    def counted(self, results: Sequence[VariantResult]) -> list[VariantResult]:
        """Those of the replay's results that are about this version of the software."""
        names = self.replay.variants if self.replay else ()
        return [result for result in results if self.version is None or result.name in names]

    @property
    def lacks_required_evidence(self) -> bool:
        """One that is broken or leaks fails --require by its replay, which is a required ID."""
        is_open = bool(self.unchecked) or self.verdict is WorkloadVerdict.UNKNOWN
        return self.required and is_open and not self.verdict.is_failure

    def to_json(self) -> dict[str, Any]:
        cases = {"replay": self.replay and vars(self.replay), "depends_on": [*map(vars, self.depends_on)]}
        return vars(self) | cases | {"verdict": self.verdict.value}

    @property
    def replay_may_be_lucky(self) -> bool:
        """Whether the replay passed on a stack where its bug comes and goes."""
        return self.replay is not None and self.replay.id in self.intermittent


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
    # By ID. A required ID has all its variants here, even those that -k left out.
    planned_variants: dict[str, list[str]] = field(default_factory=dict)
    excluded: list[str] = field(default_factory=list)  # the IDs that --exclude left out
    workloads: list[WorkloadResult] = field(default_factory=list)  # those whose replay was planned

    @property
    def results(self) -> list[CaseResult]:
        return [self.cases[id] for id in sorted(self.cases, key=id_order)]

    @property
    def worst_first(self) -> list[CaseResult]:
        return sorted(self.results, key=lambda case: harm_rank(case.symptoms))

    @property
    def missing(self) -> list[Slot]:
        """What was planned or required, and has no result. An ID with none at all is named once."""
        slots = []
        for id in sorted({*self.planned, *self.planned_variants, *self.policy.required}, key=id_order):
            if id in self.cases:
                done = {variant.name for variant in self.cases[id].variants}
                slots += [Slot(id, name) for name in self.planned_variants.get(id, ()) if name not in done]
                # An old file has no planned variants, but a control alone is never the whole case.
                only_controls = all(variant.control for variant in self.cases[id].variants)
                if only_controls and id in self.policy.required and id not in self.planned_variants:
                    slots.append(Slot(id, ""))
            else:
                slots.append(Slot(id, ""))
        return slots

    def rejects(self, case: CaseResult) -> bool:
        return any(self.policy.rejects(case.id, variant.outcome, variant.name) for variant in case.variants)

    def is_unexpected(self, case: CaseResult) -> bool:
        return case.outcome is Outcome.ERROR or self.rejects(case)

    def to_json(self) -> dict[str, Any]:
        return self.heading() | {"results": [case.to_json() for case in self.results]}

    def heading(self) -> dict[str, Any]:
        """All that results.json holds before the cases."""
        return {
            "format": FORMAT,
            "started": self.started,
            "finished": self.finished,
            "halted": self.halted,
            "options": self.options,
            "planned": self.planned,
            "planned_variants": self.planned_variants,
            "excluded": self.excluded,
            "fail_on_known": self.policy.fail_on_known,
            "strict": self.policy.strict,
            "required": sorted(self.policy.required, key=id_order),
            "spared": sorted(self.policy.spared),
            "running": [slot._asdict() for slot in self.running],
            "baseline_notes": self.baseline_notes,
            "environment": self.environment,
            "machines": self.machines,
            "workloads": [workload.to_json() for workload in self.workloads],
        }

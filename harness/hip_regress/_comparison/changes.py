"""What changed between two nights, and whether for the worse. It compares what was observed."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

from hip_regress._calls.sameness import new_failures
from hip_regress._calls.symptoms import Crash, Hang, Symptom, Wrong
from hip_regress._catalogue.catalogue import id_order
from hip_regress._results.chance import fails_more_often, may_be_chance
from hip_regress._results.harm import harm_rank, has_wrong_data
from hip_regress._results.model import CaseResult, VariantResult, WorkloadResult
from hip_regress._results.nights import Column, Night, pair
from hip_regress._results.stacks import Difference, all_differences, stack_differences
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import RACES_TO_BE_FIXED, Outcome


class ChangeKind(Enum):
    """From worst to best."""

    FAILING = "newly failing"
    SYMPTOM = "changed symptom"
    UNSUPPORTED = "newly unsupported"
    NO_VERDICT = "newly without a verdict"
    GONE = "no longer run"
    EXCLUDED = "newly excluded"
    REASON = "unsupported for another reason"
    CHANCE = "may be luck"
    ADDED = "newly run"
    FIXED = "newly fixed"


_ARRIVING_AT = {
    Observed.FAILED: ChangeKind.FAILING,
    Observed.UNSUPPORTED: ChangeKind.UNSUPPORTED,
    Observed.ERROR: ChangeKind.NO_VERDICT,
    Observed.CORRECT: ChangeKind.FIXED,
}


class _Judgement(NamedTuple):
    kind: ChangeKind
    worse: bool = False
    note: str = ""
    waived: bool = False


@dataclass(frozen=True)
class Change:
    """How one ID changed. Where its variants changed in different ways, the worst way stands for it."""

    id: str
    title: str
    kind: ChangeKind
    worse: bool
    note: str
    waived: bool  # it would be worse, but for a baseline's entry
    old: VariantResult | None  # the first of the variants that changed in this way
    new: VariantResult | None
    variants: tuple[str, ...] = ()  # empty if it holds for them all
    others: tuple["Change", ...] = ()  # the other ways

    @property
    def before(self) -> str:
        return describe(self.old)

    @property
    def after(self) -> str:
        return describe(self.new)

    @property
    def symptoms(self) -> tuple[Symptom, ...]:
        return self.new.symptoms if self.new else ()

    def rank(self) -> tuple[bool, bool, int, int]:
        """The worst change has the lowest."""
        is_gravest = self.worse and has_wrong_data(self.symptoms)
        return not self.worse, not is_gravest, list(ChangeKind).index(self.kind), harm_rank(self.symptoms)


class WorkloadChange(NamedTuple):
    """It only sums up changes of IDs, and those decide whether anything got worse."""

    name: str
    old: WorkloadResult | None
    new: WorkloadResult | None


@dataclass(frozen=True)
class Comparison:
    old: Column | None
    new: Column | None
    heading: str
    same_stack: bool
    environment: list[Difference] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)  # one for each ID that changed, the worst first

    @property
    def worse(self) -> list[str]:
        return worse_ids([self])

    @property
    def workloads(self) -> list[WorkloadChange]:
        """Those with another verdict, or other IDs to blame. The worst comes first."""
        if self.old is None or self.new is None:
            return []
        old, new = (
            {workload.name: workload for workload in side.run.workloads} for side in (self.old, self.new)
        )
        both = (WorkloadChange(name, old.get(name), new.get(name)) for name in new | old)
        changed = (change for change in both if _workload_gist(change.old) != _workload_gist(change.new))
        return sorted(changed, key=lambda change: change.new.rank if change.new else (True, 1))

    @property
    def waived(self) -> list[str]:
        ids = (change.id for change in self.changes if any(way.waived for way in (change, *change.others)))
        return sorted(ids, key=id_order)


def worse_ids(comparisons: Iterable[Comparison]) -> list[str]:
    """Those that now give wrong data come first."""
    worse = (change for comparison in comparisons for change in comparison.changes if change.worse)
    ordered = sorted(worse, key=lambda change: (not has_wrong_data(change.symptoms), id_order(change.id)))
    return list(dict.fromkeys(change.id for change in ordered))


def compare(old: Night, new: Night) -> list[Comparison]:
    return [_comparison(old, new, *columns) for columns in pair(old, new)]


def _comparison(old_night: Night, new_night: Night, old: Column | None, new: Column | None) -> Comparison:
    headings = [night.heading(column) for night, column in ((old_night, old), (new_night, new)) if column]
    before, after = (column.run.cases if column else {} for column in (old, new))
    sides = (old.run.environment, new.run.environment) if old and new else ({}, {})
    same_stack, excluded = not stack_differences(*sides), set(new.run.excluded if new else ())
    changes = [
        change
        for id in sorted(before.keys() | after.keys(), key=id_order)
        if (change := _case_change(before.get(id), after.get(id), same_stack, id in excluded))
    ]
    heading = " -> ".join(dict.fromkeys(headings))
    return Comparison(
        old, new, heading, same_stack, all_differences(*sides), sorted(changes, key=Change.rank)
    )


def _case_change(
    old: CaseResult | None, new: CaseResult | None, same_stack: bool, excluded: bool
) -> Change | None:
    case = new or old
    assert case is not None
    before, after = _by_variant(old, new), _by_variant(new, old)
    both = before | after
    ways: dict[object, Change] = {}
    for name in both:
        was, now = before.get(name), after.get(name)
        judged = _Judgement(ChangeKind.EXCLUDED) if excluded and new is None else _judge(was, now, same_stack)
        if judged:
            judged = _waive(judged, was, now)
            way = judged, _gist(was), _gist(now)
            change = ways.get(way) or Change(case.id, case.title, *judged, was, now)
            ways[way] = replace(change, variants=(*change.variants, name) if name else ())
    if not ways:
        return None
    worst, *others = sorted(ways.values(), key=Change.rank)
    ordinary = {name for name, result in both.items() if not result.control}
    is_whole = not others and set(worst.variants) in (ordinary, set(both))
    return replace(worst, variants=() if is_whole else worst.variants, others=tuple(others))


def _gist(result: VariantResult | None) -> object:
    """Variants that agree in this share a line, though their amounts differ."""
    if result is None:
        return None
    kinds = frozenset(symptom.pattern() for symptom in result.symptoms)
    return result.observed, kinds, result.reason, result.blocked_by, result.waiver


def _workload_gist(result: WorkloadResult | None) -> object:
    return result and (result.verdict, result.because)


def _by_variant(case: CaseResult | None, other: CaseResult | None) -> dict[str, VariantResult]:
    if case is None:
        return {}
    own = {variant.name: variant for variant in case.variants}
    # With no variant in common, as against the minimal form, only the cases as wholes can be compared.
    return {"": case.decisive} if other and own.keys().isdisjoint(v.name for v in other.variants) else own


def describe(result: VariantResult | None) -> str:
    if result is None:
        return "not run"
    count = f" ({result.failures} of {result.runs} runs failed)" if result.runs > 1 else ""
    if result.observed is Observed.CORRECT:
        return f"correct{count}"
    if result.observed is Observed.FAILED:
        return f"{' and '.join(map(str, result.symptoms)) or 'failed'}{count}"
    state = "no verdict" if result.observed is Observed.ERROR else "unsupported"
    why = f"blocked by {result.blocked_by}" if result.blocked_by else result.reason
    if why and why not in result.note:
        state += f" ({why})"
    return f"{state}: {result.note}" if result.note else state


def _judge(old: VariantResult | None, new: VariantResult | None, same_stack: bool) -> _Judgement | None:
    was_correct = old is not None and old.observed is Observed.CORRECT
    if new is None:
        return _Judgement(ChangeKind.GONE, was_correct)
    if old and old.observed.is_verdict and new.observed.is_verdict:
        return _judge_verdicts(old, new, same_stack)
    if new.observed is Observed.FAILED and not _was_on_record(new, same_stack):
        return _Judgement(ChangeKind.FAILING, True, "nothing shows that it failed before")
    if old is None:
        return _Judgement(ChangeKind.ADDED)
    if old.observed is not new.observed:
        return _Judgement(_ARRIVING_AT[new.observed], was_correct)
    if new.observed is Observed.UNSUPPORTED and _reasons_differ(old, new):
        return _Judgement(ChangeKind.REASON)
    return None


def _judge_verdicts(old: VariantResult, new: VariantResult, same_stack: bool) -> _Judgement | None:
    # The minimal form of results.json need not give a symptom.
    if old.observed is new.observed and not (old.symptoms and new_failures(old.symptoms, new.symptoms)):
        if _fails_earlier(old, new):
            return _Judgement(ChangeKind.SYMPTOM, True, "it now fails outside the step under test")
        return (
            _Judgement(ChangeKind.SYMPTOM, True, "it fails more often")
            if fails_more_often(new, old)
            else None
        )
    if may_be_chance(old, new, same_stack):
        return _Judgement(
            ChangeKind.CHANCE, note="a known intermittent failure; --repeat 20 on both sides can tell"
        )
    if old.observed is new.observed:
        if harm := _further_harm(old, new, same_stack):
            return _Judgement(ChangeKind.SYMPTOM, True, harm)
        return _Judgement(ChangeKind.SYMPTOM, note="a race fails in many ways" if new.race else "")
    passing, failing = (old, new) if old.observed is Observed.CORRECT else (new, old)
    note = "a race: the pass may be luck" if failing.race and passing.runs < RACES_TO_BE_FIXED else ""
    return _Judgement(_ARRIVING_AT[new.observed], passing is old, note)


def _further_harm(old: VariantResult, new: VariantResult, same_stack: bool) -> str | None:
    """Why one failure is worse than the different one before it, if it is."""
    fresh = new_failures(old.symptoms, new.symptoms)
    if any(isinstance(symptom, Wrong) for symptom in fresh):
        return "it now gives a wrong result"
    if _is_fatal(new) and not _is_fatal(old):
        return "it now hangs or crashes"
    if _fails_earlier(old, new):
        return "it now fails outside the step under test"
    if new.under_test and not old.under_test and not _was_on_record(new, same_stack):
        return "the old run did not reach the step under test"
    if not new.race and not new_failures(new.symptoms, old.symptoms):
        return "it fails as before, and in another way too"
    if fails_more_often(new, old):
        return "it fails more often"
    return "no bug or baseline explains the new failure" if new.outcome.is_unexplained else None


def _fails_earlier(old: VariantResult, new: VariantResult) -> bool:
    """Beside a known bug, what came from outside the step under test was a blocker's doing."""
    return old.under_test and not new.under_test and new.outcome is not Outcome.KNOWN_BUG


def _is_fatal(result: VariantResult) -> bool:
    return any(isinstance(symptom, Hang | Crash) for symptom in result.symptoms)


def _was_on_record(new: VariantResult, same_stack: bool) -> bool:
    """A bug that is on record for an unchanged stack was there before, whether or not that run saw it."""
    return same_stack and new.outcome is Outcome.KNOWN_BUG


def _reasons_differ(old: VariantResult, new: VariantResult) -> bool:
    if old.reason and new.reason:
        return (old.reason, old.blocked_by) != (new.reason, new.blocked_by)
    return bool(old.note and new.note) and old.note != new.note


def _waive(judged: _Judgement, old: VariantResult | None, new: VariantResult | None) -> _Judgement:
    if not judged.worse or new is None or new.waiver is None:
        return judged
    # An entry that accepts an occasional failure does not accept that it has become more frequent.
    if old and old.failures and new.intermittent and fails_more_often(new, old):
        return judged
    return _Judgement(judged.kind, False, f"waived by the baseline: {new.waiver}", waived=True)

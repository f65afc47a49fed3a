"""What changed between two nights. It compares what was observed, whatever was expected."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum

from hip_regress._calls.symptoms import Crash, Hang
from hip_regress._catalogue.catalogue import id_order
from hip_regress._results.chance import all_match, fails_more_often, patterns
from hip_regress._results.model import CaseResult, VariantResult
from hip_regress._results.nights import Column, Night, pair
from hip_regress._results.stacks import Difference, all_differences, stack_differences
from hip_regress._results.verdict import RACES_TO_BE_FIXED, Outcome


class Kind(Enum):
    """In the order of the report."""

    FAILING = "newly failing"
    UNSUPPORTED = "newly unsupported"
    NO_VERDICT = "newly without a verdict"
    GONE = "no longer run"
    SYMPTOM = "changed symptom"
    FIXED = "newly fixed"
    LUCK = "may be luck"
    ADDED = "newly run"


_ARRIVING_AT = {
    "failed": Kind.FAILING,
    "unsupported": Kind.UNSUPPORTED,
    "error": Kind.NO_VERDICT,
    "correct": Kind.FIXED,
}


@dataclass(frozen=True)
class Change:
    id: str
    title: str
    kind: Kind
    worse: bool
    before: str
    after: str
    note: str = ""
    variants: tuple[str, ...] = ()  # empty if it holds for them all


@dataclass(frozen=True)
class Comparison:
    old: Column | None
    new: Column | None
    heading: str
    environment: list[Difference] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)

    @property
    def worse(self) -> list[str]:
        return sorted({change.id for change in self.changes if change.worse}, key=id_order)


def compare(old: Night, new: Night) -> list[Comparison]:
    return [_comparison(old, new, *columns) for columns in pair(old, new)]


def _comparison(old_night: Night, new_night: Night, old: Column | None, new: Column | None) -> Comparison:
    headings = [night.heading(column) for night, column in ((old_night, old), (new_night, new)) if column]
    before, after = (column.run.cases if column else {} for column in (old, new))
    sides = (old.run.environment, new.run.environment) if old and new else ({}, {})
    same_stack = not stack_differences(*sides)
    changes = [
        change
        for id in sorted(before.keys() | after.keys(), key=id_order)
        for change in _case_changes(before.get(id), after.get(id), same_stack)
    ]
    changes.sort(key=lambda change: list(Kind).index(change.kind))
    return Comparison(old, new, " -> ".join(dict.fromkeys(headings)), all_differences(*sides), changes)


def _case_changes(old: CaseResult | None, new: CaseResult | None, same_stack: bool) -> Iterator[Change]:
    case = new or old
    assert case is not None
    before, after = ({each.name: each for each in side.variants} if side else {} for side in (old, new))
    if not (old and new) or not before.keys() & after.keys():
        # The whole case came or went, or has other variants now.
        before, after = ({"": side.decisive} if side else {} for side in (old, new))
    names = list(before | after)
    found: dict[Change, list[str]] = {}
    for name in names:
        if judged := _judge(before.get(name), after.get(name), same_stack):
            kind, worse, note = judged
            words = describe(before.get(name)), describe(after.get(name))
            found.setdefault(Change(case.id, case.title, kind, worse, *words, note), []).append(name)
    # Variants that changed in one way make one line, though their amounts differ.
    merged: dict[tuple[Kind, bool, str], tuple[Change, list[str]]] = {}
    for change, own in found.items():
        merged.setdefault((change.kind, change.worse, change.note), (change, []))[1].extend(own)
    ordinary = {name for name in names if not (before | after)[name].control}
    for change, own in merged.values():
        yield replace(change, variants=() if set(own) in (ordinary, set(names)) else tuple(own))


def describe(result: VariantResult | None) -> str:
    if result is None:
        return "not run"
    count = f" ({result.failures} of {result.runs} runs failed)" if result.runs > 1 else ""
    if result.observed == "correct":
        return f"correct{count}"
    if result.observed == "failed":
        return f"{result.symptom or 'failed'}{count}"
    state = "unsupported" if result.observed == "unsupported" else "no verdict"
    return f"{state}: {result.note}" if result.note else state


def _judge(
    old: VariantResult | None, new: VariantResult | None, same_stack: bool
) -> tuple[Kind, bool, str] | None:
    """The kind of change, whether it is for the worse, and a caution."""
    if old is None:
        return Kind.ADDED, False, ""
    if new is None:
        return Kind.GONE, old.observed == "correct", ""
    if {old.observed, new.observed} <= {"correct", "failed"}:
        if old.observed == new.observed and (old.observed == "correct" or _same_failure(old, new)):
            more = fails_more_often(new, old)
            return (Kind.SYMPTOM, True, "it fails more often") if more else None
        if _may_be_luck(old, new, same_stack):
            return Kind.LUCK, False, "a known intermittent failure; --repeat 20 on both sides can tell"
    elif old.observed == new.observed:
        return None
    if old.observed == new.observed:
        return Kind.SYMPTOM, _is_fatal(new) and not _is_fatal(old), "a race fails in many ways" * new.race
    passing = next((each for each in (old, new) if each.observed == "correct"), None)
    unsure = passing and passing.runs < RACES_TO_BE_FIXED and any(e.race and e.failures for e in (old, new))
    note = "a race: the pass may be luck" if unsure else ""
    return _ARRIVING_AT[new.observed], old.observed == "correct", note


def _same_failure(old: VariantResult, new: VariantResult) -> bool:
    def covers(one: VariantResult, other: VariantResult) -> bool:
        return all_match(tuple(p for symptom in one.symptoms for p in patterns(symptom)), other.symptoms)

    if not old.symptoms or not new.symptoms:
        return True
    # The minimal form of results.json gives the kind alone.
    vague = new.symptom == type(new.symptoms[0])()
    return covers(old, new) or (vague and covers(new, old))


def _may_be_luck(old: VariantResult, new: VariantResult, same_stack: bool) -> bool:
    """Only failures on record as intermittent, for both stacks, or seen to be so, are excused."""
    if fails_more_often(old, new) or fails_more_often(new, old):
        return False
    seen = tuple(p for symptom in old.symptoms for p in patterns(symptom)) if old.failures < old.runs else ()
    symptoms = (*old.symptoms, *new.symptoms)
    before, now = all_match(old.intermittent, symptoms), all_match(new.intermittent, symptoms)
    # A baseline that expects a pass now has withdrawn the old record.
    on_record = now or (before and new.outcome is Outcome.KNOWN_BUG) if same_stack else before and now
    return on_record or all_match(seen, symptoms)


def _is_fatal(result: VariantResult) -> bool:
    return any(isinstance(symptom, Hang | Crash) for symptom in result.symptoms)

"""A site's baseline: what each case does there. It stands in for the catalogue's record."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from enum import Enum

from hip_regress._calls.sameness import all_match, patterns
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.variants import Variant
from hip_regress._results.model import Environment, Slot, VariantResult
from hip_regress._results.stacks import stack_differences
from hip_regress._verdicts.expectation import Expectation, Known
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome


class Expect(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True)
class Rule:
    """One entry of the file."""

    expect: Expect
    reason: str = ""
    symptoms: tuple[Symptom, ...] = ()
    intermittent: bool = False
    anywhere: bool = False
    expires: date | None = None  # its last day

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires < date.today()

    def override(self, recorded: Expectation) -> Expectation:
        note = f"baseline: {self.reason}; intermittent" if self.intermittent else f"baseline: {self.reason}"
        if self.expect is Expect.FAIL:
            known = Known(
                self.symptoms,
                note,
                certain=not self.intermittent,
                intermittent=self.intermittent,
                anywhere=self.anywhere,
            )
            return Expectation((known,), recorded.blockers, background=note, source="the baseline expects")
        elsewhere = (*recorded.elsewhere, *map(_as_history, recorded.known))
        if self.expect is Expect.PASS:
            # A blocker excuses nothing here, but the regression should name it.
            named = map(_as_history, recorded.blockers)
            return Expectation(
                elsewhere=(*named, *elsewhere), background="the baseline expects a pass", must_run=True
            )
        blockers = (Known(self.symptoms, note), *recorded.blockers)
        return Expectation((), blockers, elsewhere, "the baseline expects it to be unsupported")

    def waiver_for(self, outcome: Outcome) -> str | None:
        """Its reason, if this is the failure or the absence that it accepts."""
        accepted = {Expect.FAIL: Outcome.KNOWN_BUG, Expect.UNSUPPORTED: Outcome.UNSUPPORTED}
        return self.reason if accepted.get(self.expect) is outcome else None

    def outdated_by(self, result: VariantResult) -> str | None:
        if self.expect is Expect.FAIL and result.outcome is Outcome.FIXED:
            return "expects a failure, but it passes"
        if self.expect is Expect.FAIL and result.outcome is Outcome.UNSUPPORTED:
            return "expects a failure, but it is unsupported"
        if self.expect is Expect.UNSUPPORTED and result.outcome.is_correct:
            return "expects it to be unsupported, but it passes"
        return None


@dataclass(frozen=True)
class Baseline:
    name: str = ""
    rules: Mapping[Slot, Rule] = field(default_factory=dict)  # an empty variant stands for the whole ID
    stack: Environment = field(default_factory=dict)

    def rule_for(self, id: str, variant: Variant) -> tuple[Slot, Rule] | None:
        own, whole = Slot(id, variant.name), Slot(id, "")
        slot = own if own in self.rules else whole
        rule = self.rules.get(slot)
        # An ID's known failure does not excuse its control.
        if (
            rule is None
            or rule.expired
            or (slot != own and variant.is_control and rule.expect is Expect.FAIL)
        ):
            return None
        return slot, rule

    def stale(self, slot: Slot, why: str) -> str:
        return f"stale entry in {self.name}: {slot} {why}"

    def notes(self, catalogue: Catalogue, environment: Environment) -> list[str]:
        """What is out of date, whichever cases run."""
        notes = []
        if differences := stack_differences(self.stack, environment):
            notes.append(f"{self.name} was made on another stack: {', '.join(map(str, differences))}")
        for slot, rule in self.rules.items():
            entry = catalogue.get(slot.id)
            if entry is None:
                notes.append(self.stale(slot, "names no reproducer; remove it, or give --cases"))
            elif slot.variant not in ("", *(variant.name for variant in entry.variants)):
                notes.append(self.stale(slot, "names no variant of that case"))
            elif rule.expired:
                notes.append(self.stale(slot, f"expired on {rule.expires}, so the catalogue applies"))
        return notes


def rule_accepting(result: VariantResult) -> Rule | None:
    """None for a result without a verdict, or a failure without a symptom."""
    seen = tuple(dict.fromkeys(pattern for symptom in result.symptoms for pattern in patterns(symptom)))
    if result.observed is Observed.UNSUPPORTED:
        return Rule(Expect.UNSUPPORTED, result.note or "unsupported on this stack", seen)
    if result.observed is Observed.CORRECT:
        if not result.intermittent:
            return Rule(Expect.PASS, f"it passed {result.runs} times" if result.runs > 1 else "it passed")
        reason = 'it passed, but is on record as intermittent; expect = "pass" alone would gate on it'
        return Rule(Expect.FAIL, reason, result.intermittent, intermittent=True)
    if result.observed is Observed.ERROR or not seen:
        return None
    on_record = all_match(result.intermittent, result.symptoms)
    known = result.note.removeprefix("baseline: ") if result.outcome is Outcome.KNOWN_BUG else ""
    return Rule(
        Expect.FAIL,
        known.removesuffix("; intermittent") or "it already failed when this baseline was made",
        result.intermittent if on_record else seen,
        intermittent=on_record or result.failures < result.runs,
        anywhere=not result.under_test,
    )


def _as_history(known: Known) -> Known:
    """A record that the baseline overrides, worded to follow "on record for"."""
    return replace(known, note=f"this stack ({known.note})")

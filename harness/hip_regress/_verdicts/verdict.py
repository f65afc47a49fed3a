"""The verdict, a pure function of what was observed and what was expected, and which verdicts fail a run."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from hip_regress._calls.sameness import same_failure
from hip_regress._calls.symptoms import Symptom
from hip_regress._errors import Reason
from hip_regress._verdicts.expectation import Expectation
from hip_regress._verdicts.observation import Lead, Observation
from hip_regress._words import Word

# A race that passed fewer times than this may have done so by chance.
RACES_TO_BE_FIXED = 10


class Outcome(Word):
    """From best to worst."""

    PASSED = "passed"
    NOT_REPRODUCED = "not-reproduced"
    FIXED = "fixed"
    UNSUPPORTED = "unsupported"
    KNOWN_BUG = "known-bug"
    ERROR = "error"
    CHANGED = "changed"
    REGRESSION = "regression"

    @property
    def severity(self) -> int:
        return list(Outcome).index(self)

    @property
    def is_unexplained(self) -> bool:
        """It is a failure for which no bug and no baseline accounts."""
        return self in (Outcome.CHANGED, Outcome.REGRESSION)

    @property
    def is_correct(self) -> bool:
        return self.severity <= Outcome.FIXED.severity


class Verdict(NamedTuple):
    outcome: Outcome
    note: str = ""
    reason: Reason | None = None  # why it is unsupported
    blocked_by: str | None = None
    by_chance: bool = False  # a failure was excused by a bug that strikes other cases only now and then


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=lambda outcome: outcome.severity)


def settle(seen: Observation, expected: Expectation, runs: int = 1) -> tuple[Observation, Verdict]:
    """The worst of what one run did, with its other failures as `further`, and the verdict.

    So a known bug hides nothing. A further failure that another ID's bug explains is only noted.
    """
    first = replace(seen, further=())
    judged, notes = [(first, judge(first, expected, runs))], []
    by_chance = judged[0][1].by_chance
    for failure in seen.further:
        # The first failure over again, in another process, is as much under test as the first.
        again = first.under_test and same_failure(first.symptom, failure.symptom)
        failure = replace(failure, under_test=failure.under_test or again, raced=seen.raced, halt=seen.halt)
        verdict = judge(failure, expected, runs)
        by_chance |= verdict.by_chance
        if verdict.outcome is Outcome.UNSUPPORTED:
            notes.append(f"also {failure.symptom}, {verdict.note}")
        else:
            judged.append((failure, verdict))
    decisive, verdict = max(judged, key=lambda pair: pair[1].outcome.severity)
    others = [pair for pair in judged if pair[0] is not decisive]
    notes += [f"also {failure.error or failure.symptom} ({other.outcome})" for failure, other in others]
    further = tuple(
        failure for failure, other in others if failure.symptom and other.outcome is not Outcome.UNSUPPORTED
    )
    note = "; ".join(filter(None, [verdict.note, *notes]))
    return replace(decisive, further=further), verdict._replace(note=note, by_chance=by_chance)


def judge(seen: Observation, expected: Expectation, runs: int = 1) -> Verdict:
    """Of one failure, or none. `runs` is how many times in all the case was run."""
    if seen.error:
        return Verdict(Outcome.ERROR, seen.error)
    if seen.unsupported and expected.must_run:
        return Verdict(
            Outcome.REGRESSION, f"now unsupported: {seen.unsupported}; {expected.background}", seen.reason
        )
    if seen.unsupported:
        return Verdict(Outcome.UNSUPPORTED, seen.unsupported, seen.reason)
    if seen.symptom:
        return _judge_failure(seen.symptom, seen.under_test, seen.lead, expected)
    if not expected.known:
        return Verdict(Outcome.PASSED)
    if not any(known.certain for known in expected.known):
        return Verdict(Outcome.NOT_REPRODUCED, f"on record: {_recorded(expected)} ({expected.known[0].note})")
    if seen.raced and runs < RACES_TO_BE_FIXED:
        hint = f"a race can pass by luck; --repeat {RACES_TO_BE_FIXED} tells whether it is fixed"
        return Verdict(Outcome.NOT_REPRODUCED, hint)
    return Verdict(Outcome.FIXED, f"{expected.source}: {_recorded(expected)}")


def _judge_failure(symptom: Symptom, under_test: bool, lead: Lead, expected: Expectation) -> Verdict:
    for known in expected.known:
        if (under_test or known.anywhere) and known.matches(symptom):
            return Verdict(Outcome.KNOWN_BUG, known.note)
    if blockers := [
        blocker for blocker in expected.blockers if blocker.matches(symptom) and blocker.follows(lead)
    ]:
        # One without an ID is a baseline's, which says that the site's stack lacks the feature.
        id = next((blocker.id for blocker in blockers if blocker.id), None)
        reason, by_chance = (
            Reason.BLOCKED if id else Reason.ABSENT,
            all(blocker.intermittent for blocker in blockers),
        )
        return Verdict(Outcome.UNSUPPORTED, blockers[0].note, reason, id, by_chance)
    if under_test and expected.known:
        return Verdict(Outcome.CHANGED, f"{expected.source}: {_recorded(expected)}")
    notes = [] if under_test else ["outside the step under test"]
    same = [known for known in expected.elsewhere if known.matches(symptom)]
    if same:
        notes.append(f"on record for {same[-1].note}")
    elif expected.elsewhere:
        other = expected.elsewhere[-1]
        notes.append(f"the nearest record is {other.symptoms[0]}, for {other.note}")
    elif not expected.known:
        notes.append("no failure is on record")
    return Verdict(Outcome.REGRESSION, "; ".join(filter(None, [*notes, expected.background])))


def _recorded(expected: Expectation) -> str:
    return " or ".join(str(symptom) for known in expected.known for symptom in known.symptoms)


@dataclass(frozen=True)
class Policy:
    fail_on_known: bool = False
    strict: bool = False
    required: frozenset[str] = frozenset()
    # The ID and name of each variant that is not required, since it replays another version of the software.
    spared: frozenset[tuple[str, str]] = frozenset()

    def requires(self, id: str, variant: str) -> bool:
        return id in self.required and (id, variant) not in self.spared

    def rejects(self, id: str, outcome: Outcome, variant: str = "") -> bool:
        """Whether this verdict fails the run. An error is no verdict."""
        return (
            outcome.is_unexplained
            or (outcome is Outcome.KNOWN_BUG and self.fail_on_known)
            or (outcome is Outcome.FIXED and self.strict)
            or (self.requires(id, variant) and outcome in (Outcome.KNOWN_BUG, Outcome.UNSUPPORTED))
        )

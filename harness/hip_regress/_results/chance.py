"""Tells a change of behaviour from the chance that races and intermittent bugs are subject to."""

from collections.abc import Iterable
from math import ceil, exp, lgamma, log
from typing import Protocol

from hip_regress._calls.sameness import all_match, new_failures
from hip_regress._calls.symptoms import Symptom
from hip_regress._results.model import VariantResult
from hip_regress._verdicts.expectation import Expectation
from hip_regress._verdicts.verdict import RACES_TO_BE_FIXED, Outcome

# With about ten intermittent results a night, a false alarm comes less than once in three months.
_SIGNIFICANT = 0.001
# An intermittent bug may be this rare on another machine, however often it showed on ours.
_ASSUMED_RATE = 0.1


def intermittent_symptoms(expected: Expectation) -> tuple[Symptom, ...]:
    return tuple(symptom for known in expected.known if known.intermittent for symptom in known.symptoms)


def may_be_chance(old: VariantResult, new: VariantResult, same_stack: bool) -> bool:
    """Only failures on record as intermittent, for both stacks, or seen to be so, are excused."""
    if fails_more_often(old, new) or fails_more_often(new, old):
        return False
    symptoms = (*old.symptoms, *new.symptoms)
    before, now = all_match(old.intermittent, symptoms), all_match(new.intermittent, symptoms)
    # A baseline that expects a pass now has withdrawn the old record.
    on_record = now or (before and new.outcome is Outcome.KNOWN_BUG) if same_stack else before and now
    seen_to_vary = (
        bool(old.symptoms) and old.failures < old.runs and not new_failures(old.symptoms, new.symptoms)
    )
    return on_record or seen_to_vary


class Count(Protocol):
    @property
    def runs(self) -> int: ...
    @property
    def failures(self) -> int: ...


def fails_more_often(one: Count, other: Count) -> bool:
    """Whether `one` does, beyond chance: Fisher's exact test, one-sided."""
    failures = one.failures + other.failures
    whole = _log_choose(one.runs + other.runs, failures)
    chance = 0.0
    for count in range(one.failures, min(failures, one.runs) + 1):
        chance += exp(_log_choose(one.runs, count) + _log_choose(other.runs, failures - count) - whole)
    return one.failures * other.runs > other.failures * one.runs and chance < _SIGNIFICANT


def runs_to_rule_out(counts: Iterable[Count], is_intermittent: bool) -> int:
    """After so many passes in a row, a failure as rare as the rarest of these is gone beyond chance.

    Each count is of a stack that has the failure, so one without any tells how rare it can be.
    """
    # Counting one more pass keeps a failure in one run of one from looking certain.
    rates = [max(count.failures, 1) / (count.runs + 1) for count in counts]
    rarest = min([*rates, _ASSUMED_RATE if is_intermittent else 0.5])
    return max(RACES_TO_BE_FIXED, ceil(log(_SIGNIFICANT) / log(1 - rarest)))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)

"""Tells a change of behaviour from the chance that races and intermittent bugs are subject to."""

from dataclasses import replace
from math import exp, lgamma

from hip_regress._calls.symptoms import Crash, Hang, Symptom
from hip_regress._results.expectation import Expectation
from hip_regress._results.model import VariantResult

# With about ten intermittent results a night, a false alarm comes less than once in three months.
_SIGNIFICANT = 0.001


def intermittent_symptoms(expected: Expectation) -> tuple[Symptom, ...]:
    return tuple(symptom for known in expected.known if known.intermittent for symptom in known.symptoms)


def patterns(symptom: Symptom) -> list[Symptom]:
    """What the same failure would match next time. In a race, other threads may be caught in other calls."""
    pattern = symptom.pattern()
    if isinstance(symptom, Hang | Crash) and isinstance(pattern, Hang | Crash):
        return [pattern, *(replace(pattern, call=call) for call in symptom.other_calls)]
    return [pattern]


def all_match(expected: tuple[Symptom, ...], seen: tuple[Symptom, ...]) -> bool:
    return bool(seen) and all(any(pattern.matches(each) for pattern in expected) for each in seen)


def fails_more_often(one: VariantResult, other: VariantResult) -> bool:
    """Whether `one` does, beyond chance: Fisher's exact test, one-sided."""
    failures = one.failures + other.failures
    whole = _log_choose(one.runs + other.runs, failures)
    chance = 0.0
    for count in range(one.failures, min(failures, one.runs) + 1):
        chance += exp(_log_choose(one.runs, count) + _log_choose(other.runs, failures - count) - whole)
    return one.failures * other.runs > other.failures * one.runs and chance < _SIGNIFICANT


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)

"""Whether two failures are the same one. Whatever compares runs, releases or records asks here."""

from collections.abc import Sequence
from dataclasses import replace

from hip_regress._calls.symptoms import Crash, Hang, Symptom


def patterns(symptom: Symptom) -> list[Symptom]:
    """What the same failure would match next time. In a race, other threads may be caught in other calls."""
    pattern = symptom.pattern()
    if isinstance(symptom, Hang | Crash) and isinstance(pattern, Hang | Crash):
        return [pattern, *(replace(pattern, call=call) for call in symptom.other_calls)]
    return [pattern]


def same_failure(one: Symptom | None, other: Symptom | None) -> bool:
    """Amounts and processes do not count, nor does what one of them leaves unsaid. None is no failure."""
    if one is None or other is None:
        return one is other
    return any(pattern.matches(b) for a, b in ((one, other), (other, one)) for pattern in patterns(a))


def new_failures(before: Sequence[Symptom], now: Sequence[Symptom]) -> list[Symptom]:
    return [each for each in now if not any(same_failure(earlier, each) for earlier in before)]


def all_match(expected: Sequence[Symptom], seen: Sequence[Symptom]) -> bool:
    """Whether something was seen, and one of the `expected` patterns covers each part of it."""
    return bool(seen) and all(any(pattern.matches(each) for pattern in expected) for each in seen)

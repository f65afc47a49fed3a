"""Whether two failures are the same one. Whatever compares runs, records, findings or bugs asks here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hip_regress._calls.functions import family_of, is_gpu_call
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


def may_be(on_record: Symptom, seen: Symptom) -> bool:
    """The same rule for another program's failure: functions that are alike count as one."""
    is_outside_any_call = isinstance(seen, Hang | Crash) and not seen.call
    if is_outside_any_call and getattr(on_record, "call", None) and not is_in_own_code(on_record):
        return False
    return same_failure(_in_general(on_record), _in_general(seen))


def is_in_own_code(symptom: Symptom) -> bool:
    return isinstance(symptom, Crash) and symptom.call not in (None, "exit") and not is_gpu_call(symptom.call)


def _in_general(symptom: Symptom) -> Symptom:
    if is_in_own_code(symptom):
        return replace(symptom, call="read")  # type: ignore[call-arg]
    names = {name: getattr(symptom, name, None) for name in ("call", "what")}
    families: dict[str, Any] = {name: family_of(value) for name, value in names.items() if value}
    if isinstance(symptom, Hang | Crash):
        families["other_calls"] = tuple(map(family_of, symptom.other_calls))
    return replace(symptom, **families)


def new_failures(before: Sequence[Symptom], now: Sequence[Symptom]) -> list[Symptom]:
    return [symptom for symptom in now if not any(same_failure(earlier, symptom) for earlier in before)]


def all_match(expected: Sequence[Symptom], seen: Sequence[Symptom]) -> bool:
    """Whether something was seen, and one of the `expected` patterns covers each part of it."""
    return bool(seen) and all(any(pattern.matches(symptom) for pattern in expected) for symptom in seen)

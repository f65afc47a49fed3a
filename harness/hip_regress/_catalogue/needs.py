"""What a program must do to meet a known bug, read from the steps of the bug's case."""

from dataclasses import dataclass

from hip_regress._calls.symptoms import Leak, Symptom, Wrong
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.facts import LARGE, MISUSES, Fact, History, Quality, family, is_routine
from hip_regress._catalogue.sighting import PlannedCall, planned_calls
from hip_regress._catalogue.steps import calls_of, hip_functions, program_of
from hip_regress._catalogue.variants import Variant
from hip_regress._program.recorder import NoProgramError

_MEMORY = ("hipMemAddressReserve", "hipMemCreate")


@dataclass(frozen=True)
class Needs:
    facts: frozenset[Fact] = frozenset()  # all that the case does
    vital: frozenset[Fact] = frozenset()  # without any one of these, it is another failure
    of_call: frozenset[Fact] = frozenset()  # those that the failing call itself must show
    steps: frozenset[Fact] = frozenset()  # the other calls that lead to the failure
    allowed: frozenset[Fact] = frozenset()  # what would be a misuse, had the case not done it too
    function: str | None = None  # in which the case fails, or after which it checks a value
    is_refusal: bool = False  # the case expects that call to fail, only not like this


def needs_of(entry: Entry, variant: Variant, symptom: Symptom) -> Needs:
    read = _read(entry, variant)
    if read is None:
        called = frozenset(Fact(Quality.CALLED, family(each)) for each in calls_of(entry))
        return Needs(called, steps=frozenset(each for each in called if not is_routine(each.function)))
    calls, history = read
    failing = _failing(calls, symptom)
    if not failing:
        return Needs(frozenset(history.facts))
    is_leak, last = isinstance(symptom, Leak), failing[-1]
    # Which of a replay's many calls fails is not known, so it needs only what comes before the first.
    end = failing[0] if entry.workload and not is_leak else last
    before = set[Fact]().union(*history.of_call[: end + 1])
    vital = _beyond_controls(entry, history.facts) & (before | {Fact(Quality.THREADS)})
    if any("race" in calls[each].inside or "meanwhile" in calls[each].inside for each in failing):
        vital |= history.facts & {Fact(Quality.THREADS)}
    named = [place for place in range(end + 1) if not calls[place].step]
    steps = {Fact(Quality.CALLED, family(calls[place].function)) for place in named}
    steps = {each for each in steps if not is_routine(each.function)}
    steps |= {each for each in before if each.quality is Quality.FAILS and is_leak}
    of_call: set[Fact] = set()
    if is_leak:
        for place in set(failing) & set(named):
            if not is_routine(calls[place].function):
                steps |= _telling(history.of_call[place], small_counts=True)
        touched = {thing for place in failing for thing in history.things[place]}
        steps |= {Fact(Quality.KEEPS, t.maker) for t in touched if t.alive and t.maker and t.maker in _MEMORY}
    else:
        of_call = _telling(set.intersection(*(history.of_call[place] for place in failing)))
        steps |= _telling(history.of_call[end]) - of_call
    return Needs(
        frozenset(history.facts),
        frozenset(vital),
        frozenset(of_call),
        frozenset(steps - vital),
        frozenset(each for place in failing for each in history.of_call[place] if each.quality in MISUSES),
        None if is_leak else family(calls[last].function),
        is_refusal=not is_leak and bool(calls[last].code),
    )


def _failing(calls: list[PlannedCall], symptom: Symptom) -> list[int]:
    """The places of the calls in which the symptom may show. For a leak, those that are measured."""
    tested = [place for place, call in enumerate(calls) if "under_test" in call.inside]
    name = symptom.what if isinstance(symptom, Wrong) else getattr(symptom, "call", None)
    if isinstance(symptom, Leak):
        found = [place for place in tested if any("." in block for block in calls[place].inside)]
    elif name in hip_functions() or name == "exit":
        found = [place for place in tested if calls[place].function == name]
    elif isinstance(symptom, Wrong):
        found = [place for place in tested if name in calls[place].checks][:1]
    else:
        found = [place for place in tested if name and calls[place].function == "read"]
    return found or (tested if isinstance(symptom, Leak) else tested[-1:])


def _telling(facts: set[Fact], small_counts: bool = False) -> set[Fact]:
    """Those of one call that are no accident of how the case was written.

    Cases measure leaks with large buffers, so a small one is meant. Elsewhere only a huge one is.
    """

    def tells(fact: Fact) -> bool:
        if fact.quality is Quality.SIZE:
            return small_counts or fact.detail == LARGE
        if fact.quality is Quality.AFTER:
            return not is_routine(fact.detail) and fact.detail.startswith(
                ("hipIpc", "hipMemGetHandle", "hipMemMap")
            )
        if fact.quality is Quality.VALUE:
            return fact.argument in ("attribute", "alignment") or (
                fact.detail.endswith("Host") and fact.argument != "kind"
            )
        if fact.quality is Quality.NULL:
            return fact.argument not in ("stream", "address")
        if fact.quality is Quality.FROM:
            return fact.argument != "stream"
        return fact.quality in (Quality.FREED, Quality.STRAY, Quality.INSIDE, Quality.SEVERAL, Quality.MAPPED)

    return set(filter(tells, facts))


def _beyond_controls(entry: Entry, facts: set[Fact]) -> set[Fact]:
    """What the case does and its nearest control does not: the report's own word on what it takes."""
    controls = (_read(entry, each) for each in entry.variants if each.is_control)
    differences = [facts - read[1].facts for read in controls if read]
    found = min(differences, key=len, default=set())
    return {each for each in found if each.quality not in (Quality.GIVEN, Quality.TRACED, Quality.KEEPS)}


def _read(entry: Entry, variant: Variant) -> tuple[list[PlannedCall], History] | None:
    key = (entry.function, variant.name)
    if key not in _READ:
        try:
            calls = planned_calls(program_of(entry, variant))
            _READ[key] = calls, History(calls, is_whole=True)
        except NoProgramError:
            _READ[key] = None
    return _READ[key]


_READ: dict[object, tuple[list[PlannedCall], History] | None] = {}

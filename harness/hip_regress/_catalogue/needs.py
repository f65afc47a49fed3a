"""What a program must do to meet a known bug, read from the steps of the bug's case."""

from dataclasses import dataclass

from hip_regress._calls.symptoms import Leak, Symptom, Wrong
from hip_regress._catalogue.bug import Bug
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.facts import LARGE, Fact, History, Quality, family, gives_back, is_routine
from hip_regress._catalogue.sighting import PlannedCall, planned_calls
from hip_regress._catalogue.steps import calls_of, hip_functions, program_of
from hip_regress._catalogue.variants import Variant
from hip_regress._program.recorder import NoProgramError
from hip_regress._program.vocabulary import RACES

_THREADS = Fact(Quality.THREADS)
_SHARING = ("hipIpc", "hipMemGetHandle", "hipMemMap")  # after these, memory is handled in another way
_Reading = tuple[list[PlannedCall], History]
_readings: dict[object, _Reading | None] = {}


@dataclass(frozen=True)
class Needs:
    facts: frozenset[Fact] = frozenset()  # all that the case does
    vital: frozenset[Fact] = frozenset()  # without any one of these, it is another failure
    of_call: frozenset[Fact] = frozenset()  # vital too, and the failing call itself must show them
    steps: frozenset[Fact] = frozenset()  # the rest of the way to the failure
    function: str | None = None  # in which the case fails, or after which it checks a value
    is_refusal: bool = False  # the case expects that call to fail, only not like this
    racing: frozenset[str] = frozenset()  # the functions that its threads call side by side


def needs_of(entry: Entry, variant: Variant, symptom: Symptom) -> Needs:
    reading = _read(entry, variant)
    if reading is None:
        called = frozenset(Fact(Quality.CALLED, family(each)) for each in calls_of(entry))
        return Needs(called, steps=frozenset(each for each in called if not is_routine(each.function)))
    calls, history = reading
    failing = _failing(calls, symptom)
    if not failing:
        return Needs(frozenset(history.facts))
    is_leak = isinstance(symptom, Leak)
    # Which of a replay's many calls fails is not known, so it needs only what comes before the first.
    end = failing[0] if entry.workload and not is_leak else failing[-1]
    function = None if is_leak else family(calls[end].function)
    is_race = any(block in RACES for block in calls[end].inside)
    # A race's other threads may be anywhere in their loops.
    reach = max(at for at, call in enumerate(calls) if "under_test" in call.inside) if is_race else end
    vital = _beyond_controls(entry, history.up_to(reach), function)
    vital |= history.facts & {_THREADS} if is_race else set()
    vital |= history.facts & {Fact(Quality.PEER)}
    steps = _steps(reading, reach, failing)
    of_call: set[Fact] = set()
    if is_leak:
        steps |= _measured_steps(reading, failing)
    else:
        of_call = _telling(set.intersection(*(history.of_call[place] for place in failing)))
        steps |= _telling(history.of_call[end])
        if (
            Fact(Quality.PART, function or "") in of_call
        ):  # unless a control shows it, the first part fails too
            steps.discard(Fact(Quality.INSIDE, function or ""))
    if not calls[end].code:  # which pool it is matters only where one is refused
        of_call, steps = ({each for each in facts if each.argument != "pool"} for facts in (of_call, steps))
    return Needs(
        frozenset(history.facts),
        frozenset(vital),
        frozenset(of_call),
        frozenset(steps - vital - of_call),
        function,
        is_refusal=not is_leak and bool(calls[end].code),
        racing=frozenset(family(call.function) for call in calls if is_race and set(call.inside) & {*RACES}),
    )


def needs_to_be_blocked(bug: Bug, symptom: Symptom, own: Needs, done: set[Fact]) -> Needs:
    """A bug that stops any case needs only what its `blocks` say. Of `blocks_after`, one is enough."""
    function = family(getattr(symptom, "call", ""))
    after = [Fact(Quality.CALLED, family(each)) for each in bug.blocks_after]
    vital = [each for each in after if each in done][:1] or after[:1]
    of_call = [Fact(Quality.SIZE, function, "size", LARGE)] if bug.blocks_from_size else []
    if function == own.function:  # so that a bad pointer is not taken for the bug
        of_call += [each for each in own.of_call if each.quality is Quality.FROM]
    return Needs(own.facts, frozenset(vital), frozenset(of_call), function=function)


def _failing(calls: list[PlannedCall], symptom: Symptom) -> list[int]:
    """The places of the calls in which the symptom may show. For a leak, those that are measured."""
    tested = [place for place, call in enumerate(calls) if "under_test" in call.inside and not call.is_repeat]
    name = symptom.what if isinstance(symptom, Wrong) else getattr(symptom, "call", None)
    if isinstance(symptom, Leak):
        return [place for place in tested if any("." in block for block in calls[place].inside)] or tested
    if name in hip_functions() or name == "exit":
        found = [place for place in tested if calls[place].function == name]
    elif isinstance(symptom, Wrong):
        found = [place for place in tested if name in calls[place].checks][:1]
    else:
        found = [place for place in tested if name and calls[place].function == "read"]
    return found or tested[-1:]


def _steps(reading: _Reading, end: int, failing: list[int]) -> set[Fact]:
    """The calls that the case names, but for those that any program makes, and for its tidying up."""
    calls, history = reading
    related = {thing for place in failing for thing in history.things[place]}
    for _ in range(2):  # far enough to get from an import, by way of its handle, to another import
        related |= {each for things in history.things[: end + 1] if related & set(things) for each in things}
    steps = set()
    for call, facts, things in zip(calls[: end + 1], history.of_call, history.things, strict=False):
        is_tested = "under_test" in call.inside
        tidies = gives_back(call.function) and not is_tested and not related & set(things)
        if not (call.step or tidies or is_routine(call.function)):
            steps.add(Fact(Quality.CALLED, family(call.function)))
            steps |= {each for each in _telling(facts) if is_tested and each.quality is Quality.VALUE}
    return steps


def _measured_steps(reading: _Reading, measured: list[int]) -> set[Fact]:
    calls, history = reading
    steps = set()
    for place in measured:
        if calls[place].step or is_routine(calls[place].function):
            continue
        facts = history.of_call[place]
        steps |= _telling(facts) | {each for each in facts if each.quality is Quality.FAILS}
        if gives_back(calls[place].function) and "size" not in calls[place].arguments:
            # Leaks are measured with large buffers, so a small one is meant.
            steps |= {each for each in facts if each.quality is Quality.SIZE}
    freed = any(calls[place].function == "hipMemAddressFree" for place in measured)
    return steps if freed else steps | (history.facts & {Fact(Quality.KEEPS)})


def _telling(facts: set[Fact]) -> set[Fact]:
    """Those of one call that are no accident of how the case was written."""

    def tells(fact: Fact) -> bool:
        match fact.quality:
            case Quality.SIZE:
                return fact.detail == LARGE
            case Quality.AFTER:
                return fact.detail.startswith(_SHARING)
            case Quality.VALUE if fact.argument == "location":
                return not fact.detail.endswith("Device")
            case Quality.VALUE:
                return fact.argument in ("attribute", "alignment", "count", "mode")
            case Quality.NULL | Quality.FROM:
                return fact.argument not in ("stream", "address")
        return fact.is_misuse or fact.quality in (
            Quality.INSIDE,
            Quality.PART,
            Quality.SEVERAL,
            Quality.MAPPED,
        )

    return set(filter(tells, facts))


def _beyond_controls(entry: Entry, facts: set[Fact], failing: str | None) -> set[Fact]:
    """What the case does and its nearest control does not: the report's own word on what it takes."""

    def counts(fact: Fact, control: set[Fact]) -> bool:
        if fact.quality is Quality.CALLED:
            return not is_routine(fact.function)
        if Fact(Quality.CALLED, fact.function) not in control or fact.function.startswith("hipMemcpy"):
            return False
        if fact.quality in (Quality.AFTER, Quality.FROM):
            return fact.function == failing and fact.argument != "stream" and not is_routine(fact.detail)
        if is_routine(fact.function) and fact.quality not in (Quality.VALUE, Quality.SIZE):
            return False
        return fact.quality not in (Quality.GIVEN, Quality.TRACED, Quality.FAILS)

    controls = [read[1].facts for each in entry.variants if each.is_control and (read := _read(entry, each))]
    nearest = min(controls, key=lambda control: len(facts - control), default=facts)
    found = {each for each in facts - nearest if counts(each, nearest)}
    # That a call is repeated matters only if nothing else sets the case apart.
    return {each for each in found if (each.quality, each.detail) != (Quality.AFTER, each.function)} or found


def _read(entry: Entry, variant: Variant) -> _Reading | None:
    key = entry.function, variant.name
    if key not in _readings:
        try:
            calls = planned_calls(program_of(entry, variant))
            _readings[key] = calls, History(calls, is_whole=True)
        except NoProgramError:
            _readings[key] = None
    return _readings[key]

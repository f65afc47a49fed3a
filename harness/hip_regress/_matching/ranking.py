"""Ranks the known bugs that fit a sighting. `diagnose`, private cases and `hunt` all ask here."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from hip_regress._calls.constants import Code
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import family_of, function_named, is_gpu_call
from hip_regress._calls.sameness import is_in_own_code, may_be
from hip_regress._calls.symptoms import Crash, Error, Hang, Leak, Symptom, Wrong
from hip_regress._calls.trigger import Fact, When
from hip_regress._catalogue.bug import Bug, StackTraits, applies, bugs_of
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import record_of
from hip_regress._catalogue.steps import calls_of
from hip_regress._catalogue.variants import Variant
from hip_regress._catalogue.wording import describe_fix, describe_range
from hip_regress._matching.history import Approach, Landmark
from hip_regress._matching.sighting import Sighting
from hip_regress._rules.book import RULES
from hip_regress._state.moment import Answer

# A name in ROCm's source, such as FreeAsyncCommand or IPCCreate.
_IDENTIFIER = re.compile(
    r"\b(?!hip[A-Z]|hsa_)(?:[A-Za-z]{0,40}[a-z][A-Z]\w{3,60}|[A-Z]{3,9}[a-z]{3}\w{0,60})"
)
# What programs get for their own mistakes.
_EVERYDAY_CODES = (Code.hipErrorInvalidValue, Code.hipErrorOutOfMemory, Code.hipErrorIllegalAddress)
# A call that does no more than this says little of a case, since any program makes such calls.
_ROUTINE = {Verb.TELLS, Verb.QUEUES, Verb.READS, Verb.WRITES, Verb.FINISHES, Verb.SELECTS, Verb.CALLS_BACK}


@dataclass(frozen=True)
class Match:
    entry: Entry
    bug: Bug
    symptom: Symptom  # as the catalogue has it
    applies: bool | None  # whether the bug is on record for the stack; None if the stack is not known
    action: str  # what its trigger does, as in "calls hipFree"
    answers: Mapping[str, Answer]  # whether the program met each condition of that; "" stands for the action
    names: tuple[str, ...] = ()  # from the bug's cause, which the stack or the output has too
    expects_a_mistake: bool = False

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def variant(self) -> Variant:
        """One in which the case shows this bug."""
        tried = (variant for variant in self.entry.variants if self.bug in bugs_of(self.entry.known, variant))
        return next(tried, self.entry.variants[0])

    @property
    def has_fired(self) -> bool:
        return all(self.answers.values())

    @property
    def is_known(self) -> bool:
        """The program met the bug's trigger, on a stack that is known to have the bug."""
        return self.has_fired and bool(self.applies)

    @property
    def fixed_in(self) -> str | None:
        return None if self.bug.fixed_in is None or self.bug._is_succeeded else str(self.bug.fixed_in)

    @property
    def fix(self) -> str:
        return describe_fix(self.bug)

    @property
    def reason(self) -> str:
        where = {True: ", as here", False: ", which is not this stack", None: ""}[self.applies]
        met, open = (
            [words for words in self.answers if words and self.answers[words] is it] for it in (True, None)
        )
        parts = [f"On record for {describe_range(self.bug)}{where}: {self.symptom}"]
        if self.answers.get("", True):
            parts.append(f"Like the case, the program {self.action} {', '.join(met)}".rstrip())
            parts += [f"Nothing shows whether it does so {', or '.join(open)}"] if open else []
        else:
            parts.append(f"Nothing shows whether the program {self.action} {', '.join(open)}".rstrip())
        if self.names:
            parts.append(f"Its cause lies in {' and '.join(self.names)}, which the stack or the output names")
        if self.expects_a_mistake:
            parts.append("The case expects this call to be refused, so the program may be at fault as well")
        return " ".join(f"{part}." for part in parts)


def triggers_of(entries: Iterable[Entry]) -> list[When]:
    return [trigger for entry in entries for bug in entry.known for trigger in bug.triggers]


def rank(entries: Iterable[Entry], sighting: Sighting) -> list[Match]:
    """At most one match for each ID, the best first. The sighting's history must know their triggers."""
    named = set(_IDENTIFIER.findall("\n".join([*sighting.frames, sighting.output])))
    found = [match for entry in entries for match in _matches(entry, sighting, named)]
    best: dict[str, Match] = {}
    for match in sorted(found, key=lambda match: _order(match, sighting)):
        best.setdefault(match.id, match)
    # Once a bug of this stack explains it all, those of other stacks are only noise.
    is_explained = any(match.is_known for match in best.values())
    return [match for match in best.values() if match.applies or not is_explained]


def _order(match: Match, sighting: Sighting) -> tuple[object, ...]:
    """Each test decides only between matches that are equal in those before it."""
    record = sighting.traits and record_of(sighting.traits)
    measured = record.of(match.entry, match.variant) if record else None
    return (
        match.applies is False,
        not match.has_fired,
        bool(measured and measured.runs and not measured.shows(match.bug)),
        not match.names,
        match.symptom in match.bug.after_effects,
        match.bug.intermittent,
        -sum(map(bool, match.answers.values())),  # the narrower trigger
        match.id,
    )


def _matches(entry: Entry, sighting: Sighting, named: set[str]) -> Iterator[Match]:
    """A replay's bug is another ID's, which is named in its place."""
    for bug in (bug for bug in entry.known if not bug.due_to):
        on_record = _on_record(bug, sighting.traits) if sighting.traits else None
        names = tuple(sorted(named.intersection(_IDENTIFIER.findall(bug.cause or ""))))
        for pattern in bug.all_symptoms:
            is_alike = may_be(pattern, sighting.symptom) or _gave_the_wrong_value(bug, pattern, sighting)
            # An after-effect in any call fits too much, unless there are calls that may have led to it.
            is_loose = isinstance(pattern, Error) and not pattern.call and not sighting.history.calls
            if (
                not is_alike
                or (is_loose and pattern in bug.after_effects)
                or not _points_at_rocm(pattern, sighting)
            ):
                continue
            # A crash in no call of HIP's, as at exit, is ROCm's only if its stack says so.
            needs_a_stack = (
                isinstance(pattern, Crash) and not is_gpu_call(pattern.call) and not is_in_own_code(pattern)
            )
            for action, answers, expects_a_mistake in _approaches(entry, bug, pattern, sighting):
                if needs_a_stack and not sighting.crashed_in_rocm:
                    answers = {**answers, "before a crash in ROCm": None}
                match = Match(entry, bug, pattern, on_record, action, answers, names, expects_a_mistake)
                if on_record is not False or match.has_fired or not sighting.history.calls:
                    yield match


def _approaches(
    entry: Entry, bug: Bug, pattern: Symptom, sighting: Sighting
) -> Iterator[tuple[str, Mapping[str, Answer], bool]]:
    """A trigger on the failing function must fire on the failing call. Any other may fire earlier."""
    history, failing = sighting.history, _failing_functions(pattern, sighting.symptom)
    landmarks = _landmarks(pattern, sighting, failing)
    if not bug.triggers:
        steps = [name for name in map(family_of, calls_of(entry)) if function_named(name).verbs - _ROUTINE]
        answers = {f"and {name}": bool(history.calls[name]) or None for name in dict.fromkeys(steps)}
        has_all = all(answers.values()) or not history.view.has_all_calls
        if has_all and not (landmarks and all(landmark.mistake for landmark in landmarks)):
            yield "makes the case's calls", answers, False
        return
    on_the_call = [trigger for trigger in bug.triggers if failing.intersection(trigger.functions)]
    for trigger in on_the_call or bug.triggers:
        follows_a_failure = pattern in bug.after_effects and Fact.FAILS in trigger.facts
        sound = [
            landmark
            for landmark in landmarks
            if landmark.allows(trigger) or (follows_a_failure and _only_lacks_room(landmark))
        ]
        found: list[Approach | None] = [history.nearest.get(trigger)]
        if (landmarks and not sound) or _leaks_elsewhere(trigger, sighting):
            continue
        has_failed_once = sum(history.failures[family] for family in trigger.functions) == 1
        if follows_a_failure and on_the_call and has_failed_once and isinstance(pattern, Error):
            continue  # A call that fails is not an after-effect of itself.
        if on_the_call and landmarks and not follows_a_failure:
            found = [landmark.approaches.get(trigger) for landmark in sound]
        elif not found[0] and not history.view.has_all_calls:
            conditions = dict.fromkeys(words for *_, words in trigger.conditions)
            yield trigger.action, {"": None, **conditions}, _expects_a_mistake(trigger)
        for approach in filter(None, found):
            yield trigger.action, approach.answers, _expects_a_mistake(trigger)


def _only_lacks_room(landmark: Landmark) -> bool:
    """The rule takes a nearly full GPU for a full one, though an earlier failure may have taken the rest."""
    return bool(landmark.mistake and Fact.NO_ROOM in landmark.mistake.rule.facts)


def _expects_a_mistake(trigger: When) -> bool:
    return any(rule.is_meant_by(trigger) for rule in RULES)


def _leaks_elsewhere(trigger: When, sighting: Sighting) -> bool:
    """What a failed call keeps is missing at once, and the watch on a program tells after which call."""
    symptom, history = sighting.symptom, sighting.history
    # The end of a process frees whatever leaked in it. A case's history stops at its failure, so it can tell.
    if Leak("vram").matches(symptom) and not sighting.has_own_code and history.firings(trigger):
        return not history.has_fired_in_the_living(trigger)
    after = symptom.after if isinstance(symptom, Leak) and sighting.has_own_code else None
    return bool(after and Fact.FAILS in trigger.facts and family_of(after) not in trigger.functions)


def _gave_the_wrong_value(bug: Bug, pattern: Symptom, sighting: Sighting) -> bool:
    """Each case has its own words for a value. It is the bug's if its trigger is the question just asked."""
    last, seen = sighting.history.last, sighting.symptom
    if not (isinstance(pattern, Wrong) and isinstance(seen, Wrong) and last):
        return False
    is_value = not is_gpu_call(pattern.what) and not is_gpu_call(seen.what)
    return (
        is_value and bool(last.call.results) and any(trigger in last.approaches for trigger in bug.triggers)
    )


def _failing_functions(pattern: Symptom, seen: Symptom) -> set[str]:
    if is_in_own_code(pattern):
        return {"read"}
    calls = (
        (seen.call, *seen.other_calls) if isinstance(seen, Hang | Crash) else [getattr(seen, "call", None)]
    )
    named = getattr(pattern, "call", None)
    return {family_of(call) for call in calls if call and (not named or family_of(named) == family_of(call))}


def _landmarks(pattern: Symptom, sighting: Sighting, failing: set[str]) -> list[Landmark]:
    """The calls that may be the one that failed."""
    symptom, history = sighting.symptom, sighting.history
    found = history.landmarks(failing, symptom.code if isinstance(symptom, Error) else None)
    return [landmark for landmark in found if landmark.call.process == symptom.process] or found


def _points_at_rocm(pattern: Symptom, sighting: Sighting) -> bool:
    """A symptom that names no call of HIP's is what any program's own bug looks like."""
    symptom = sighting.symptom
    if isinstance(symptom, Error):
        return bool(symptom.call) or symptom.code not in (None, *_EVERYDAY_CODES)
    if isinstance(symptom, Hang):
        return any(map(is_gpu_call, (symptom.call, *symptom.other_calls)))
    if not isinstance(symptom, Crash):
        return True
    if is_in_own_code(pattern):
        return not sighting.crashed_in_rocm and bool(sighting.history.landmarks(["read"], None))
    if sighting.crashed_in_rocm is None:
        return any(is_gpu_call(call) or call == "exit" for call in (symptom.call, *symptom.other_calls))
    return sighting.crashed_in_rocm


def _on_record(bug: Bug, traits: StackTraits) -> bool | None:
    """None if that depends on what is not known of the stack."""
    assumed = replace(
        traits,
        ipc_mode=traits.ipc_mode or bug.ipc_mode,
        driver=traits.driver or bug.driver or "",
        target=traits.target or next(iter(bug.target), None),
        build=traits.build or bug.build,
        drm=traits.drm or (bug.drm_before and bug.drm_before.previous),
    )
    return applies(bug, traits) or (None if applies(bug, assumed) else False)

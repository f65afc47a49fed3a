"""Which known bugs fit a failure that someone saw. `diagnose`, private cases, `list` and `hunt` all ask here.

matches = rank(Catalogue(), Sighting.of_program(program, symptom, stack.traits))
known_as = next((each.id for each in matches if each.is_known), None)
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from hip_regress._calls.constants import Code
from hip_regress._calls.description import OPERATIONS
from hip_regress._calls.symptoms import Crash, Error, Hang, Symptom, Wrong
from hip_regress._catalogue.bug import Bug, StackTraits, applies, bugs_of
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.facts import LARGE, MISUSES, Fact, History, Quality, family, is_routine
from hip_regress._catalogue.needs import Needs, needs_of
from hip_regress._catalogue.records import record_of
from hip_regress._catalogue.sighting import SeenCall, Sighting
from hip_regress._catalogue.steps import hip_functions
from hip_regress._catalogue.variants import Variant
from hip_regress._catalogue.wording import describe_fix, describe_range

__all__ = ["Match", "SeenCall", "Sighting", "rank", "shows"]

_IN_ROCM = re.compile(r"libamdhip64|libhsa-runtime|libhsakmt|\b(amd|roc|rocr|hip)::")
_IDENTIFIER = re.compile(r"\b(?!hip[A-Z]|hsa_)[A-Za-z]*[a-z][A-Z]\w{3,}|\b[A-Z]{2,}[A-Z][a-z]{3,}\w*")
_EVERYDAY_CODES = (Code.hipErrorInvalidValue, Code.hipErrorOutOfMemory, Code.hipErrorIllegalAddress)
_MOST_LACKING = 1 / 4  # of a case's steps, in a program that still resembles it


@dataclass(frozen=True)
class Match:
    entry: Entry
    bug: Bug
    variant: Variant  # the one that is most like the program
    symptom: Symptom  # as the catalogue has it
    score: float  # it orders matches, and means nothing else
    applies: bool | None  # whether the bug is on record for the stack; None if the stack is not known
    did: tuple[str, ...] = ()  # what the case needs, and the program was seen to do
    lacks: tuple[str, ...] = ()  # and was seen not to do
    unseen: tuple[str, ...] = ()  # and may or may not have done
    remarks: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def needs_met(self) -> bool:
        return not self.lacks and not self.unseen

    @property
    def is_known(self) -> bool:
        """The program did all that the case needs, on a stack that is known to have the bug."""
        return self.needs_met and bool(self.applies)

    @property
    def workaround(self) -> str | None:
        return self.entry.workaround

    @property
    def fixed_in(self) -> str | None:
        return None if self.bug.fixed_in is None or self.bug._is_succeeded else str(self.bug.fixed_in)

    @property
    def fix(self) -> str:
        return describe_fix(self.bug)

    @property
    def reason(self) -> str:
        where = {True: ", as here", False: ", which is not this stack", None: ""}[self.applies]
        parts = [f"On record for {describe_range(self.bug)}{where}: {self.symptom}"]
        parts += [f"Like the case, the program {_listed(self.did)}"] if self.did else []
        parts += [f"Unlike the program, the case {_listed(self.lacks)}"] if self.lacks else []
        parts += [f"Nothing shows whether the program {_listed(self.unseen, 'or')}"] if self.unseen else []
        return " ".join(f"{part}." for part in (*parts, *self.remarks))


def rank(entries: Iterable[Entry], sighting: Sighting) -> list[Match]:
    """At most one match for each ID, the best first. It is empty when nothing fits."""
    seen, entries = _Seen(sighting), list(entries)
    found = sorted((match for entry in entries for match in _matches(entry, seen)), key=_order)
    # A replay stands for the IDs that it is due to, and only the likeliest replay is worth naming.
    found = [each for each in found if not each.bug.due_to or (each.did and not each.lacks)]
    replay = found[0] if found and found[0].bug.due_to else None
    found = [each for each in found if not each.bug.due_to]
    if replay:
        found = [_with_replay(each, replay) for each in found] + [replay]
    best: dict[str, Match] = {}
    for match in sorted(found, key=_order):
        best.setdefault(match.id, match)
    # Once a bug of this stack explains it all, those of other stacks and other programs are only noise.
    if any(each.is_known for each in best.values()):
        return [each for each in best.values() if each.applies and not each.lacks]
    return list(best.values())


def shows(pattern: Symptom, seen: Symptom) -> bool:
    """Whether `seen`, of which only a part may be known, can be the symptom that is on record."""
    if isinstance(pattern, Wrong) and isinstance(seen, Wrong):
        # Each case has its own words for a value, but a call that should have failed has one name.
        return pattern.what == seen.what or not {pattern.what, seen.what} & hip_functions()
    if type(pattern) is not type(seen):
        return False
    if isinstance(pattern, Hang | Crash) and isinstance(seen, Hang | Crash):
        if _is_in_own_code(pattern) and not _is_gpu_call(seen.call) and seen.call != "exit":
            seen = replace(seen, call=pattern.call)
        elif pattern.call and not seen.call:
            return False
    for name in pattern.identity:
        expected, answers = getattr(pattern, name), seen._answers(name)
        if name == "call" and expected:
            expected, answers = family(expected), tuple(each and family(str(each)) for each in answers)
        if expected is not None and answers != (None,) and expected not in answers:
            return False
    return True


class _Seen:
    def __init__(self, sighting: Sighting) -> None:
        self.sighting, self.symptom = sighting, sighting.symptom
        self.history = History(sighting.calls, is_whole=sighting.complete and not sighting.gaps)
        self.words = set(_IDENTIFIER.findall("\n".join([*sighting.frames, sighting.output])))
        self.weight = _weight(self.history.facts)

    def failing(self, function: str | None) -> list[int]:
        """The places of the calls that may be the one that failed."""
        calls, symptom = self.sighting.calls, self.symptom
        found = [place for place, call in enumerate(calls) if family(call.function) == function]
        if isinstance(symptom, Error):
            return [place for place in found if calls[place].code == symptom.code][:1] or found
        return [place for place in found if calls[place].code is None] or found

    def has(self, fact: Fact, facts: set[Fact]) -> bool | None:
        """None if the calls cannot tell."""
        if fact in facts:
            return True
        quality, function, argument, _ = fact
        if quality in (Quality.NULL, Quality.VALUE, Quality.SIZE):
            told = Fact(Quality.GIVEN, function, argument) in facts
        elif quality in (Quality.CALLED, Quality.FAILS, Quality.THREADS):
            return False if self.sighting.complete else None
        else:
            told = Fact(Quality.TRACED, function, argument or "pointer") in facts
        never_called = Fact(Quality.CALLED, function) not in self.history.facts and self.sighting.complete
        return False if told or never_called else None

    def is_short_of_memory(self, place: int) -> bool:
        call, capacity = self.sighting.calls[place], self.sighting.capacity
        allocating = {family(each.function) for each in OPERATIONS if each.allocates}
        if call.code != Code.hipErrorOutOfMemory or not capacity or family(call.function) not in allocating:
            return False
        held = sum(each.size for each in self.history.kept() if each.maker in allocating)
        return bool(held + call.arguments.get("size", 0) > 0.9 * capacity)


def _matches(entry: Entry, seen: _Seen) -> Iterator[Match]:
    for bug in entry.known:
        for pattern in dict.fromkeys((*bug.symptoms, *bug.blocks)):
            if not shows(pattern, seen.symptom) or not _says_enough(pattern, seen):
                continue
            for variant in entry.variants:
                if bug in bugs_of(entry.known, variant) and (
                    match := _compare(entry, bug, variant, pattern, seen)
                ):
                    yield match


def _says_enough(pattern: Symptom, seen: _Seen) -> bool:
    """A symptom that names no call of HIP's is what any program's own bug looks like."""
    symptom, frames = seen.symptom, seen.sighting.frames
    if isinstance(symptom, Error):
        return bool(symptom.call) or symptom.code not in (None, *_EVERYDAY_CODES)
    if isinstance(symptom, Hang | Crash) and not any(map(_is_gpu_call, (symptom.call, *symptom.other_calls))):
        if _is_in_own_code(pattern):
            return bool(seen.sighting.calls)
        return any(map(_IN_ROCM.search, frames)) if frames else symptom.call == "exit"
    return isinstance(symptom, Hang | Crash) or bool(seen.sighting.calls) or not seen.sighting.complete


def _compare(entry: Entry, bug: Bug, variant: Variant, pattern: Symptom, seen: _Seen) -> Match | None:
    needs = needs_of(entry, variant, pattern)
    if pattern in bug.blocks:
        needs = _needs_to_be_blocked(bug, pattern, needs, seen)
    facts, places = seen.history.facts, seen.failing(needs.function)
    # The program's own mistake, unless the case makes it too.
    sound = [
        place
        for place in places
        if not seen.is_short_of_memory(place)
        and not any(_is_misuse(each) and each not in needs.allowed for each in seen.history.of_call[place])
    ]
    if places and not sound:
        return None
    at_call = max(
        (seen.history.of_call[place] for place in sound),
        key=lambda each: len(each & needs.of_call),
        default=set(),
    )
    vital = {fact: seen.has(fact, facts) for fact in needs.vital}
    vital |= {fact: seen.has(fact, at_call) for fact in needs.of_call if needs.function != "read"}
    steps = {fact: seen.has(fact, facts) for fact in needs.steps}
    lacking = [fact for fact, has in steps.items() if has is False]
    if False in vital.values() or len(lacking) > _MOST_LACKING * len(steps):
        return None
    answers = {str(fact): has for fact, has in _without_implied(steps | vital).items()}
    if _is_in_own_code(pattern):
        answers |= _reads_the_same_memory(needs, seen)
        if False in answers.values():
            return None
    in_other_words = isinstance(pattern, Wrong) and not pattern.pattern().matches(seen.symptom)
    if in_other_words and not (places and answers and all(answers.values())):
        return None
    if not seen.sighting.calls:
        answers = {"makes the case's calls": None}
    traits = seen.sighting.traits
    on_record = None if traits is None else _may_apply(bug, traits)
    if on_record is False and (lacking or (seen.sighting.calls and not any(answers.values()))):
        return None
    named = sorted(seen.words & set(_IDENTIFIER.findall(bug.cause or "")))
    remarks = [f"Its cause lies in {_listed(named)}, which the stack or the output names"] if named else []
    if needs.is_refusal:
        remarks.append("The case expects this call to be refused, so the program may be at fault as well")
    shared = _weight(needs.facts & facts)
    score = shared / (_weight(needs.facts) or 1) + shared / (seen.weight or 1) + 0.2 * min(len(named), 2)
    score += _measured(entry, bug, variant, traits) + 0.2 * (pattern.pattern() == seen.symptom.pattern())
    did, lacks, unseen = (
        tuple(text for text in answers if answers[text] is each) for each in (True, False, None)
    )
    return Match(entry, bug, variant, pattern, score, on_record, did, lacks, unseen, tuple(remarks))


def _needs_to_be_blocked(bug: Bug, pattern: Symptom, own: Needs, seen: _Seen) -> Needs:
    """A bug that stops any case needs only what its `blocks` say."""
    function = family(getattr(pattern, "call", ""))
    after = [Fact(Quality.CALLED, family(each)) for each in bug.blocks_after]
    vital = [each for each in after if each in seen.history.facts][:1] or after[:1]
    of_call = [Fact(Quality.SIZE, function, "size", LARGE)] if bug.blocks_from_size else []
    of_call += [Fact(Quality.CALLED, function)] if _is_gpu_call(function) else []
    return Needs(own.facts, frozenset(vital), frozenset(of_call), function=function)


def _reads_the_same_memory(needs: Needs, seen: _Seen) -> dict[str, bool | None]:
    """For a case that crashes in its own code, as any program with a bad pointer does."""
    address, text = seen.sighting.address, "crashes on memory that HIP gave it"
    if address is None:
        return {text: None}
    made = {each.function for each in needs.facts}
    buffers = (each for each in seen.history.kept() if each.maker in made and each.size)
    return {text: any(each.start <= address < each.start + each.size for each in buffers)}


def _is_misuse(fact: Fact) -> bool:
    return fact.quality in MISUSES and not (
        fact.quality is Quality.NULL and fact.argument in ("stream", "address")
    )


def _is_gpu_call(name: str | None) -> bool:
    return bool(name and name.startswith(("hip", "hsa_")))


def _is_in_own_code(pattern: Symptom) -> bool:
    return (
        isinstance(pattern, Crash) and pattern.call not in (None, "exit") and not _is_gpu_call(pattern.call)
    )


def _may_apply(bug: Bug, traits: StackTraits) -> bool:
    """What is not known of the stack may be as the bug has it."""
    assumed = replace(
        traits,
        ipc_mode=traits.ipc_mode or bug.ipc_mode,
        driver=traits.driver or bug.driver or "",
        target=traits.target or next(iter(bug.target), None),
        build=traits.build or bug.build,
    )
    return applies(bug, assumed)


def _measured(entry: Entry, bug: Bug, variant: Variant, traits: StackTraits | None) -> float:
    record = traits and record_of(traits)
    measured = record.of(entry, variant) if record else None
    return 0 if not measured or not measured.runs else 0.3 if measured.shows(bug) else -0.3


def _weight(facts: Iterable[Fact]) -> float:
    counted = (each for each in facts if each.quality not in (Quality.GIVEN, Quality.TRACED))
    return sum(0.1 if each.function and is_routine(each.function) else 1 for each in counted)


def _without_implied(answers: dict[Fact, bool | None]) -> dict[Fact, bool | None]:
    """ "Calls f" goes without saying beside "gives f a null stream". The rest is put in a fixed order."""
    detailed = {
        (name, has)
        for fact, has in answers.items()
        if fact.quality is not Quality.CALLED
        for name in (fact.function, fact.detail)
    }
    kept = (
        each
        for each in answers
        if each.quality is not Quality.CALLED or (each.function, answers[each]) not in detailed
    )
    return {each: answers[each] for each in sorted(kept, key=str)}


def _with_replay(match: Match, replay: Match) -> Match:
    if match.id not in replay.bug.due_to or match.applies != replay.applies:
        return match
    remark = f"The program is like {replay.id}, whose failure is due to this"
    return replace(match, score=max(match.score, replay.score + 0.01), remarks=(*match.remarks, remark))


def _order(match: Match) -> tuple[object, ...]:
    return match.applies is False, bool(match.lacks), -match.score


def _listed(texts: Iterable[str], word: str = "and") -> str:
    *rest, last = texts
    return f"{', '.join(rest)} {word} {last}" if rest else last

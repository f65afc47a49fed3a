"""Which known bugs fit a failure that someone saw. `diagnose`, private cases, `list` and `hunt` ask here."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from hip_regress._calls.constants import Code
from hip_regress._calls.symptoms import Crash, Error, Hang, Leak, Symptom, Wrong
from hip_regress._catalogue.bug import Bug, StackTraits, applies, bugs_of
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.facts import Fact, Quality, family, is_routine
from hip_regress._catalogue.needs import Needs, needs_of, needs_to_be_blocked
from hip_regress._catalogue.records import record_of
from hip_regress._catalogue.sighting import SeenCall, Sighting
from hip_regress._catalogue.steps import hip_functions
from hip_regress._catalogue.variants import Variant
from hip_regress._catalogue.witness import Witness, is_gpu_call
from hip_regress._catalogue.wording import describe_fix, describe_range

__all__ = ["Match", "SeenCall", "Sighting", "may_show", "rank", "shows", "symptoms_of"]

# A name in ROCm's source, such as FreeAsyncCommand or IPCCreate.
_IDENTIFIER = re.compile(
    r"\b(?!hip[A-Z]|hsa_)(?:[A-Za-z]{0,40}[a-z][A-Z]\w{3,60}|[A-Z]{3,9}[a-z]{3}\w{0,60})"
)
# What programs get for their own mistakes.
_EVERYDAY_CODES = (Code.hipErrorInvalidValue, Code.hipErrorOutOfMemory, Code.hipErrorIllegalAddress)
_MOST_LACKING = 1 / 3  # of what a case needs, in a program that still resembles it
_CLOSE = 0.3  # a difference in score
_Answers = dict[str, bool | None]  # for each need in words, whether the program met it; None if nothing tells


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
    witness = Witness(sighting)
    found = sorted((match for entry in entries for match in _matches(entry, witness)), key=_order)
    # A replay stands for the IDs that it is due to. It is named only if the program is about as like it.
    found = [each for each in found if not each.bug.due_to or (each.did and not each.lacks)]
    replay = next((each for each in found if each.bug.due_to and _rivals(each, found[0])), None)
    found = [each for each in found if not each.bug.due_to]
    if replay:
        found = [_with_replay(each, replay) for each in found] + [replay]
    best: dict[str, Match] = {}
    for match in sorted(found, key=_order):
        best.setdefault(match.id, match)
    # Once a bug of this stack explains it all, those of other stacks and other programs are only noise.
    if any(each.is_known for each in best.values()):
        return [each for each in best.values() if each.applies and not each.lacks]
    if any(each.applies is not False and each.did and not each.lacks for each in best.values()):
        return [each for each in best.values() if each.applies is not False]
    return list(best.values())


def symptoms_of(bug: Bug) -> Iterable[Symptom]:
    """How it shows in its own case, and in any other program."""
    symptoms = [*bug.symptoms, *bug.blocks]
    # A case makes its GPU fault show in one call. In a program, it shows in whichever comes next.
    if any(map(Error(code=Code.hipErrorIllegalAddress).matches, bug.symptoms)):
        symptoms += [replace(each, call=None) for each in bug.symptoms if isinstance(each, Error | Crash)]
    return dict.fromkeys(symptoms)


def shows(pattern: Symptom, seen: Symptom) -> bool:
    """Whether `seen`, of which only a part may be known, can be the symptom that is on record."""
    if type(pattern) is not type(seen):
        return False
    if isinstance(pattern, Wrong) and isinstance(seen, Wrong):
        # Each case has its own words for a value, but a call that should have failed has one name.
        return pattern.what == seen.what or not {pattern.what, seen.what} & hip_functions()
    if isinstance(pattern, Crash) and isinstance(seen, Crash) and _is_in_own_code(pattern):
        return not is_gpu_call(seen.call) and replace(pattern, call=None).matches(seen)
    for name in pattern.identity:
        expected, answers = getattr(pattern, name), seen._answers(name)
        is_open = answers == (None,) and not (name == "call" and isinstance(seen, Hang | Crash))
        if name == "call" and expected:
            expected, answers = family(expected), tuple(each and family(str(each)) for each in answers)
        if expected is not None and not is_open and expected not in answers:
            return False
    return True


def may_show(entry: Entry, bug: Bug, seen: Symptom) -> bool:
    """For a symptom that someone names. The other threads of a race stop too, in any of its calls."""
    if any(shows(pattern, seen) for pattern in symptoms_of(bug)):
        return True
    if not isinstance(seen, Hang) or not seen.call:
        return False
    hangs = [each for each in bug.symptoms if isinstance(each, Hang)]
    tried = [each for each in entry.variants if bug in bugs_of(entry.known, each)]
    return any(family(seen.call) in needs_of(entry, each, hang).racing for hang in hangs for each in tried)


def _matches(entry: Entry, witness: Witness) -> Iterator[Match]:
    """The symptom is tested first, since recording a case's steps takes time."""
    for bug in entry.known:
        for pattern in symptoms_of(bug):
            if shows(pattern, witness.symptom) and _points_at_rocm(pattern, witness):
                tried = (each for each in entry.variants if bug in bugs_of(entry.known, each))
                yield from filter(None, (_compare(entry, bug, each, pattern, witness) for each in tried))


def _points_at_rocm(pattern: Symptom, witness: Witness) -> bool:
    """A symptom that names no call of HIP's is what any program's own bug looks like."""
    symptom = witness.symptom
    if isinstance(symptom, Error):
        return bool(symptom.call) or symptom.code not in (None, *_EVERYDAY_CODES)
    if isinstance(symptom, Hang):
        return any(map(is_gpu_call, (symptom.call, *symptom.other_calls)))
    if not isinstance(symptom, Crash):
        return True
    if _is_in_own_code(pattern):
        return not witness.crashed_in_rocm and bool(witness.sighting.calls)
    if witness.crashed_in_rocm is None:
        return any(is_gpu_call(each) or each == "exit" for each in (symptom.call, *symptom.other_calls))
    return witness.crashed_in_rocm


def _compare(entry: Entry, bug: Bug, variant: Variant, pattern: Symptom, witness: Witness) -> Match | None:
    needs, facts, traits = needs_of(entry, variant, pattern), witness.history.facts, witness.sighting.traits
    if pattern in bug.blocks:
        needs = needs_to_be_blocked(bug, pattern, needs, facts)
    answers = _answers(needs, pattern, witness)
    on_record = _on_record(bug, traits) if traits else None
    if answers is None or (on_record is False and witness.sighting.calls and not all(answers.values())):
        return None
    named = sorted(set(_IDENTIFIER.findall(bug.cause or "")) & witness.names(_IDENTIFIER))
    remarks = [f"Its cause lies in {_listed(named)}, which the stack or the output names"] if named else []
    if needs.is_refusal:
        remarks.append("The case expects this call to be refused, so the program may be at fault as well")
    shared = _weight(needs.facts & facts)
    score = shared / (_weight(needs.facts) or 1) + shared / (_weight(facts) or 1) + 0.2 * min(len(named), 2)
    score -= 0.1 * bug.intermittent + 0.02 * sum(each is None for each in answers.values())
    score += _measured(entry, bug, variant, traits) + 0.2 * (pattern.pattern() == witness.symptom.pattern())
    did, lacks, unseen = (tuple(t for t in answers if answers[t] is each) for each in (True, False, None))
    return Match(entry, bug, variant, pattern, score, on_record, did, lacks, unseen, tuple(remarks))


def _answers(needs: Needs, pattern: Symptom, witness: Witness) -> _Answers | None:
    """None if the program's failure is not the case's."""
    symptom = witness.symptom
    is_open = isinstance(pattern, Error | Hang | Crash) and not pattern.call
    failed_in = getattr(symptom, "call", None)
    if is_open and is_gpu_call(failed_in) and Fact(Quality.CALLED, family(str(failed_in))) not in needs.facts:
        return None
    leaking = {each.function for each in needs.steps if each.quality is Quality.FAILS}
    if (
        isinstance(symptom, Leak)
        and leaking
        and is_gpu_call(symptom.after)
        and family(str(symptom.after)) not in leaking
    ):
        return None  # the case loses memory in a call that fails, and the program lost it elsewhere
    places = witness.places_of(needs.function)
    sound = [each for each in places if not witness.is_own_fault(each, allowed=needs.of_call | needs.steps)]
    if places and not sound:
        return None
    place = max(
        reversed(sound), key=lambda at: len(witness.history.of_call[at] & needs.of_call), default=None
    )
    at_call = set() if place is None else witness.history.of_call[place]
    before = witness.history.up_to(place) if isinstance(symptom, Error) and place else witness.history.facts
    vital = {fact: witness.shows(fact, before) for fact in needs.vital}
    if needs.function != "read":
        vital |= {fact: witness.call_shows(fact, at_call) for fact in needs.of_call}
    steps = {fact: witness.shows(fact, before) for fact in needs.steps}
    # An error may be the right answer to a slightly different program. A hang or a leak seldom is.
    may_be_right = isinstance(symptom, Error) and symptom.code != Code.hipErrorUnknown
    leeway = 0 if may_be_right else _MOST_LACKING * len(steps | vital)
    if False in vital.values() or sum(each is False for each in steps.values()) > leeway:
        return None
    answers = _in_words(steps, vital)
    if _is_in_own_code(pattern):
        answers["crashes on memory that HIP gave it"] = reached = witness.crashed_on(needs.facts)
        if reached is False or (reached is None and not any(answers.values())):
            return None
    elif isinstance(symptom, Crash) and not is_gpu_call(symptom.call):
        answers["crashes inside ROCm"] = witness.crashed_in_rocm
    elif isinstance(pattern, Wrong) and not pattern.pattern().matches(symptom):
        return answers if places and answers and all(answers.values()) else None
    return answers if witness.sighting.calls else {"makes the case's calls": None}


def _in_words(steps: dict[Fact, bool | None], vital: dict[Fact, bool | None]) -> _Answers:
    """Of steps that were taken it is enough to name the calls, and those need naming only once."""
    found: _Answers = {}
    for answer in (True, False, None):
        facts = sorted((each for each, has in (steps | vital).items() if has is answer), key=str)
        brief = [
            each
            for each in facts
            if each.quality is Quality.CALLED
            or (each in steps and answer is not False and each.quality in (Quality.FROM, Quality.AFTER))
        ]
        full = [each for each in facts if each not in brief]
        calls = {name for each in brief for name in (each.function, each.detail if answer else "") if name}
        calls -= {name for each in full for name in (each.function, each.detail)}
        # Without its order or its origin, a call that was seen is not yet the case's step.
        manner = " as the case does" if answer is None and any(each.detail for each in brief) else ""
        found |= {f"calls {_listed(sorted(calls))}{manner}": answer} if calls else {}
        found |= dict.fromkeys(map(str, full), answer)
    return found


def _is_in_own_code(pattern: Symptom) -> bool:
    return isinstance(pattern, Crash) and pattern.call not in (None, "exit") and not is_gpu_call(pattern.call)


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


def _measured(entry: Entry, bug: Bug, variant: Variant, traits: StackTraits | None) -> float:
    record = traits and record_of(traits)
    measured = record.of(entry, variant) if record else None
    return 0 if not measured or not measured.runs else 0.3 if measured.shows(bug) else -0.3


def _weight(facts: Iterable[Fact]) -> float:
    counted = (each for each in facts if each.quality not in (Quality.GIVEN, Quality.TRACED))
    return sum(0.1 if each.function and is_routine(each.function) else 1 for each in counted)


def _rivals(replay: Match, best: Match) -> bool:
    is_close = replay.needs_met and best.id in replay.bug.due_to and replay.score > best.score - _CLOSE
    return replay is best or is_close


def _with_replay(match: Match, replay: Match) -> Match:
    if match.id not in replay.bug.due_to or match.applies != replay.applies:
        return match
    remark = f"The program is like {replay.id}, whose failure is due to this"
    if (
        replay.needs_met and not match.needs_met and len(replay.bug.due_to) == 1
    ):  # another way to the same bug
        match = replace(match, did=replay.did, lacks=(), unseen=())
    return replace(match, score=max(match.score, replay.score + 0.01), remarks=(*match.remarks, remark))


def _order(match: Match) -> tuple[object, ...]:
    return match.applies is False, bool(match.lacks), -match.score


def _listed(texts: Iterable[str], word: str = "and") -> str:
    *rest, last = texts
    return f"{', '.join(rest)} {word} {last}" if rest else last

"""Takes a program's calls one by one, keeps the state, and holds each against the rules and the triggers.

It keeps no call but the few that failed, so it is as exact after a million calls as after ten.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hip_regress._calls.call import Call
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import family_of, function_named, is_gpu_call
from hip_regress._calls.origin import Origin
from hip_regress._calls.trigger import When
from hip_regress._rules.breaches import Breaches
from hip_regress._rules.rule import Breach
from hip_regress._state.moment import Answer, Moment, Visibility
from hip_regress._state.state import MemoryChange, State
from hip_regress._state.verbs import apply

_MOST_FAILURES = 1024  # kinds of failed call that are kept
_MOST_FIRINGS = 1024  # of one trigger
_UNKNOWN_VIEW = Visibility()


@dataclass(frozen=True)
class Approach:
    """How near one call has come to a trigger."""

    answers: Mapping[str, Answer]  # for each condition, in words; none is False

    @property
    def has_fired(self) -> bool:
        return all(self.answers.values())


@dataclass(frozen=True)
class Landmark:
    """A call that failed, never returned or came last, as it stood to the triggers on its function."""

    call: Call
    mistake: Breach | None = None
    approaches: Mapping[When, Approach] = field(default_factory=dict)

    def allows(self, trigger: When) -> bool:
        """A call that breaks a rule can still be the bug if the bug's case breaks it too."""
        return not self.mistake or self.mistake.is_meant_by(trigger)


class History:
    def __init__(self, triggers: Iterable[When], view: Visibility = _UNKNOWN_VIEW) -> None:
        self.state = State()
        self.view = view
        self.breaches = Breaches(self.state, view)
        self.calls: Counter[str] = Counter()  # by family
        self.failures: Counter[str] = Counter()  # likewise
        self.nearest: dict[When, Approach] = {}  # of all the calls
        self._firings: defaultdict[str, Counter[When]] = defaultdict(Counter)  # by process
        self._fired: defaultdict[When, dict[Origin, Call]] = defaultdict(dict)
        self._landmarks: dict[tuple[str, str, int | None], Landmark] = {}
        self.last: Landmark | None = None  # the last call of the GPU's, if `add` was asked to keep it
        self._needed: Counter[When] = Counter()  # the firings after which more tell nothing new
        self._triggers: defaultdict[str, list[When]] = defaultdict(list)
        self._within_reach: dict[str, list[When]] = {}  # by family
        for trigger in triggers:
            self._watch(trigger, 1)

    @classmethod
    def of(
        cls, calls: Iterable[Call], triggers: Iterable[When], view: Visibility = _UNKNOWN_VIEW
    ) -> "History":
        history, listed = cls(triggers, view), list(calls)
        last = max((place for place, call in enumerate(listed) if is_gpu_call(call.function)), default=None)
        for place, call in enumerate(listed):
            history.add(call, is_last=place == last)
        return history

    def add(self, call: Call, is_last: bool = False) -> MemoryChange:
        """Give a call that has not returned last, or where it began."""
        family = family_of(call.function)
        self.calls[family] += 1
        if call.has_failed:
            self.failures[family] += 1
        breach = self.breaches.check(call)
        key = call.process, family, call.code
        is_landmark = call.code is None or (call.has_failed and key not in self._landmarks)
        firings = self._firings[call.process]
        if self.calls[family] == 1:
            self._within_reach.clear()
        if is_landmark or is_last:
            asked = list(filter(self._is_due, self._triggers.get(family, ())))
        else:
            asked = [
                trigger
                for trigger in self._triggers_within_reach(family)
                if firings.get(trigger, 0) < self._needed[trigger] or self._is_new_at(trigger, call.origin)
            ]
        moments = Moment.all_of(self.state, self.view, call) if asked else []
        approaches = {trigger: near for trigger in asked if (near := self._approach(trigger, moments))}
        for trigger, approach in approaches.items():
            if trigger not in self.nearest:
                self._within_reach.clear()
            firings[trigger] += approach.has_fired
            if approach.has_fired and self._is_new_at(trigger, call.origin):
                self._fired[trigger][call.origin] = call
            self.nearest[trigger] = max(self.nearest.get(trigger, approach), approach, key=_nearness)
        if is_landmark and len(self._landmarks) < _MOST_FAILURES:
            mistake = breach if breach and not breach.rule.is_presumed else None
            rivals = [Landmark(call, mistake, approaches), *filter(None, [self._landmarks.get(key)])]
            merged = {trigger: near for rival in rivals for trigger, near in rival.approaches.items()}
            self._landmarks[key] = Landmark(call, mistake, merged)
        if is_last:
            self.last = Landmark(call, None, approaches)
        if call.code == 0 and Verb.ENDS in function_named(call.function).verbs:
            del self._firings[call.process]
        return apply(self.state, call)

    def firings(self, trigger: When) -> list[Call]:
        """The first call from each test and line that has met it."""
        return list(self._fired.get(trigger, {}).values())

    def has_fired_in_the_living(self, trigger: When) -> bool:
        return any(firings[trigger] for firings in self._firings.values())

    def landmarks(self, families: Iterable[str], code: int | None) -> list[Landmark]:
        """The first call of those functions in each process that gave that code, or that never returned."""
        wanted = set(families)
        return [
            found for (_, family, gave), found in self._landmarks.items() if family in wanted and gave == code
        ]

    def _triggers_within_reach(self, family: str) -> list[When]:
        """Most triggers wait for another call that never comes."""
        if family not in self._within_reach:
            due = filter(self._is_due, self._triggers.get(family, ()))
            self._within_reach[family] = [trigger for trigger in due if not self._lacks_a_call(trigger)]
        return self._within_reach[family]

    def _is_due(self, trigger: When) -> bool:
        return not trigger.earlier or trigger.earlier in self.nearest or not self.view.has_all_values

    def _lacks_a_call(self, trigger: When) -> bool:
        needed = filter(None, (trigger.after, trigger.made_by))
        return self.view.has_all_values and any(map(self.calls.keys().isdisjoint, needed))

    def _is_new_at(self, trigger: When, origin: Origin) -> bool:
        fired = self._fired[trigger]
        return origin not in fired and len(fired) < _MOST_FIRINGS

    def _watch(self, trigger: When, times: int) -> None:
        if trigger not in self._needed:
            for family in trigger.functions:
                self._triggers[family].append(trigger)
        self._needed[trigger] = max(self._needed[trigger], times)
        if trigger.earlier:
            self._watch(trigger.earlier, trigger.times)

    def _approach(self, trigger: When, moments: list[Moment]) -> Approach | None:
        nearest = None
        for moment in moments:
            answers: dict[str, Answer] = {}
            for keyword, value, words in trigger.conditions:
                if (answer := self._answer(trigger, moment, keyword, value)) is False:
                    break
                answers[words] = answer
            else:
                approach = Approach(answers)
                nearest = max(nearest or approach, approach, key=_nearness)
        return nearest

    def _answer(self, trigger: When, moment: Moment, keyword: str, value: Any) -> Answer:
        if keyword == "fact":
            return moment.shows(value)
        if keyword == "earlier":
            may_have = value in self.nearest and not self.nearest[value].has_fired
            is_open = may_have or not (
                self.view.has_all_calls if trigger.times == 1 else self.view.has_all_values
            )
            return self._firings[moment.call.process][value] >= trigger.times or (None if is_open else False)
        return moment.tells(lambda now: _CONDITIONS[keyword](now, value, trigger.times))


def _nearness(approach: Approach) -> int:
    return sum(map(bool, approach.answers.values()))


def _is_made_by(now: Moment, families: tuple[str, ...], times: int) -> Answer:
    return not set(families).isdisjoint(now.hold.makers) if now.hold.makers else None


def _is_made_with(now: Moment, given: tuple[str, int], times: int) -> Answer:
    """The value may be one flag among others."""
    name, value = given
    if now.object.sort is None:
        return None
    return bool(now.object.given.get(name, 0) & value == value)


_CONDITIONS: dict[str, Callable[[Moment, Any, int], Answer]] = {
    "given": lambda now, given, times: now.has(*given),
    "nonzero": lambda now, name, times: now.argument(name) != 0,
    "made_by": _is_made_by,
    "made_with": _is_made_with,
    "after": lambda now, families, times: now.seen(now.uses(families) >= times),
    "never": lambda now, families, times: False if now.uses(families) else now.view.has_all_values or None,
    "size_from": lambda now, size, times: now.size >= size,
    "size_below": lambda now, size, times: now.size < size,
    "unseen": lambda now, words, times: None,
}

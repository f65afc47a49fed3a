"""Holds a program's calls against the rules, and keeps what they break, in bounded memory."""

from collections.abc import Iterable
from functools import cache

from hip_regress._calls.call import Call
from hip_regress._calls.functions import function_named
from hip_regress._rules.book import RULES
from hip_regress._rules.rule import Breach, Rule
from hip_regress._rules.scene import Scene
from hip_regress._state.moment import Visibility
from hip_regress._state.state import State
from hip_regress._state.verbs import apply

_MOST_KEPT = 1024


class Breaches:
    def __init__(self, state: State, view: Visibility) -> None:
        self._state, self._view = state, view
        self._listed: dict[object, Breach] = {}
        self._explanations: dict[int, tuple[Call, Breach]] = {}
        self._faults: dict[str, Breach] = {}

    def check(self, call: Call) -> Breach | None:
        """Give it each call before the state has that."""
        scene = Scene(self._state, self._view, call)
        for rule in _rules_for(call.function):
            if evidence := rule.check(scene):
                words, objects = f"{call.function} {evidence.words}.", frozenset(evidence.objects)
                only_explains = rule.only_explains or not evidence.is_sure
                breach = Breach(rule, call, words, objects, evidence.earlier, only_explains)
                self._keep(breach)
                return breach
        return None

    def found(self) -> list[Breach]:
        """One for each rule, test and line, and then the piles."""
        return list(self._listed.values())

    def behind(self, call: Call) -> Breach | None:
        """The breach that explains a call which failed, hung or crashed."""
        return self._explanations.get(id(call), (call, None))[1]

    def fault_in(self, process: str) -> Breach | None:
        """The last breach that may have made the GPU fault, and so have killed that process."""
        return self._faults.get(process)

    def _keep(self, breach: Breach) -> None:
        call = breach.call
        key = breach.rule, call.origin.test, call.origin.where
        if key in self._listed:
            self._listed[key].count += 1
        elif len(self._listed) < _MOST_KEPT:
            self._listed[key] = breach
        self._explanations[id(call)] = call, breach
        if len(self._explanations) > _MOST_KEPT:
            del self._explanations[next(iter(self._explanations))]
        if breach.rule.can_fault:
            self._faults[call.process] = breach


def breaches_of(calls: Iterable[Call], view: Visibility) -> list[Breach]:
    breaches = Breaches(state := State(), view)
    for call in calls:
        breaches.check(call)
        apply(state, call)
    return breaches.found()


@cache
def _rules_for(function: str) -> list[Rule]:
    return [rule for rule in RULES if rule.judges(function_named(function))]

"""Holds a program's calls against the rules, and keeps what they break, in bounded memory."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cache
from typing import TypeVar

from hip_regress._calls.call import Call
from hip_regress._calls.constants import Code, RocrStatus
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import function_named, is_gpu_call
from hip_regress._rules.book import RULES
from hip_regress._rules.lifetimes import may_be_an_end, takes_a_freed_address
from hip_regress._rules.piles import piles_of
from hip_regress._rules.rule import Breach, Evidence, Rule
from hip_regress._rules.scene import Crash, Scene
from hip_regress._state.moment import Visibility
from hip_regress._state.objects import Object
from hip_regress._state.state import State
from hip_regress._state.verbs import apply

MOST_KEPT = 1024  # of each thing that is kept here
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_FAULTS = (
    *(Code.hipErrorIllegalAddress, Code.hipErrorLaunchFailure),
    *(RocrStatus.HSA_STATUS_ERROR_MEMORY_FAULT, RocrStatus.HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION),
)


class Breaches:
    def __init__(
        self, state: State, view: Visibility, sees_ends_late: bool = True, is_wary: bool = False
    ) -> None:
        """The end of a process that is only watched is noticed a while after its peers know of it.

        If it `is_wary`, it also keeps what the calls only suggest.
        """
        self._is_wary = is_wary
        self._state, self._view, self._sees_ends_late = state, view, sees_ends_late
        self.may_hide_stale_pointers = False  # an address that was used can be read in two ways
        self._has_reused = False
        self._listed: dict[Hashable, Breach] = {}
        self._piles: list[Breach] = []
        self._unwitnessed: dict[str, list[Breach]] = {}  # they count once that process shows that it lives
        self._spoilt: dict[Object, Breach] = {}
        self._faults: dict[str, Breach] = {}
        self._crashes: dict[str, Crash] = {}
        self._exiting: set[str] = set()
        self._first_failures: dict[Hashable, tuple[Call, Breach]] = {}
        self._last_failures: dict[int, tuple[Call, Breach]] = {}  # by the identity of the call

    def check(self, call: Call) -> Breach | None:
        """Give it each call before the state has that. It returns what the call itself breaks."""
        if call.process in self._unwitnessed and is_gpu_call(call.function):
            for breach in self._unwitnessed.pop(call.process):
                self._keep(breach)
        went_wrong = call.code is None or (call.code != 0 and call.has_failed)
        rules = _rules_for(call.function, went_wrong)
        if not rules:
            if Verb.ENDS in function_named(call.function).verbs:
                self._end(call.process)
            return None
        scene = Scene(self._state, self._view, call, self._crashes.get(call.process))
        if not self.may_hide_stale_pointers:
            self._has_reused = self._has_reused or (
                "pointer" in call.results and takes_a_freed_address(scene)
            )
            self.may_hide_stale_pointers = bool(scene.reached) and (self._has_reused or may_be_an_end(scene))
        found = None
        for rule in rules:
            if (evidence := rule.check(scene)) and (evidence.is_sure or went_wrong or self._is_wary):
                found = self._note(rule, scene, evidence, went_wrong)
                break
        if went_wrong:
            self._explain(scene, found)
        return found

    def note_crash(self, process: str, address: int | None, may_be_a_fault: bool = False) -> None:
        """Its calls that never return, which come next, have not hung."""
        self._crashes[process] = Crash(address, may_be_a_fault)

    def note_exit(self, process: str) -> None:
        """It has begun to exit. Later, the descriptors that it left will look as if it had closed them."""
        self._exiting.add(process)
        known = self._state.process(process)
        self._add_piles(piles_of(known, (hold for hold in known.holds if hold.kind == "fd")))

    def found(self) -> list[Breach]:
        """One for each rule, test and line, and then the piles, even of processes that have not ended."""
        merged: dict[Hashable, Breach] = {}
        living = (pile for process in list(self._state.processes) for pile in self._piles_in(process))
        for breach in (*self._listed.values(), *self._piles, *living):
            origin = breach.call.origin
            key = breach.rule, breach.only_explains, origin.test, origin.where or breach.call.function
            first = merged.get(key)
            merged[key] = replace(first, count=first.count + breach.count) if first else breach
        return list(merged.values())

    def behind(self, call: Call) -> Breach | None:
        """What explains a call that failed, hung or crashed: its own breach, or an earlier one."""
        kept = (self._last_failures.get(id(call)), self._first_failures.get(_kind_of(call)))
        return next((breach for failed, breach in filter(None, kept) if failed is call), None)

    def fault_in(self, process: str) -> Breach | None:
        """The last breach that may have made the GPU fault, and so have killed that process."""
        return self._faults.get(process)

    def _note(self, rule: Rule, scene: Scene, evidence: Evidence, went_wrong: bool) -> Breach:
        call = scene.call
        subject = "The CPU" if call.function == "read" else call.function
        only_explains = rule.only_explains or not evidence.is_sure or _is_a_question(call.function)
        words, objects = f"{subject} {evidence.words}.", frozenset(evidence.objects)
        breach = Breach(rule, call, words, objects, evidence.earlier, only_explains, makers=evidence.makers)
        if evidence.witness and self._sees_ends_late and not went_wrong:
            waiting = self._unwitnessed.setdefault(evidence.witness, [])
            waiting += [breach] if len(waiting) < MOST_KEPT else []
        else:
            self._keep(breach)
        return breach

    def _keep(self, breach: Breach) -> None:
        """Lines take long to look up, so breaches are kept by their stacks, and `found` joins those."""
        call = breach.call
        key = breach.rule, breach.only_explains, call.function, call.origin
        if key in self._listed:
            self._listed[key].count += 1
        elif len(self._listed) < (MOST_KEPT // 2 if breach.only_explains else MOST_KEPT):
            self._listed[key] = replace(breach)
        if breach.only_explains:
            return
        for spoilt in breach.objects:
            _remember(self._spoilt, spoilt, breach)
        if breach.rule.can_fault and call.code == 0:
            peers = (hold.process for spoilt in breach.objects for hold in spoilt.holders)
            for process in peers if breach.earlier and breach.earlier.process != call.process else ():
                _remember(self._faults, process, breach)
            _remember(self._faults, call.process, breach)

    def _explain(self, scene: Scene, own: Breach | None) -> None:
        call = scene.call
        breach = own if own and not own.rule.is_presumed else None
        breach = breach or next(filter(None, map(self._spoilt.get, scene.objects)), None)
        if not breach and (call.code in _FAULTS or (scene.crash and scene.crash.may_be_a_fault)):
            breach = self._faults.get(call.process)
        if breach := breach or own:
            _remember(self._last_failures, id(call), (call, breach))
            if len(self._first_failures) < MOST_KEPT:
                self._first_failures.setdefault(_kind_of(call), (call, breach))

    def _piles_in(self, name: str) -> Iterable[Breach]:
        process = self._state.process(name)
        holds = (hold for hold in process.holds if hold.kind != "fd" or name not in self._exiting)
        return piles_of(process, holds) if self._view.has_all_values else ()

    def _add_piles(self, piles: Iterable[Breach]) -> None:
        self._piles = [*self._piles, *piles][:MOST_KEPT]

    def _end(self, process: str) -> None:
        self._add_piles(self._piles_in(process))
        self._unwitnessed.pop(process, None)
        self._crashes.pop(process, None)
        self._exiting.discard(process)


def breaches_of(calls: Iterable[Call], view: Visibility, is_wary: bool = False) -> list[Breach]:
    """Each process ends where its `exit` or `kill` stands."""
    breaches = Breaches(state := State(), view, sees_ends_late=False, is_wary=is_wary)
    for call in calls:
        breaches.check(call)
        apply(state, call)
    return breaches.found()


@cache
def _rules_for(name: str, went_wrong: bool) -> list[Rule]:
    if not (is_gpu_call(name) or name == "read") or (_is_a_question(name) and not went_wrong):
        return []
    function = function_named(name)
    return [rule for rule in RULES if rule.judges(function) and (went_wrong or not rule.only_explains)]


def _is_a_question(name: str) -> bool:
    """HIP may be asked about any pointer. To ask about a destroyed stream or event is another matter."""
    function = function_named(name)
    only_tells = Verb.TELLS in function.verbs and Verb.FINISHES not in function.verbs
    return only_tells or name == "hipMemRetainAllocationHandle"


def _kind_of(call: Call) -> Hashable:
    return call.process, call.function, call.code


def _remember(kept: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    kept[key] = value
    if len(kept) > MOST_KEPT:
        del kept[next(iter(kept))]

"""What a rule is, and what it says of a call that breaks it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hip_regress._calls.call import Call
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import CFunction, function_named
from hip_regress._calls.trigger import Fact, When
from hip_regress._rules.manuals import Page
from hip_regress._rules.scene import Scene
from hip_regress._state.objects import Object


class Evidence(NamedTuple):
    words: str  # they follow the function's name, as in "frees memory that was already freed"
    objects: Sequence[Object] = ()
    earlier: Call | None = None
    is_sure: bool = True  # if not, it counts only if the call went wrong, and then only explains that
    witness: str | None = None  # a process that must still have been alive
    makers: tuple[str, ...] = ()  # the families that made what the call was given, if that is what is wrong


Check = Callable[[Scene], Evidence | None]


@dataclass(frozen=True, eq=False)
class Rule:
    name: str  # never changed or reused, since users accept findings by it
    sentence: str
    cure: str
    page: Page
    judges: Callable[[CFunction], object]  # whether a function can break it
    check: Check
    only_explains: bool = False  # HIP may be asked this and refuse, so it is no misuse by itself
    can_fault: bool = False  # the GPU may touch memory that it must not, which shows only later
    is_presumed: bool = False  # the calls do not prove it, so a replay that fails alike overrules it
    facts: tuple[Fact, ...] = ()  # a trigger with one of these means a call that breaks the rule

    def is_meant_by(self, trigger: When) -> bool:
        can_break = any(self.judges(function_named(name)) for name in trigger.functions)
        return can_break and not trigger.implied_facts.isdisjoint(self.facts)


def does(*verbs: Verb) -> Callable[[CFunction], bool]:
    return lambda function: not function.verbs.isdisjoint(verbs)


def rule(
    name: str,
    page: Page,
    judges: Callable[[CFunction], object],
    *facts: Fact,
    only_explains: bool = False,
    can_fault: bool = False,
    is_presumed: bool = False,
) -> Callable[[Check], Rule]:
    """The check's docstring has two paragraphs, which are the rule and its cure."""

    def define(check: Check) -> Rule:
        sentence, _, cure = (inspect.getdoc(check) or "").partition("\n\n")
        sentence, cure = " ".join(sentence.split()), " ".join(cure.split())
        return Rule(name, sentence, cure, page, judges, check, only_explains, can_fault, is_presumed, facts)

    return define


@dataclass(eq=False)
class Breach:
    rule: Rule
    call: Call  # for a pile, the last call that added to it
    words: str  # a sentence about this call
    objects: frozenset[Object] = frozenset()
    earlier: Call | None = None  # the free, the unmap or the other stream's use that makes it wrong
    only_explains: bool = False  # it explains a failure of the program, and is no misuse by itself
    count: int = 1  # of the calls with the same rule, test and line
    makers: tuple[str, ...] = ()

    def is_meant_by(self, trigger: When) -> bool:
        """Whether the bug's case makes the same mistake, to show that HIP does not refuse it as it should."""
        return self.rule.is_meant_by(trigger) or not set(self.makers).isdisjoint(trigger.made_by)

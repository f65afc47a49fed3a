"""A failure as someone saw it, with the calls that led to it: the question that `matching` answers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from hip_regress._calls.api import Gpu
from hip_regress._calls.constants import Code
from hip_regress._calls.description import Fixed, In, Operation, Out, Parameter
from hip_regress._calls.program import Expression, Function, Program, Result, Step
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import StackTraits
from hip_regress._program.vocabulary import ENDINGS, RACES, calls_behind, described, inputs_of
from hip_regress._units import MiB

_SPACING = 1 << 48  # between made-up addresses, so that no two buffers overlap
_UNKNOWN = object()  # a value that only a run could give


@dataclass(frozen=True)
class SeenCall:
    """One call. Its values have the names that `_calls/hip.py` gives them; what is not known is left out.

    An output or a struct that was passed as null is an argument of 0.
    """

    function: str
    process: str = ""
    thread: int = 0
    arguments: Mapping[str, Any] = field(default_factory=dict)
    results: Mapping[str, Any] = field(default_factory=dict)
    code: int | None = 0  # None if it never returned

    @classmethod
    def from_text(
        cls, function: str, given: str, returned: str, process: str, thread: int, code: int | None
    ) -> "SeenCall":
        """From a call through hip-python, which leaves the outputs out of the arguments."""
        operation = described(function)
        inputs = [each for each in operation.parameters if not isinstance(each, Out)] if operation else []
        outputs = operation.outputs if operation else ()
        return cls(function, process, thread, _numbers(inputs, given), _numbers(outputs, returned), code)


def _numbers(parameters: Iterable[Parameter], text: str) -> dict[str, int]:
    pairs = zip(parameters, text.replace("NULL", "0").split(", "), strict=False)
    return {
        each.name: int(word, 0)
        for each, word in pairs
        if isinstance(each, In | Out) and re.fullmatch(r"0|[1-9][0-9]*|0x[0-9a-f]+", word)
    }


def nulls_of(operation: Operation) -> dict[str, int]:
    """The outputs and structs that this way of making the call passes as null."""
    usual = described(operation.name) or operation
    pairs = zip(usual.parameters, operation.parameters, strict=True)
    return {one.name: 0 for one, other in pairs if one is not other and not isinstance(one, Fixed)}


@dataclass(frozen=True)
class Sighting:
    symptom: Symptom
    calls: Sequence[SeenCall] = ()  # in the order in which they began
    traits: StackTraits | None = None
    # Whether every function that the program called is among `calls`. Only then does an absence count.
    complete: bool = False
    gaps: bool = False  # some repeats were dropped, so a value's origin may be missing
    frames: Sequence[str] = ()  # native, of the threads that hung or crashed, innermost first
    output: str = ""
    has_own_code: bool = True  # which may crash by itself; a program of steps has none
    address: int | None = None  # that a crash tried to reach
    capacity: int | None = None  # of the GPU's memory, which tells a real shortage from a false one
    gpus: int | None = None  # how many there are
    is_supposed: bool = False  # the evidence allows this symptom, but also a program that was well
    is_tolerated: bool = False  # a call failed, but the program went on to succeed

    @classmethod
    def of_program(cls, program: Program, symptom: Symptom, traits: StackTraits | None = None) -> "Sighting":
        """For a program that ends with the step that failed, or soon after it."""
        return cls(symptom, planned_calls(program), traits, complete=True, has_own_code=False)


@dataclass(frozen=True)
class PlannedCall(SeenCall):
    """A call as a program would make it, with made-up addresses."""

    step: str = ""  # such as "map_handle", if the program does not name the call itself
    inside: tuple[str, ...] = ()  # the blocks around it, such as "under_test"
    is_repeat: bool = False  # of a loop's first round
    checks: tuple[str, ...] = ()  # the names of the values that are checked right after it


def planned_calls(program: Program) -> list[PlannedCall]:
    """Each loop is taken twice, and each of a race's functions on two threads at most."""
    rehearsal = _Rehearsal()
    rehearsal.take(program.steps, ())
    return rehearsal.calls


class _Rehearsal(Gpu):
    """Stands in for every worker, so that compound steps unfold into their calls by themselves."""

    def __init__(self) -> None:
        self.calls: list[PlannedCall] = []
        self._values: dict[Result, Any] = {}
        self._numbers = count(1)
        self._now = PlannedCall("")

    def take(
        self, steps: Iterable[Step], inside: tuple[str, ...], thread: int = 0, again: bool = False
    ) -> None:
        for step in steps:
            process = step.process or ""
            if "fork" in inside:
                process += "'s child"
            self._now = PlannedCall("", process, thread, inside=inside, is_repeat=again)
            within = (*inside, step.operation)
            for function in (each for each in step.inputs if isinstance(each, Function)):
                threads = min(2, dict(step.keywords).get("threads", 1)) if step.operation in RACES else 0
                for number in [next(self._numbers) for _ in range(threads)] or [thread]:
                    self.take(function.steps, within, number, again)
            if step.body is None:
                self._perform(step)
            for number in range(0 if step.body is None else 2 if step.operation == "rounds" else 1):
                self._values.update(dict.fromkeys(step.results, number))
                self.take(step.body or (), within, thread, again or number > 0)

    def _perform(self, step: Step) -> None:
        name, given = step.operation, tuple(map(self._value, step.arguments))
        named = {keyword: self._value(value) for keyword, value in step.keywords}
        made: Any = None
        if call := described(name):
            made = self._bind(call)(*given, **named)
        elif name in ("vram.size", "require_vmm"):
            made = inputs_of(name, given, named).get("nominal", 2 * MiB)
        elif name == "send_descriptor":
            made = given[0]
        elif name == "expect":
            self._note_check(given[0])
        elif name in ENDINGS:
            self.calls.append(replace(self._now, function="exit", step=name))
        elif name in ("map_handle", "hold", "write", "expect_bytes"):
            self._now = replace(self._now, step=name)
            made = getattr(self, name)(*given, **named)
        elif name == "host_expect":
            known = {} if given[0] is _UNKNOWN else {"pointer": given[0]}
            self.calls.append(replace(self._now, function="read", step=name, arguments=known))
        elif step.process:
            self.calls += [
                replace(self._now, function=each, step=name) for each in sorted(calls_behind(name))
            ]
        if ("expect_" in name and step.process) or name == "host_expect":
            self._note_check(inputs_of(name, given, named)["what"])
        self._values.update(zip(step.results, made if isinstance(made, tuple) else (made,), strict=False))

    def _note_check(self, what: str) -> None:
        if self.calls:
            self.calls[-1] = replace(self.calls[-1], checks=(*self.calls[-1].checks, what))

    def _value(self, value: Any) -> Any:
        if isinstance(value, Expression):
            left, right = self._value(value.left), self._value(value.right)
            try:
                return value.operator.function(left, right)
            except (TypeError, ArithmeticError, ValueError):
                return _UNKNOWN
        if isinstance(value, Result):
            found = self._values.get(value)
            return _UNKNOWN if found is None else found
        return tuple(map(self._value, value)) if isinstance(value, tuple) else value

    def _bind(self, operation: Operation) -> Callable[..., Any]:
        def method(*given: Any, **named: Any) -> Any:
            resolved, values = operation.resolve(given, named)
            inputs = {each.name: value for each, value in zip(resolved.inputs, values, strict=True)}
            inputs |= nulls_of(resolved)
            outputs = {
                each.name: next(self._numbers) * _SPACING if each.kind.python != "int" else _UNKNOWN
                for each in resolved.outputs
            }
            self.calls.append(
                replace(
                    self._now,
                    function=operation.function,
                    arguments={name: each for name, each in inputs.items() if isinstance(each, int | tuple)},
                    results={name: each for name, each in outputs.items() if each is not _UNKNOWN},
                    code=Code.hipErrorUnknown if "fails_with" in self._now.inside else 0,
                )
            )
            found = tuple(outputs.values())
            return found[0] if len(found) == 1 else found

        return method

    def _host(self, step: str, *arguments: Any) -> Any:
        return (_UNKNOWN, _UNKNOWN) if step == "new_gate" else _UNKNOWN

    def expect_bytes(self, pointer: Any, size: Any, pattern: Any, what: str = "") -> None:
        super().expect_bytes(pointer, size, 0)  # the pattern may be unknown

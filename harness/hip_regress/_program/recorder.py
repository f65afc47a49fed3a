"""Runs a case on symbols, with no GPU, to find its program."""

import inspect
import io
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from dataclasses import replace
from types import ModuleType
from typing import Any, NoReturn

from hip_regress._calls.program import (
    Arithmetic,
    Expression,
    Function,
    HexDigits,
    Operator,
    Program,
    Result,
    Step,
    renumbered,
    substituted,
)
from hip_regress._errors import describe_fault
from hip_regress._program.builder import Builder, StandIn
from hip_regress._program.tracer import Tracer, Unrecordable, untraced
from hip_regress._program.vocabulary import FIXTURES, WORKER_FIXTURES
from hip_regress._release import Release

_MAX_TERMS = 150  # of one expression, which is printed in full wherever it is used
_UNUSED_NUMBERS = 1 << 40
_LATEST = Release(999, 0)


class NoProgramError(Exception):
    """Says what the case does that only Python can, as "it ...", and where."""


def record(
    case: Callable[..., Any], arguments: Mapping[str, Any] | None = None, release: Release | None = None
) -> Program:
    """The program of `case`, with a variant's `arguments`, on that ROCm release or else on the latest."""
    arguments = arguments or {}
    parameters = inspect.signature(case).parameters.values()
    wanted = [
        parameter.name
        for parameter in parameters
        if parameter.name not in arguments and parameter.default is parameter.empty
    ]
    tracer = Tracer(inspect.unwrap(case).__code__.co_filename)
    recorder = _Recorder(tracer, release)
    try:
        fixtures = {name: recorder.fixture(name) for name in wanted}
        if getattr(case, "pytestmark", None):
            raise Unrecordable("it has pytest marks")
        with recorder, redirect_stdout(io.StringIO()), tracer.tracing(recorder.learn_names):
            case(**fixtures, **arguments)
        steps = recorder.program.steps
    except (Unrecordable, Exception) as error:
        reason = (
            error if isinstance(error, Unrecordable) else f"without a GPU it raises {describe_fault(error)}"
        )
        raise NoProgramError(f"{reason} ({tracer.location})" if tracer.location else str(reason)) from None
    return Program(renumbered(steps, names=recorder.names), frozenset(FIXTURES.keys() & wanted))


def _refusing(does: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise Unrecordable(f"it {does} a value that only the run can give")

    return refuse


class Symbol(Arithmetic):
    """What a case holds in place of a value. It refuses every use that the program would not show."""

    def __init__(self, value: Any, terms: int = 1) -> None:
        self._value = value
        self._terms = terms

    __bool__ = _refusing("branches on")
    __index__ = __int__ = __float__ = _refusing("counts or indexes with")
    __hash__ = _refusing("looks up")
    __str__ = __repr__ = __format__ = _refusing("makes text of")

    def __eq__(self, other: object) -> Any:
        return self._combine(self, Operator.EQ, other)

    def __ne__(self, other: object) -> Any:
        return self._combine(self, Operator.NE, other)

    def hex(self) -> "Symbol":
        if not isinstance(self._value, Result) or not self._value.type.endswith("Handle"):
            raise Unrecordable("it takes hex digits from something other than an IPC handle")
        return Symbol(HexDigits(self._value))

    def _combine(self, left: Any, sign: Operator, right: Any) -> Any:
        if others := [side for side in (left, right) if not isinstance(side, Symbol | int)]:
            raise Unrecordable(
                f"it computes with a {type(others[0]).__name__} and a value that the run gives"
            )
        terms = sum(symbol._terms if isinstance(symbol, Symbol) else 1 for symbol in (left, right))
        if terms > _MAX_TERMS:
            raise Unrecordable(
                f"it computes a value of more than {_MAX_TERMS} terms; multiply instead of adding up"
            )
        left, right = (symbol._value if isinstance(symbol, Symbol) else symbol for symbol in (left, right))
        value = super()._combine(left, sign, right)
        return value if isinstance(value, int) else Symbol(value, terms)


class _Workers(StandIn):
    def __getattr__(self, name: str) -> Any:
        if name != "spawn":
            raise Unrecordable(f"it uses .{name}, which only Python can do")
        return self._builder.spawn


class _Recorder(Builder):
    """Runs loops and threads twice, and keeps one: where the two differ, Python's state decides the steps."""

    def __init__(self, tracer: Tracer, release: Release | None) -> None:
        super().__init__()
        self._tracer = tracer
        self._release = release
        self.names: dict[int, str] = {}  # what the case calls each result, by its number

    def fixture(self, name: str) -> Any:
        if name in WORKER_FIXTURES:
            return self.spawn(name)
        if name == "workers":
            return _Workers(self)
        if name not in FIXTURES:
            raise Unrecordable(f"it uses the fixture `{name}`")
        return getattr(self, name)

    def learn_names(self, variables: Mapping[str, Any]) -> None:
        for name, value in variables.items():
            if type(value) is not Symbol or not name.strip("_"):
                continue
            if type(value._value) is Result:
                self.names.setdefault(value._value.number, name)
            elif type(value._value) is Expression and not value._value.name:
                value._value = replace(value._value, name=name)

    def take(self, process: str | None, operation: str, /, *arguments: Any, **keywords: Any) -> Any:
        runs_the_cases_code = any(map(callable, (*arguments, *keywords.values())))
        with nullcontext() if runs_the_cases_code else untraced():
            return super().take(process, operation, *arguments, **keywords)

    def rounds(self, count: Any) -> Iterator[Any]:
        return iter(range(count)) if isinstance(count, int) and count < 2 else self._loop(count)

    def rocm_release(self) -> Release:
        return self._release or _LATEST

    def refuse(self, reason: str) -> NoReturn:
        raise Unrecordable(reason)

    def _loop(self, *count: Any) -> Iterator[Any]:
        self._tracer.check_plain_loop()
        start = next(self._numbers)
        with self._tracer.repeating():
            first = yield from self._round(count)
            state = self._python_state(start)
            second = yield from self._round(count)
        if state != self._python_state(start) or not _alike((first,), (second,)):
            raise Unrecordable("its rounds differ from one another by more than their number")
        if first.body:
            self._add(first)

    def _function(self, process: str, operation: str, body: Callable[..., object]) -> Function:
        state, copies = self._python_state(), []
        with self._tracer.repeating():
            for _ in range(2):
                copies.append(super()._function(process, operation, body))
        if not _alike(copies[0].steps, copies[1].steps):
            raise Unrecordable("its threads share Python state, which makes them differ")
        self._check_unchanged(state)
        return copies[0]

    def _fork(self, process: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        state = self._python_state()
        returned = super()._fork(process, function, *arguments, **keywords)
        self._check_unchanged(state)
        return returned

    def _apart(self, process: str, function: object) -> AbstractContextManager[list[Step]]:
        self._tracer.check_own(function)
        return super()._apart(process, function)

    def _check_unchanged(self, state: object) -> None:
        """In a real run, a worker's function changes only its own copy."""
        if state != self._python_state():
            raise Unrecordable("a function that it gives to a worker changes the case's own variables")

    def _python_state(self, first_of_round: int = _UNUSED_NUMBERS) -> object:
        """What the case's variables hold. A round's own results count only by their presence."""

        def plain(value: Any, depth: int) -> object:
            if isinstance(value, Symbol):
                return substituted(value._value, Result, lambda result: [min(result.number, first_of_round)])
            if isinstance(value, int | float | str | bytes):
                return value
            if not depth or isinstance(value, StandIn | Builder | ModuleType | type):
                return None
            if isinstance(value, dict):
                return [(key, plain(item, depth - 1)) for key, item in value.items()]
            if isinstance(value, list | tuple | set | deque):
                return [plain(item, depth - 1) for item in value]
            return plain(getattr(value, "__dict__", None), depth - 1)

        with untraced():
            return plain(self._tracer.variables(), depth=6)

    def _step(self, *parts: Any, **named: Any) -> Step:
        return replace(super()._step(*parts, **named), location=self._tracer.location)

    def _check(self, step: Step) -> None:
        self._tracer.check_handlers()
        super()._check(step)

    def _frozen(self, value: Any) -> Any:
        if isinstance(value, Symbol):
            # A case's own enum may be among an expression's terms.
            return substituted(value._value, int, super()._frozen)
        return super()._frozen(value)

    def _hand_out(self, result: Result) -> Symbol:
        return Symbol(result)


def _alike(first: tuple[Step, ...], second: tuple[Step, ...]) -> bool:
    with untraced():
        return renumbered(first, _UNUSED_NUMBERS) == renumbered(second, _UNUSED_NUMBERS)

"""Builds a program in the words of a case. Nothing is performed, and each call gives a `Result`.

with Builder() as build:
    producer, consumer = build.spawn("producer"), build.spawn("consumer")
    handle = producer.hipIpcGetMemHandle(producer.hipMalloc(2 * MiB))
    with under_test():
        consumer.expect_bytes(consumer.hipIpcOpenMemHandle(handle) + MiB, MiB, 0)
program = build.program
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

from hip_regress._calls import constants
from hip_regress._calls.api import Gpu
from hip_regress._calls.checks import Stage, staged
from hip_regress._calls.program import Expression, Function, HexDigits, Process, Program, Result, Step
from hip_regress._program.vocabulary import ENDINGS, RACES, is_block, is_operation, outputs_of
from hip_regress._wire import namespaces

MAX_STEPS = 5000
_PLAIN = frozenset([int, str, Result, Expression])  # most arguments, which need no closer look


class InvalidProgramError(Exception):
    """Says what the steps do that no program can, as "it ..."."""


@dataclass
class _Level:
    """The steps of one block, while it is open."""

    is_scope: bool  # the results of its steps end with it
    owner: str | None = None  # the process that runs it as a function
    steps: list[Step] = field(default_factory=list)
    results: set[Result] = field(default_factory=set)


class StandIn:
    """Takes the place of a worker or a fixture. Each of its methods adds a step."""

    def __init__(self, builder: "Builder", process: str | None = None, fixture: str | None = None) -> None:
        self._builder = builder
        self._process = process
        self._prefix = f"{fixture}." if fixture else ""

    def __getattr__(self, name: str) -> Any:
        if name == "name" and self._process:
            return self._process
        if not is_operation(self._prefix + name):
            self._builder.refuse(f"it uses .{name}, which only Python can do")
        vars(self)[name] = method = partial(self._builder.take, self._process, self._prefix + name)
        return method


class Builder(Stage):
    """While it is entered, `expect`, `under_test` and the other checks add their steps to it."""

    def __init__(self, first_number: int = 0) -> None:
        self.vram: Any = StandIn(self, fixture="vram")
        self.resources: Any = StandIn(self, fixture="resources")
        self.location = ""  # of the steps that are added next
        self.needed: set[Result | Process] = set()  # by any step
        self._levels = [_Level(is_scope=True)]
        self._numbers = count(first_number)
        self._first_number = first_number
        self._living: dict[str, bool] = {}
        self._unentered: list[Step] = []
        self._steps = 0
        self._staging = ExitStack()

    def __enter__(self) -> "Builder":
        self._staging.enter_context(staged(self))
        return self

    def __exit__(self, *_: object) -> None:
        self._staging.close()

    @property
    def program(self) -> Program:
        if len(self._levels) > 1:
            self.refuse("it leaves a loop over rounds early")
        if self._unentered:
            self.refuse(f"it never enters {self._unentered[0].operation}(); put `with` before it")
        return Program(tuple(self._levels[0].steps))

    @property
    def fullness(self) -> float:
        """The share that it has of the most steps that a program may have."""
        return self._steps / MAX_STEPS

    @property
    def length(self) -> int:
        """How many steps it has so far, not counting those inside others."""
        return len(self._levels[0].steps)

    def spawn(self, name: str, env: Mapping[str, Any] | None = None, unshare: Sequence[str] = ()) -> Any:
        if name in self._living:
            self.refuse(f"it starts two processes called {name}")
        self._living[name] = True
        self._add(self._step(name, "spawn", namespaces.checked(unshare), env or {}))
        return StandIn(self, name)

    def take(self, process: str | None, operation: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Adds a step. Returns what its method would: nothing, a result, a tuple, or a context manager."""
        if process and operation == "fork":
            return self._fork(process, *arguments, **keywords)
        step = self._step(process, operation, arguments, keywords)
        outputs = outputs_of(operation, step.arguments, dict(step.keywords))
        if is_block(operation):
            return self._block(step)
        results = tuple([Result(next(self._numbers), output.type) for output in outputs])
        self._add(replace(step, results=results) if results else step)
        if process and operation in ENDINGS:
            self._living[process] = False
        given = tuple(map(self._hand_out, results))
        return given[0] if len(given) == 1 else given or None

    def under_test(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return self._block(self._step(None, "under_test"))

    def fails_with(self, codes: tuple[int, ...]) -> AbstractContextManager[None]:  # type: ignore[override]
        return self._block(self._step(None, "fails_with", codes), is_scope=True)

    def expect(self, what: str, got: Any, relation: str, bound: Any) -> None:
        self._add(self._step(None, "expect", (what, got), {relation: bound}))

    def require(self, present: Any, reason: str) -> None:
        self._add(self._step(None, "require", (present, reason)))

    def rounds(self, count: Any) -> Iterator[Any]:
        return self._loop(count)

    def refuse(self, reason: str) -> NoReturn:
        raise InvalidProgramError(reason)

    def _loop(self, *count: Any) -> Iterator[Any]:
        self._add((yield from self._round(count)))

    def _round(self, count: tuple[Any, ...]) -> Any:
        step, number = self._step(None, "rounds", count), Result(next(self._numbers))
        with self._level(_Level(is_scope=True, results={number})) as steps:
            yield self._hand_out(number)
        return replace(step, results=(number,), body=tuple(steps))

    def _block(self, step: Step, is_scope: bool = False) -> AbstractContextManager[None]:
        self._unentered.append(step)
        return self._entered(step, is_scope)

    @contextmanager
    def _entered(self, step: Step, is_scope: bool) -> Iterator[None]:
        self._unentered.remove(step)
        self._check(step)
        with self._level(_Level(is_scope)) as steps:
            yield
        self._levels[-1].steps.append(replace(step, body=tuple(steps)))

    def _fork(self, process: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """The function's steps take in its arguments. No later step may use a result that it returns."""
        with self._apart(process, function) as steps:
            returned = function(StandIn(self, process), *arguments, **keywords)
        self._add(self._step(process, "fork", (Function(tuple(steps), _name_of(function)),)))
        return returned

    def _function(self, process: str, operation: str, body: Callable[..., object]) -> Function:
        with self._apart(process, body) as steps:
            body(StandIn(self, process), *([self._loop()] if operation in RACES else []))
        return Function(tuple(steps), _name_of(body))

    def _apart(self, process: str, function: object) -> AbstractContextManager[list[Step]]:
        """Around the steps of a function that runs in the worker."""
        return self._level(_Level(is_scope=True, owner=process))

    @contextmanager
    def _level(self, level: _Level) -> Iterator[list[Step]]:
        self._levels.append(level)
        yield level.steps
        if self._levels.pop() is not level:
            self.refuse("it leaves a loop over rounds early")
        if not level.is_scope:
            self._levels[-1].results |= level.results

    def _add(self, step: Step) -> None:
        self._check(step)
        self._levels[-1].steps.append(step)
        if step.body is None:
            self._levels[-1].results.update(step.results)

    def _check(self, step: Step) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            self.refuse(f"it takes more than {MAX_STEPS} steps; write its loop with rounds()")
        levels = self._levels
        self.needed |= (needs := step.needs)
        for need in needs:
            if isinstance(need, Process):
                if not self._living.get(need.name, True):
                    self.refuse(f"it uses {need.name} after that has ended")
            elif need.number >= self._first_number and not any(need in level.results for level in levels):
                self.refuse("it keeps a value beyond the round, function or fails_with() block that made it")
        owner = len(levels) > 1 and next((level.owner for level in levels if level.owner), None)
        if owner and (step.process not in (owner, None) or step.fixture or _is_the_cases_own(step)):
            self.refuse("one of its threads uses a fixture in place of its `gpu` argument")

    def _step(
        self,
        process: str | None,
        operation: str,
        arguments: tuple[Any, ...] = (),
        keywords: Mapping[str, Any] | None = None,
    ) -> Step:
        def frozen(value: Any) -> Any:
            if type(value) in _PLAIN:
                return value
            if process and callable(value):
                return self._function(process, operation, value)
            return self._frozen(value)

        named = tuple([(name, frozen(value)) for name, value in keywords.items()]) if keywords else ()
        return Step(process, operation, tuple(map(frozen, arguments)), named, location=self.location)

    def _frozen(self, value: Any) -> Any:
        if isinstance(value, int):
            is_ours = isinstance(value, IntEnum) and type(value).__module__ == constants.__name__
            return value if is_ours or isinstance(value, bool) else int(value)
        if value is None or isinstance(value, str | bytes | float | Path):
            return value
        if isinstance(value, Result | Expression | HexDigits | Process | Function):
            return value
        if isinstance(value, StandIn) and value._process:
            return Process(value._process)
        if isinstance(value, list | tuple | range):
            return tuple(map(self._frozen, value))
        if not type(value).__module__.startswith("hip_regress._calls."):  # as Ramp's does
            self.refuse(f"it gives a {type(value).__name__} as an argument")
        return replace(
            value,
            **{declared.name: self._frozen(getattr(value, declared.name)) for declared in fields(value)},
        )

    def _hand_out(self, result: Result) -> Any:
        return result


def _name_of(function: object) -> str:
    return str(getattr(function, "__name__", "body"))


def _is_the_cases_own(step: Step) -> bool:
    """Whether it is a step that a function's `gpu` argument does not offer."""
    return step.operation == "under_test" or bool(step.process and not hasattr(Gpu, step.operation))

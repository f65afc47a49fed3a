"""Runs a program on real workers, through the same fixtures and checks as a case."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from hip_regress._calls import checks
from hip_regress._calls.program import (
    Expression,
    Function,
    HexDigits,
    Process,
    Program,
    Result,
    Step,
    substituted,
)

_REFERENCES = Result | Expression | HexDigits | Process | Function


def as_case(program: Program) -> Callable[..., None]:
    """A test function that asks for the program's fixtures, and runs it. Give it to `reproducer`."""

    def test_program(**fixtures: Any) -> None:
        Interpreter(fixtures).run(program.steps)

    names = ["workers", *sorted(program.fixtures)]
    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    test_program.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return test_program


@dataclass
class Interpreter:
    """`fixtures` holds "workers", and those that the program names."""

    fixtures: dict[str, Any]
    workers: dict[str, Any] = field(default_factory=dict)
    values: dict[int, Any] = field(default_factory=dict)  # by the result's number
    race_rounds: Iterable[int] = ()

    def run(self, steps: Iterable[Step]) -> None:
        for step in steps:
            given = self.begin(step)
            if step.operation == "rounds":
                for number in given:
                    self.values[step.results[0].number] = number
                    self.run(step.body or ())
            elif step.body is not None:
                with given:
                    self.run(step.body)
            elif step.results:
                values = given if len(step.results) > 1 else [given]
                self.values.update(zip([result.number for result in step.results], values, strict=True))

    def begin(self, step: Step) -> Any:
        arguments = [self._value(argument, step) for argument in step.arguments]
        keywords = {name: self._value(value, step) for name, value in step.keywords}
        if step.process and step.operation == "spawn":
            self.workers[step.process] = self.fixtures["workers"].spawn(step.process, keywords, arguments)
            return None
        if step.operation == "rounds" and not arguments:
            return self.race_rounds
        subject = self.workers[step.process] if step.process else self.fixtures.get(step.fixture, checks)
        return getattr(subject, step.operation.rpartition(".")[2])(*arguments, **keywords)

    def _value(self, argument: Any, step: Step) -> Any:
        # The first two are all that most steps of a race need, and speed decides races.
        if isinstance(argument, (int, str)):
            return argument
        if isinstance(argument, Result):
            return self.values[argument.number]
        if isinstance(argument, Expression):
            return argument.operator.function(
                self._value(argument.left, step), self._value(argument.right, step)
            )
        if isinstance(argument, HexDigits):
            return self.values[argument.handle.number].hex()
        if isinstance(argument, Process):
            return self.workers[argument.name]
        if isinstance(argument, Function):
            return _callable(argument, str(step.process), dict(self.values))
        return substituted(argument, _REFERENCES, lambda value: self._value(value, step))


_stretch_taker = Interpreter({})  # in a worker, where it keeps the values from one stretch to the next


def take_stretch(
    gpu: Any, process: str, steps: Sequence[Step], news: dict[int, Any]
) -> tuple[dict[int, Any], list[tuple[int, int]]]:
    """Runs in the worker. Gives the new values, and the driver's requests by the place of their step."""
    values = _stretch_taker.values
    values.update(news)
    _stretch_taker.workers[process], known, requests = gpu, len(values), []
    gpu._host("take_requests")
    for place, step in enumerate(steps):
        gpu._log.place = place + 1
        _stretch_taker.run((step,))
        if kinds := gpu._host("take_requests"):
            requests.append((place, kinds))
    gpu._log.place = 0
    return dict(islice(reversed(values.items()), len(values) - known)), requests


def _callable(function: Function, process: str, values: dict[int, Any]) -> Callable[..., None]:
    """It is sent to the worker, so it holds plain values and no fixture."""

    def body(gpu: Any, rounds: Iterable[int] = ()) -> None:
        Interpreter({}, {process: gpu}, dict(values), rounds).run(function.steps)

    body.__name__ = function.name
    return body

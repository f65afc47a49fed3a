"""Turns a program's steps into C++ statements, and its values into C++ expressions."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from hip_regress._calls import program as form
from hip_regress._calls.program import Expression, Function, HexDigits, Program, Result, Step, substituted
from hip_regress._export.calls import write_call
from hip_regress._export.listing import Anyone, Block, Listing, Process
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.values import Value, combine
from hip_regress._processes.worker import Worker
from hip_regress._program.builder import Builder, InvalidProgramError, StandIn
from hip_regress._program.vocabulary import described, inputs_of, method_of

# It takes the translator, the step, and then the step's arguments in C++. It gives the step's result.
Writer = Callable[..., Any]

# Their C++ helpers end the program at an error, so `fails_with` takes their calls one by one.
_HELPERS = ("write", "expect_bytes", "stamp", "expect_stamps")
_REFERENCES = Result | Expression | HexDigits | form.Process | Function


def calling(function: str, *arguments: Callable[[Any], str]) -> Writer:
    """For a step that is one call of `function` in support/. Each of `arguments` writes one of the step's."""

    def write(out: "Translator", step: Step, *values: Any) -> None:
        texts = (argument(value) for argument, value in zip(arguments, values, strict=True))
        out.listing.call(out.process_of(step) if step.process else Anyone.PREVIOUS, function, *texts)

    return write


class Translator:
    def __init__(
        self, program: Program, gpus: int, writers: Mapping[str, Writer], gates_open_at_exit: bool
    ) -> None:
        self.program = program
        self.gpus = gpus
        self.gates_open_at_exit = gates_open_at_exit  # even those that the steps release
        self.race_rounds: Any = None  # of the threads that are being written
        self.overheads: dict[str | None, Value] = {}  # the VRAM that a process takes by starting
        self.listing = Listing()
        self.processes: dict[str | None, Process] = {}
        self._writers = writers
        self._values: dict[int, Value] = {}  # by the result's number
        self._unused_number = 1 + max(
            (result.number for step in program for result in step.results), default=0
        )

    def write(self, steps: Iterable[Step] | None) -> None:
        for step in steps or ():
            try:
                given = self._write(step)
            except NoCppFormError as refusal:
                refusal.location = refusal.location or step.location
                raise
            if step.body is None and step.results:
                values = given if isinstance(given, list | tuple) else [given]
                for result, value in zip(step.results, values, strict=True):
                    self.bind(result, value)

    def fill(self, block: Block, steps: Iterable[Step] | None) -> Block:
        with self.listing.inside(block):
            self.write(steps)
        return block

    def bind(self, result: Result, value: Value) -> None:
        self._values[result.number] = value
        self.listing.name(value, result.name)

    def process_of(self, step: Step) -> Process:
        return self.processes[step.process]

    def _write(self, step: Step) -> Any:
        arguments, keywords = self._value(step.arguments), dict(self._value(step.keywords))
        if call := described(step.operation):
            return write_call(self.listing, self.process_of(step), *call.resolve(arguments, keywords))
        if step.operation not in self._writers or (
            self.listing.tolerates_errors and step.operation in _HELPERS
        ):
            return self.expand(step)
        if method_of(step.operation):
            arguments, keywords = inputs_of(step.operation, arguments, keywords).values(), {}
        return self._writers[step.operation](self, step, *arguments, **keywords)

    def expand(self, step: Step) -> Any:
        """A method such as `map_handle` is written as the steps that it takes."""
        try:
            with Builder(self._unused_number) as build:
                method = getattr(Worker, step.operation)
                given = method(StandIn(build, step.process), *step.arguments, **dict(step.keywords))
        except (AttributeError, InvalidProgramError):
            raise NoCppFormError(f"it takes the step {step.operation!r}, which has no C++ form") from None
        self._unused_number += sum(len(step.results) for step in build.program)
        self.write(build.program.steps)
        return self._value(given)

    def _value(self, argument: Any) -> Any:
        if isinstance(argument, Result):
            return self._values[argument.number]
        if isinstance(argument, Expression):
            return combine(self._value(argument.left), argument.operator, self._value(argument.right))
        if isinstance(argument, HexDigits):
            return Value(f"hex_of(&{self._value(argument.handle).code}).c_str()", "const char*")
        if isinstance(argument, form.Process):
            return self.processes[argument.name]
        return argument if isinstance(argument, Function) else substituted(argument, _REFERENCES, self._value)

"""Turns a program's steps into C++ statements, and its values into C++ expressions."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from hip_regress._calls import program as form
from hip_regress._calls.program import Expression, Function, HexDigits, Program, Result, Step, substituted
from hip_regress._export.arithmetic import combine
from hip_regress._export.calls import write_call
from hip_regress._export.listing import Anyone, Block, Listing, Process
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.values import Value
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
        self.is_contested = False  # several threads of the current race go through its rounds
        self.overheads: dict[str | None, Value] = {}  # the VRAM that a process takes by starting
        self.listing = Listing()
        self.processes: dict[str | None, Process] = {}
        self._writers = writers
        self._values: dict[int, Value] = {}  # by the result's number
        self._unused_number = 1 + max(
            (result.number for step in program for result in step.results), default=0
        )
        self._uses: Counter[Expression] = Counter()
        self._count_uses(program)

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
        call = described(step.operation)
        is_taken_apart = self.listing.tolerates_errors and step.operation in _HELPERS
        if not call and (is_taken_apart or step.operation not in self._writers):
            return self.expand(step)
        arguments, keywords = self._value(step.arguments, step), dict(self._value(step.keywords, step))
        if call:
            return write_call(self.listing, self.process_of(step), *call.resolve(arguments, keywords))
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
        self._count_uses(build.program)
        substituted(step.inputs, Expression, lambda expression: self._uses.subtract([expression]))
        self.write(build.program.steps)
        return self._value(given, step)

    def _count_uses(self, steps: Iterable[Step]) -> None:
        """The parts of an expression count once, however often it is used."""

        def note(part: Any) -> None:
            if isinstance(part, Expression):
                if part not in self._uses:
                    note(part.left)
                    note(part.right)
                self._uses[part] += 1

        for step in steps:
            substituted(step.inputs, Expression | Function, note)

    def _value(self, argument: Any, step: Step) -> Any:
        if isinstance(argument, Result):
            return self._values[argument.number]
        if isinstance(argument, Expression):
            return self._computed(argument, step)
        if isinstance(argument, HexDigits):
            return Value(f"hex_of(&{self._value(argument.handle, step).code}).c_str()", "const char*")
        if isinstance(argument, form.Process):
            return self.processes[argument.name]
        if isinstance(argument, Function):
            return argument
        return substituted(argument, _REFERENCES, lambda reference: self._value(reference, step))

    def _computed(self, expression: Expression, step: Step) -> Any:
        """It becomes a variable where that spares the reader from working it out again and again."""
        alone = next(iter(self.processes.values())) if len(self.processes) == 1 else None
        process = self.processes.get(step.process) or alone
        if earlier := self.listing.in_scope(process, expression):
            return earlier
        left, right = self._value(expression.left, step), self._value(expression.right, step)
        value = combine(left, expression.operator, right)
        operators = len(re.findall(r" [-+*/%&|^<>]+ (?![KMGT]iB)", value.code))
        saving = (operators + bool(expression.name) - 1) * (self._uses[expression] - 1)
        if saving < 2 or value is left or value.c_type == "bool" or step.process not in self.processes:
            return value
        declaration = value.c_type if value.is_address else f"const {value.c_type}"
        hint = "address" if value.is_address else "amount"
        variable = self.listing.define(self.process_of(step), hint, declaration, value.code)
        self.listing.name(variable, expression.name)
        return self.listing.keep(process, expression, replace(variable, least=value.least))

"""Prints a program as a Python case, as a person would write it."""

import keyword
from collections.abc import Iterable, Iterator
from ctypes import c_void_p
from dataclasses import fields, is_dataclass
from enum import IntEnum
from itertools import takewhile
from pathlib import Path
from typing import Any

import hip_regress
from hip_regress._calls.program import (
    Expression,
    Function,
    HexDigits,
    Operator,
    Process,
    Program,
    Result,
    Step,
    walk,
)
from hip_regress._export.text import WIDTH, identifier, in_units
from hip_regress._program.vocabulary import RACES, WORKER_FIXTURES, described, outputs_of, parameters_of

_INDENT = "    "
# How tightly each operator binds, from the loosest. Comparisons are looser still.
_BINDING = {
    Operator(sign): rank
    for rank, signs in enumerate(("|", "^", "&", "<< >>", "+ -", "* // %"), start=1)
    for sign in signs.split()
}
_ATOM = 1 + max(_BINDING.values())
_BYTES = ("pattern", "byte")
_COUNTS = ("blocks", "threads", "arguments", "rounds", "times", "spare")  # which would mislead in KiB
_LIBRARIES = {"Iterator": "collections.abc", "Path": "pathlib"}
_OWN_NAMES = ("bytes", "gpu", "int", "race_rounds", "workers")


def python_steps(program: Program) -> list[str]:
    """The body of its test function."""
    return _Printer(program).lines


def python_case(program: Program, id: str, text: str, **needs: Any) -> str:
    """A file that `--cases` takes. `text` is its title and story, and `needs` go to `reproducer`."""
    printer = _Printer(program, annotates=True)
    declaration = printer.call(printer.imported("reproducer"), [id], needs.items())
    types = {name: "Worker" if name in WORKER_FIXTURES else name.title() for name in printer.fixtures}
    parameters = ", ".join(f"{name}: {printer.imported(kind)}" for name, kind in types.items())
    libraries = [
        f"from {module} import {name}" for name, module in _LIBRARIES.items() if name in printer.imports
    ]
    ours = sorted(printer.imports - _LIBRARIES.keys(), key=lambda name: (not name.isupper(), name))
    imports = f"from hip_regress import {', '.join(ours)}"
    if len(imports) > WIDTH:
        imports = "\n".join(["from hip_regress import (", *(f"{_INDENT}{name}," for name in ours), ")"])
    function = [f"@{declaration}", f"def test_{identifier(id, ())}({parameters}) -> None:"]
    parts = [
        _docstring(text),
        "\n".join(libraries),
        imports + "\n",
        "\n".join(function + _indented(printer.lines)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


class _Printer:
    def __init__(self, program: Program, annotates: bool = False) -> None:
        self.imports: set[str] = set()
        self._annotates = annotates
        self._used = {need for step in program for need in step.needs}
        self._taken = {*keyword.kwlist, *dir(hip_regress), *program.fixtures, *_OWN_NAMES}
        self._names: dict[Result | Process, str] = {}
        self._functions: dict[int, str] = {}  # by identity, since two threads may take the same steps
        self._race_rounds = "rounds"
        given = list(takewhile(_is_fixture, program.steps))
        steps = program.steps[len(given) :]
        self.fixtures = [self._name(Process(str(step.process)), str(step.process)) for step in given]
        if any(step.operation == "spawn" for step in walk(steps)):
            self.fixtures.append("workers")
        self.fixtures += sorted(program.fixtures)
        self.lines = self._steps(steps)

    def imported(self, name: str) -> str:
        self.imports.add(name)
        return name

    def call(self, callee: str, arguments: Iterable[Any], keywords: Iterable[tuple[str, Any]] = ()) -> str:
        texts = [*map(self._value, arguments), *(f"{name}={self._value(value)}" for name, value in keywords)]
        return f"{callee}({', '.join(texts)})"

    def _name(self, thing: Result | Process, wish: str) -> str:
        self._names[thing] = self._new_name(wish)
        return self._names[thing]

    def _new_name(self, wish: str) -> str:
        name = identifier(wish, self._taken)
        self._taken.add(name)
        return name

    def _steps(self, steps: Iterable[Step]) -> list[str]:
        lines = [line for step in steps for line in self._step(step)]
        # A function stands between blank lines, but none begins a block or follows another.
        return [line for at, line in enumerate(lines) if line or (at and lines[at - 1])]

    def _step(self, step: Step) -> Iterator[str]:
        if step.operation == "spawn":
            environment = ", ".join(f"{_text(name)}: {self._value(value)}" for name, value in step.keywords)
            name, env = str(step.process), f", env={{{environment}}}" if environment else ""
            unshare = f", unshare=[{', '.join(map(_text, step.arguments))}]" if step.arguments else ""
            yield f"{self._name(Process(name), name)} = workers.spawn({_text(name)}{env}{unshare})"
        elif step.operation == "rounds":
            source = self._invocation(step) if step.arguments else self._race_rounds
            yield f"for {self._targets(step)} in {source}:"
            yield from _indented(self._steps(step.body or ()))
        elif step.body is None:
            yield from self._definitions(step)
            call = self._invocation(step)
            yield f"{self._targets(step)} = {call}" if self._used.intersection(step.results) else call
        else:
            nested = [step]
            while len(body := nested[-1].body or ()) == 1 and _is_with(body[0]):
                nested.append(body[0])
            for inner in nested:
                yield from self._definitions(inner)
            yield f"with {', '.join(map(self._invocation, nested))}:"
            yield from _indented(self._steps(body))

    def _targets(self, step: Step) -> str:
        outputs = outputs_of(step.operation, step.arguments, dict(step.keywords))
        return ", ".join(
            self._name(result, result.name or output.name) if result in self._used else "_"
            for result, output in zip(step.results, outputs, strict=True)
        )

    def _definitions(self, step: Step) -> Iterator[str]:
        for function in step.inputs:
            if isinstance(function, Function):
                yield from ("", *self._definition(function, step), "")

    def _definition(self, function: Function, step: Step) -> list[str]:
        name = self._functions[id(function)] = self._new_name(function.name.replace("<lambda>", "body"))
        counts_its_own = any(step.operation == "rounds" and step.arguments for step in walk(function.steps))
        self._race_rounds = "race_rounds" if counts_its_own else "rounds"
        parameters = ["gpu", self._race_rounds] if step.operation in RACES else ["gpu"]
        if self._annotates:
            parameters[0] += f": {self.imported('Gpu')}"
            parameters[1:] = [
                f"{parameter}: {self.imported('Iterator')}[int]" for parameter in parameters[1:]
            ]
        process = Process(str(step.process))
        outside, self._names[process] = self._names[process], "gpu"
        body = _indented(self._steps(function.steps))
        self._names[process] = outside
        return [f"def {name}({', '.join(parameters)}){' -> None' if self._annotates else ''}:", *body]

    def _invocation(self, step: Step) -> str:
        if step.process:
            callee = f"{self._names[Process(step.process)]}.{step.operation}"
        else:
            callee = step.operation if step.fixture else self.imported(step.operation)
        parameters = parameters_of(step.operation, len(step.arguments))
        texts = [self._argument(step, *pair) for pair in zip(parameters, step.arguments, strict=True)]
        texts += [f"{name}={self._argument(step, name, value)}" for name, value in step.keywords]
        return f"{callee}({', '.join(texts)})"

    def _argument(self, step: Step, parameter: str, value: Any) -> str:
        if type(value) is not int:
            return self._value(value)
        if call := described(step.operation):
            kinds = {given.name: given.kind for given in call.inputs}
            kind = kinds.get(parameter)  # or else it is an output, given as NULL
            if value == 0 and (kind is None or (kind.ctype is c_void_p and kind.python != "int")):
                return self.imported("NULL")
            if kind and (names := kind.names(value)):
                return " | ".join(map(self._value, names))
        if value == 0 and parameter == "stream":
            return self.imported("NULL")
        if parameter in _BYTES and 9 < value < 256:
            return f"0x{value:02X}"
        return str(value) if parameter in _COUNTS or step.operation == "rounds" else self._value(value)

    def _value(self, value: Any, binding: int = 0) -> str:
        """In brackets, if it binds less tightly than `binding`."""
        text, own = self._expression(value)
        return f"({text})" if own < binding else text

    def _expression(self, value: Any) -> tuple[str, int]:
        if isinstance(value, Expression):
            own = _BINDING.get(value.operator, 0)
            left, right = self._value(value.left, own or 1), self._value(value.right, own + 1)
            return f"{left} {value.operator.value} {right}", own
        if type(value) is int and (amount := in_units(value)):
            count, unit = amount[0], self.imported(amount[1])
            return (unit, _ATOM) if count == 1 else (f"{count} * {unit}", _BINDING[Operator.MUL])
        return self._atom(value), _ATOM

    def _atom(self, value: Any) -> str:
        if isinstance(value, Result | Process):
            return self._names[value]
        if isinstance(value, HexDigits):
            return f"{self._names[value.handle]}.hex()"
        if isinstance(value, Function):
            return self._functions[id(value)]
        if isinstance(value, IntEnum):
            return self.imported(value.name)
        if isinstance(value, tuple):
            return f"[{', '.join(map(self._value, value))}]"
        if isinstance(value, Path):
            return self.call(self.imported("Path"), [str(value)])
        if is_dataclass(value):
            members = ((field, getattr(value, field.name)) for field in fields(value))
            texts = (
                f"{field.name}={given if type(given) is int else self._value(given)}"
                for field, given in members
                if given != field.default
            )
            return f"{self.imported(type(value).__name__)}({', '.join(texts)})"
        if isinstance(value, bytes) and not any(value):
            return f"bytes({len(value)})"
        if value == (1 << 64) - 1:
            return "(2**64 - 1)"
        return _text(str(value)) if isinstance(value, str) else repr(value)


def _is_fixture(step: Step) -> bool:
    return step.operation == "spawn" and step.process in WORKER_FIXTURES and not step.inputs


def _is_with(step: Step) -> bool:
    return step.body is not None and step.operation != "rounds"


def _indented(lines: list[str]) -> list[str]:
    return [line and _INDENT + line for line in lines or ["pass"]]


def _text(text: str) -> str:
    return repr(text) if '"' in text else f'"{repr(text)[1:-1]}"'


def _docstring(text: str) -> str:
    escaped = text.strip().replace("\\", "\\\\").replace('"', '\\"')
    plain = "".join(
        letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in escaped
    )
    return f'"""{plain}\n"""' if "\n" in plain else f'"""{plain}"""'

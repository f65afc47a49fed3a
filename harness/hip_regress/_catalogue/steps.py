"""What a case does: its programs, and the GPU functions that they call."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from hip_regress._calls.description import OPERATIONS
from hip_regress._calls.program import Program
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._program.recorder import NoProgramError, record
from hip_regress._program.tracer import is_library
from hip_regress._program.vocabulary import calls_behind, names_in
from hip_regress._release import Release


def program_of(entry: Entry, variant: Variant, release: Release | None = None) -> Program:
    """Raises NoProgramError for a case that only Python can run."""
    return record(entry.function, variant.arguments, release)


def calls_in(program: Program) -> set[str]:
    """The GPU functions that it calls, through compound steps such as `write` too."""
    return {call for step in program if step.process for call in calls_behind(step.operation)}


def calls_of(entry: Entry) -> list[str]:
    """Those of all its variants, and those that its symptoms name."""
    calls = {getattr(symptom, "call", None) for bug in entry.known for symptom in bug.symptoms}
    try:
        for variant in entry.variants:
            calls |= calls_in(program_of(entry, variant))
    except NoProgramError:
        for name in _names_used_by(entry):
            calls |= {name, *calls_behind(name)}
    return sorted(hip_functions() & calls)


@functools.cache
def hip_functions() -> frozenset[str]:
    return frozenset(operation.function for operation in OPERATIONS)


def source_of(entry: Entry) -> str:
    """The body of its function as it is written, without a docstring."""
    try:
        source = textwrap.dedent(inspect.getsource(entry.function))
        function = ast.parse(source).body[0]
    except (OSError, SyntaxError):
        return ""
    if not isinstance(function, ast.FunctionDef):
        return ""
    body = function.body[1:] if ast.get_docstring(function) else function.body
    lines = source.splitlines()
    start = body[0].lineno - 1 if body else len(lines)
    while start and lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return textwrap.dedent("\n".join(lines[start:]))


def _names_used_by(entry: Entry) -> set[str]:
    """For a case with no program: the names in its compiled code, and in that of its helpers."""
    given = [value for variant in entry.variants for value in variant.arguments.values()]
    names = {value for value in given if isinstance(value, str)}
    waiting, seen = list(filter(inspect.isfunction, [entry.function, *given])), set()
    while waiting:
        function = inspect.unwrap(waiting.pop())
        if function not in seen:
            seen.add(function)
            names |= names_in(function.__code__)
            waiting += _helpers_of(function)
    return names


def _helpers_of(function: Callable[..., Any]) -> Iterator[Any]:
    names = names_in(function.__code__)
    found = [function.__globals__[name] for name in names & function.__globals__.keys()]
    for module in [module for module in found if isinstance(module, ModuleType)]:
        found += [vars(module)[name] for name in names & vars(module).keys()]
    for owner in [value for value in found if isinstance(value, type)]:
        found += vars(owner).values()
    for helper in map(inspect.unwrap, filter(inspect.isfunction, found)):
        if helper.__globals__ is function.__globals__ or not is_library(helper.__code__, helper.__globals__):
            yield helper

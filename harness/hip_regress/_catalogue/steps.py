"""What a case does, read from its source."""

import ast
import functools
import inspect
import re
import textwrap

from hip_regress._calls.description import OPERATIONS
from hip_regress._catalogue.entry import Entry
from hip_regress._processes.worker import Worker


def steps_of(entry: Entry) -> str:
    """The body of its function, without a docstring."""
    source = _function_source(entry)
    if not source:
        return ""
    function = ast.parse(source).body[0]
    assert isinstance(function, ast.FunctionDef)
    body = function.body[1:] if ast.get_docstring(function) else function.body
    lines = source.splitlines()
    start = body[0].lineno - 1 if body else len(lines)
    while start and lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return textwrap.dedent("\n".join(lines[start:]))


def calls_of(entry: Entry) -> list[str]:
    """The HIP functions that it uses, through our compound steps too, or that its symptoms name."""
    named = {getattr(symptom, "call", None) for bug in entry.known for symptom in bug.symptoms}
    return sorted(_calls_in(_own_source(entry)) | {call for call in named if call in hip_functions()})


@functools.cache
def hip_functions() -> frozenset[str]:
    return frozenset(operation.function for operation in OPERATIONS)


def _own_source(entry: Entry) -> str:
    """Its whole file, with the helpers in it, unless it shares that with other cases."""
    whole = entry.path.read_text(encoding="utf-8", errors="replace")
    return whole if whole.count("@reproducer") == 1 else _function_source(entry)


def _function_source(entry: Entry) -> str:
    try:
        lines = inspect.getsource(entry.function)
    except OSError:
        return ""
    return textwrap.dedent(lines)


def _calls_in(source: str) -> set[str]:
    return {call for name in set(re.findall(r"\.(\w+)", source)) for call in _calls_behind(name)}


@functools.cache
def _calls_behind(attribute: str) -> frozenset[str]:
    found = {operation.function for operation in OPERATIONS if operation.name == attribute}
    method = getattr(Worker, attribute, None)
    if inspect.isfunction(method) and not attribute.startswith("_"):
        used = set(re.findall(r"self\.(\w+)\(", inspect.getsource(method))) - {attribute}
        found.update(call for name in used for call in _calls_behind(name))
    return frozenset(found)

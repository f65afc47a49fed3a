"""docs/reference/calls.md: checks and fixtures from their docstrings, and calls from their descriptions."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hip_regress
from hip_regress import Fact, Gpu, Program, Resources, Vram, Worker, Workers
from hip_regress._calls.description import Blob, In, Operation, Out
from hip_regress._reports.markdown import table
from tools.docs import ROOT
from tools.notes_page import notes_page
from tools.rules_page import rules_page
from tools.typed_api import NOTICE, constants, handle_kinds, operations, signatures

_FACTS = "A bug's [trigger](notes.md#when) may require any of these."
_INTRODUCTION = f"""\
# Calls and fixtures

<!-- {NOTICE} -->

This page lists everything that a case can do. [Write a reproducer](../guides/write-a-reproducer.md) shows how
the pieces fit together. Every function, type and constant here can be imported from `hip_regress`.
`import *` leaves the types out."""
_CHECKS = ("under_test", "expect", "fails_with", "require", "rounds", "on_rocm")

_FIXTURES = {
    Worker: "The `producer`, `consumer` and `worker` fixtures are each a fresh process with its own GPU "
    "runtime. A worker has these methods, those of [`Gpu`](#gpu), and [HIP's calls](#hips-calls).",
    Gpu: "Every worker is a `Gpu`, and so is the first argument of a function that runs inside a worker. "
    "It has these methods and [HIP's calls](#hips-calls). A `Pattern` is a byte's value, or a `Ramp`.",
    Vram: "The `vram` fixture checks device memory from outside the workers.",
    Resources: "The `resources` fixture checks what a worker takes from the host.",
    Workers: "The `workers` fixture starts further processes.",
    Program: "`workers.run` returns a `Program`.",
}

_CALLS = """\
## HIP's calls

```python
free, total = worker.hipMemGetInfo()
handle = worker.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor)
```

A call returns what C would write through its pointer arguments, as a tuple if there are several values. The
fields of a struct are keyword arguments. A call that returns an error code raises an exception.
Where a call has a second form with an argument of the type `Null`, pass `NULL` to give HIP a null pointer in
that place. The calls that begin with `hsa_` go straight to ROCr, the runtime under HIP.

The third column names the function that is called instead on an NVIDIA GPU. A case is `unsupported` if it
makes a call that the runtime lacks, or uses a call or a constant that CUDA has no equivalent of."""

_HANDLES = """\
## Pointers and handles

Each kind of handle has its own type, so a type checker notices a stream that is passed as an event.
At run time they are plain `int` and `bytes` values. A `Pointer` plus or minus a number is a `Pointer`, and
`Pointer(1)` makes one from a number. `NULL` may stand for any of the `int` types below.
A `Gate` is what `hold` returns."""


def reference_files() -> dict[Path, str]:
    checks = (line for name in _CHECKS for line in _described(_definition(getattr(hip_regress, name))))
    parts = [_INTRODUCTION, "## Checks", "\n".join(checks), "## Fixtures"]
    for fixture, introduction in _FIXTURES.items():
        parts += [f"### {fixture.__name__}", introduction, "\n".join(_described(*_definition(fixture).body))]
    public = (operation for operation in operations() if not operation.name.startswith("_"))
    parts += [
        _CALLS,
        table(
            ["Call", "Returns", "On CUDA", "Notes"], (row for operation in public for row in _rows(operation))
        ),
    ]
    handles = (
        [f"`{name}`", f"`{kind.c_type}`", "`bytes`" if kind.ctype is Blob else "`int`"]
        for name, kind in handle_kinds().items()
    )
    parts += [_HANDLES, table(["Type", "In C", "At run time"], handles)]
    facts = [[f"`Fact.{fact.name}`", fact.value] for fact in Fact]
    parts += ["## Facts", _FACTS, table(["Fact", "The call is made"], facts)]
    parts += ["## Constants", "These have the names and values that HIP and ROCr give them."]
    for group, names in constants().items():
        values = ([f"`{name}`", f"{getattr(hip_regress, name):d}"] for name in names)
        parts += [_heading_and_uses(group), table(["Name", "Value"], values)]
    pages = {"calls.md": "\n\n".join(parts) + "\n", "notes.md": notes_page(), "rules.md": rules_page()}
    return {ROOT / "docs/reference" / name: text for name, text in pages.items()}


def _definition(named: Any) -> Any:
    """Read from the source, where annotations have their short names."""
    return ast.parse(inspect.getsource(named)).body[0]


def _described(*statements: ast.stmt) -> Iterator[str]:
    for method in statements:
        if not isinstance(method, ast.FunctionDef) or method.name.startswith("_"):
            continue
        description = textwrap.indent(ast.get_docstring(method) or "", "  ")
        decorators = [ast.unparse(decorator) for decorator in method.decorator_list]
        result = ast.unparse(method.returns) if method.returns else "None"
        parameters = ast.unparse(method.args).removeprefix("self").removeprefix(", ")
        call = f"{method.name}({parameters.replace('=', ' = ')})"
        if "property" in decorators:
            heading = f"{method.name}: {result}"
        elif "contextmanager" in "".join(decorators) or result.startswith("AbstractContextManager"):
            heading = f"with {call}"
        else:
            heading = call if result == "None" else f"{call} -> {result}"
        heading = re.sub(r"(: |-> )'(\w+)'", r"\1\2", heading)  # a forward reference needs no quotes here
        yield f"- `{heading}`<br>\n{description}".removesuffix("<br>\n")


def _rows(operation: Operation) -> Iterator[list[str]]:
    for way in signatures(operation):
        results = ", ".join(f"`{output.name}: {output.kind.python}`" for output in way.operation.outputs)
        call = f"{operation.name}({', '.join(way.parameters())})".replace("|", r"\|")
        origin = "" if operation.function == operation.name else f"It calls `{operation.function}`."
        twin = f"`{operation.cuda}`" if operation.cuda else "none"
        yield [f"`{call}`", results, twin, f"{origin} {operation.note}".strip()]


def _heading_and_uses(enum: str) -> str:
    """Introduces the constants of one enum by the calls that take or return them."""
    calls: dict[str, list[str]] = {}
    for operation in operations():
        parameters: list[In | Out] = [*operation.inputs, *operation.outputs]
        for parameter in parameters:
            if parameter.kind.enum and parameter.kind.enum.__name__ == enum:
                calls.setdefault(parameter.name, []).append(f"`{operation.name}`")
    words = re.sub(r"\B(?=[A-Z])", " ", enum).capitalize().replace("Ipc", "IPC").replace("Rocr", "ROCr")
    uses = (f"These are values of `{name}` in {', '.join(call)}." for name, call in calls.items())
    return "\n\n".join([f"### {words}", *uses])

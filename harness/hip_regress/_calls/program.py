"""A case as plain, immutable data: a list of steps, whose arguments may refer to earlier steps' results.

A step is named as a case would write it. `_program/` builds programs, records them from cases and runs them,
and `_export/` prints them. Workers start without this module.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any


class Operator(Enum):
    """Each has Python's meaning, on integers that do not wrap."""

    ADD = "+"
    SUB = "-"
    MUL = "*"
    FLOORDIV = "//"
    MOD = "%"
    AND_ = "&"
    OR_ = "|"
    XOR = "^"
    LSHIFT = "<<"
    RSHIFT = ">>"
    EQ = "=="
    NE = "!="
    LT = "<"
    LE = "<="
    GT = ">"
    GE = ">="

    @cached_property
    def function(self) -> Callable[[Any, Any], Any]:
        found: Callable[[Any, Any], Any] = getattr(operator, self.name.lower())
        return found

    @property
    def compares(self) -> bool:
        return self.value in ("==", "!=", "<", "<=", ">", ">=")


def _applying(sign: str, reflected: bool = False) -> Callable[["Arithmetic", Any], Any]:
    applied = Operator(sign)

    def apply(self: "Arithmetic", other: Any) -> Any:
        left, right = (other, self) if reflected else (self, other)
        return self._combine(left, applied, right)

    return apply


class Arithmetic:
    """Gives a value Python's operators, which make expressions of it. `==` still compares the data."""

    __add__, __radd__ = _applying("+"), _applying("+", reflected=True)
    __sub__, __rsub__ = _applying("-"), _applying("-", reflected=True)
    __mul__, __rmul__ = _applying("*"), _applying("*", reflected=True)
    __floordiv__, __rfloordiv__ = _applying("//"), _applying("//", reflected=True)
    __mod__, __rmod__ = _applying("%"), _applying("%", reflected=True)
    __and__, __rand__ = _applying("&"), _applying("&", reflected=True)
    __or__, __ror__ = _applying("|"), _applying("|", reflected=True)
    __xor__, __rxor__ = _applying("^"), _applying("^", reflected=True)
    __lshift__, __rlshift__ = _applying("<<"), _applying("<<", reflected=True)
    __rshift__, __rrshift__ = _applying(">>"), _applying(">>", reflected=True)
    __lt__, __le__, __gt__, __ge__ = map(_applying, ("<", "<=", ">", ">="))

    def __neg__(self) -> Any:
        return 0 - self

    def __invert__(self) -> Any:
        return -1 - self

    def _combine(self, left: Any, sign: Operator, right: Any) -> Any:
        for one, other in ((left, right), (right, left)):
            if not isinstance(one, int):
                continue
            if (sign, one) in ((Operator.ADD, 0), (Operator.MUL, 1)):
                return other
            if (sign, one) == (Operator.MUL, 0):
                return 0
        return Expression(left, sign, right)


@dataclass(frozen=True)
class Result(Arithmetic):
    """What a step gives."""

    number: int
    type: str = "int"  # its name in the typed API, such as "Pointer" or "Stream"
    name: str = field(default="", compare=False)  # what the case calls it


@dataclass(frozen=True)
class Expression(Arithmetic):
    left: Any
    operator: Operator
    right: Any
    name: str = field(default="", compare=False)  # what the case calls it


@dataclass(frozen=True)
class HexDigits:
    """An IPC handle as text, for a new process's environment."""

    handle: Result


@dataclass(frozen=True)
class Process:
    """A worker as an argument, such as the one that a descriptor is sent to."""

    name: str


@dataclass(frozen=True)
class Function:
    """Steps that a worker takes by itself, such as those of a race's thread."""

    steps: tuple["Step", ...]
    name: str = field(default="body", compare=False)


@dataclass(frozen=True)
class Step:
    """One call in a case. Its arguments are the values above, constants, or tuples of them.

    With a process, the operation is a method of `Worker`, or else "spawn", whose keywords are the environment
    and whose arguments are the kinds of namespace that the process gets.
    Without one it is a check: "expect", "require", "under_test", "fails_with", "rounds", or a fixture's
    method, such as "vram.releases". "rounds" with no count is the loop of a race's thread.
    """

    process: str | None
    operation: str
    arguments: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()
    results: tuple[Result, ...] = ()
    body: tuple["Step", ...] | None = None  # of a `with` block or a loop
    location: str = field(default="", compare=False)  # the case's file and line

    @property
    def fixture(self) -> str:
        """The fixture whose method it is, if it is "vram" or "resources"."""
        return self.operation.rpartition(".")[0]

    @property
    def inputs(self) -> tuple[Any, ...]:
        return (*self.arguments, *[value for _, value in self.keywords]) if self.keywords else self.arguments

    @property
    def needs(self) -> set[Result | Process]:
        """What earlier steps must have made for this one. The steps inside it have their own needs."""
        found: set[Result | Process] = set()
        _gather(self.inputs, found)
        if self.process and self.operation != "spawn":
            found.add(Process(self.process))
        return found

    @property
    def makes(self) -> set[Result | Process]:
        return {Process(self.process)} if self.process and self.operation == "spawn" else set(self.results)


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    # "vram" and "resources" change how workers start, so they count even where no step uses them.
    fixtures: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        used = {step.fixture for step in self} - {""}
        object.__setattr__(self, "fixtures", frozenset(self.fixtures | used))

    def __iter__(self) -> Iterator[Step]:
        return walk(self.steps)

    @property
    def length(self) -> int:
        """The steps that a reader sees as statements: neither the start of a process nor a block."""
        return sum(step.body is None and step.operation != "spawn" for step in self)

    def renumbered(self) -> "Program":
        """With its results numbered in order, so that programs that do the same are equal."""
        return replace(self, steps=renumbered(self.steps))


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    """Each step, followed by those of its functions and its body."""
    for step in steps:
        yield step
        for given in step.inputs:
            if isinstance(given, Function):
                yield from walk(given.steps)
        if step.body:
            yield from walk(step.body)


def renumbered(
    steps: tuple[Step, ...], first: int = 0, names: Mapping[int, str] | None = None
) -> tuple[Step, ...]:
    """Numbers these steps' own results from `first`, and gives them the `names` of their old numbers."""
    own = (result for step in walk(steps) for result in step.results)
    new = {
        old: Result(number, old.type, (names or {}).get(old.number, old.name))
        for number, old in enumerate(own, first)
    }
    return tuple(substituted(steps, Result, lambda result: new.get(result, result)))


def substituted(part: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """`part` with `change` applied to each value of that `kind` in it."""
    if isinstance(part, kind):
        return change(part)
    if isinstance(part, tuple):
        return tuple([substituted(element, kind, change) for element in part])
    if is_dataclass(part) and not isinstance(part, Result):
        return type(part)(*[substituted(element, kind, change) for element in vars(part).values()])  # type: ignore[misc]
    return part


def _gather(values: Iterable[Any], found: set[Result | Process]) -> None:
    for value in values:
        if isinstance(value, (int, str, Function)):
            continue
        if isinstance(value, (Result, Process)):
            found.add(value)
        elif isinstance(value, tuple):
            _gather(value, found)
        elif is_dataclass(value):
            _gather(vars(value).values(), found)

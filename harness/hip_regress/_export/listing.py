"""A program's C++ statements in the case's order, each with the process that runs it."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum

from hip_regress._export.text import identifier
from hip_regress._export.values import PLACEHOLDER, Value


@dataclass(eq=False)
class Process:
    name: str
    stem: str  # of its C++ names

    @property
    def constant(self) -> str:
        return f"k{self.stem.title().replace('_', '')}"

    @property
    def function(self) -> str:
        return f"{self.stem}_process"


class Anyone(Enum):
    """A statement that any process can run goes to that of the statement beside it."""

    NEXT = "next"
    PREVIOUS = "previous"


@dataclass(eq=False)
class Statement:
    process: Process | Anyone
    lines: list[str]
    defines: tuple[Value, ...] = ()
    answers: dict[Process, list[str]] = field(default_factory=dict)  # what others do to receive from it
    starts: bool = False
    ends: str = ""  # the step by which the process does
    is_constant: bool = False  # so others repeat it, and need no message
    drops_files: bool = False
    is_under_test: bool = False


@dataclass(eq=False)
class Block:
    """Statements in braces. Without a process it is a loop, which each process in it runs."""

    process: Process | None
    opening: str
    closing: str = "}"
    defines: tuple[Value, ...] = ()
    body: list["Statement | Block"] = field(default_factory=list)
    kept: dict[Hashable, Value] = field(default_factory=dict)  # what its later statements can use again


@dataclass
class Variable:
    hint: str
    own_name: str = ""  # what the case calls it


def walk(block: Block) -> Iterator[Statement | Block]:
    for node in block.body:
        yield node
        if isinstance(node, Block):
            yield from walk(node)


def statements_in(block: Block) -> list[Statement]:
    return [node for node in walk(block) if isinstance(node, Statement)]


def code_of(statements: Iterable[Statement]) -> str:
    return "\n".join(line for statement in statements for line in statement.lines)


def numbers_in(lines: Iterable[str]) -> list[int]:
    return [int(number) for line in lines for number in PLACEHOLDER.findall(line)]


class Listing:
    def __init__(self) -> None:
        self.root = Block(None, "")
        self.processes: list[Process] = []
        self.variables: list[Variable] = []
        self.kernels: dict[str, str] = {}  # the source of each
        self.threads = 1
        self.retry_seconds = 0.0
        self.is_under_test = False
        self.tolerates_errors = False
        self._observer: Process | None = None
        self._open = [self.root]

    def new_process(self, name: str) -> Process:
        stem = identifier(name, [])
        while any(stem.replace("_", "") == other.stem.replace("_", "") for other in self.processes):
            stem += "_2"
        self.processes.append(Process(name, stem))
        return self.processes[-1]

    def observer(self, starts_hip: bool) -> Process:
        """A process that only looks, for checks that none of the case's own can make."""
        if self._observer is None:
            self._observer = self.new_process("observer")
            lines = ["start_hip();"] if starts_hip else []
            self.root.body.insert(0, Statement(self._observer, lines, starts=True))
        return self._observer

    def in_scope(self, process: Process | None, content: Hashable) -> Value | None:
        """An earlier variable with that content."""
        key = process, content
        return next((block.kept[key] for block in self._open if key in block.kept), None)

    def keep(self, process: Process | None, content: Hashable, variable: Value) -> Value:
        self._open[-1].kept[process, content] = variable
        return variable

    def variable(self, hint: str, c_type: str, is_address: bool = False) -> Value:
        self.variables.append(Variable(hint))
        return Value(f"\x01{len(self.variables) - 1}\x02", c_type, is_address)

    def name(self, value: Value, own_name: str) -> None:
        """Gives a variable the name that it has in the case."""
        if match := PLACEHOLDER.fullmatch(value.code):
            variable = self.variables[int(match[1])]
            variable.own_name = variable.own_name or own_name

    def add(self, node: Statement | Block) -> None:
        if isinstance(node, Statement) and isinstance(node.process, Anyone):
            node.process = next((block.process for block in self._open if block.process), node.process)
        if isinstance(node, Statement):
            node.is_under_test = self.is_under_test
        self._open[-1].body.append(node)

    def line(self, process: Process | Anyone, *lines: str) -> None:
        self.add(Statement(process, list(lines)))

    def check(self, call: str) -> str:
        """Inside `fails_with`, an error ends the block and not the program."""
        return f"{'TRY' if self.tolerates_errors else 'CHECK'}({call});"

    def call(self, process: Process | Anyone, function: str, *arguments: str) -> None:
        self.line(process, f"{function}({', '.join(arguments)});")

    def define(self, process: Process | Anyone, hint: str, declaration: str, code: str) -> Value:
        c_type = declaration.removeprefix("const ")
        value = self.variable(hint, c_type, is_address=c_type.endswith("*"))
        declaration = "auto*" if code.startswith("new ") else declaration
        self.add(Statement(process, [f"{declaration} {value.code} = {code};"], (value,)))
        return value

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        self._open.append(block)
        yield
        self._open.pop()

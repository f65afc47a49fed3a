"""A case, written down: its steps in order, each with the process that takes it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from hip_regress._export.onlooker import Onlooker
from hip_regress._export.refusal import Refusal
from hip_regress._export.text import identifier
from hip_regress._export.values import PLACEHOLDER, Value

_MAX_STEPS = 5000


@dataclass(eq=False)
class Process:
    name: str
    stem: str  # of its C++ names
    starts_at_once: bool
    ended: bool = False

    @property
    def constant(self) -> str:
        return f"k{self.stem.title().replace('_', '')}Process"

    @property
    def function(self) -> str:
        return f"{self.stem}_process"


class Anyone(Enum):
    """A step that any process can take goes to that of the step beside it."""

    NEXT = "next"
    PREVIOUS = "previous"


@dataclass(eq=False)
class Step:
    process: Process | Anyone
    lines: list[str]
    defines: tuple[Value, ...] = ()
    answers: dict[Process, list[str]] = field(default_factory=dict)  # what others do to receive from it
    ends: bool = False
    call: str = ""  # the HIP call, where that is all the step does
    drops_files: bool = False


@dataclass(eq=False)
class Block:
    """Steps in braces. Without a process it is a loop, which each process in it runs."""

    process: Process | None
    opening: str
    closing: str = "}"
    defines: tuple[Value, ...] = ()
    body: list["Step | Block"] = field(default_factory=list)


@dataclass
class Variable:
    value: Value
    hint: str
    block: Block
    own_name: str = ""  # what the case calls it


def walk(block: Block) -> Iterator[Step | Block]:
    for node in block.body:
        yield node
        if isinstance(node, Block):
            yield from walk(node)


def numbers_in(lines: Iterable[str]) -> list[int]:
    return [int(number) for line in lines for number in PLACEHOLDER.findall(line)]


def _suits_thread(node: Step | Block, process: Process) -> bool:
    return node.process in (None, process) and not (isinstance(node, Step) and (node.ends or node.answers))


class Script:
    def __init__(self, onlooker: Onlooker) -> None:
        self.root = Block(None, "")
        self.processes: list[Process] = []
        self.variables: list[Variable] = []
        self.kernels: list[str] = []
        self.threads = 1
        self.retry_seconds = 0.0
        self._onlooker = onlooker
        self._open = [self.root]
        self._steps = 0

    @property
    def is_empty(self) -> bool:
        return not self._steps

    @property
    def _thread_owner(self) -> Process | None:
        """The process whose thread is being recorded."""
        return next((block.process for block in self._open if block.process), None)

    def new_process(self, name: str, starts_at_once: bool) -> Process:
        stem = identifier(name, [])
        while any(stem.replace("_", "") == other.stem.replace("_", "") for other in self.processes):
            stem += "_2"
        self.processes.append(Process(name, stem, starts_at_once))
        return self.processes[-1]

    def variable(self, hint: str, c_type: str, is_address: bool = False) -> Value:
        value = Value(f"\x01{len(self.variables)}\x02", c_type, is_address)
        self.variables.append(Variable(value, hint, self._open[-1]))
        return value

    def add(self, node: Step | Block) -> None:
        self._onlooker.check_handlers()
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise Refusal(f"it takes more than {_MAX_STEPS} steps; write its loop with rounds()")
        if isinstance(node, Step) and isinstance(node.process, Anyone):
            node.process = self._thread_owner or node.process
        if isinstance(node.process, Process) and node.process.ended:
            raise Refusal(f"it uses {node.process.name} after that has ended")
        if self._thread_owner and not _suits_thread(node, self._thread_owner):
            raise Refusal("one of its threads uses a fixture in place of its `gpu` argument")
        for number in numbers_in(node.lines if isinstance(node, Step) else [node.opening]):
            if self.variables[number].block not in (*self._open, node):
                raise Refusal("it keeps a value beyond the round, thread or fails_with() block that made it")
        self.place(node)

    def place(self, node: Step | Block) -> None:
        """Adds what has been checked already."""
        self._open[-1].body.append(node)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        self._open.append(block)
        yield
        if self._open.pop() is not block:
            raise Refusal("it leaves a loop over rounds early")

    def check_closed(self) -> None:
        if len(self._open) > 1:
            raise Refusal("it leaves a loop over rounds early")

    def learn_names(self, local_names: dict[str, Any]) -> None:
        for name, value in local_names.items():
            if isinstance(value, Value) and (match := PLACEHOLDER.fullmatch(value.code)) and name.strip("_"):
                variable = self.variables[int(match[1])]
                variable.own_name = variable.own_name or name

    def loop(self, condition: str) -> Iterator[Value]:
        """Yields two rounds, and keeps one: a loop whose rounds differ in Python is no C++ loop."""
        self._onlooker.check_plain_loop()
        rounds = []
        for _ in range(2):
            block = Block(None, "")
            with self.inside(block):
                index = self.variable("round", "size_t")
                block.defines = (index,)
                block.opening = f"for (size_t @ = 0; {condition}; ++@) {{".replace("@", index.code)
                yield index
            rounds.append((block, self._onlooker.python_state()))
        (first, before), (second, after) = rounds
        if before != after or not self.alike(first, second):
            raise Refusal("its rounds differ from one another by more than their number")
        if first.body:
            self.add(first)

    def alike(self, first: Block, second: Block) -> bool:
        return self._shape(first) == self._shape(second)

    @staticmethod
    def _shape(block: Block) -> list[tuple[object, str]]:
        nodes = [block, *walk(block)]
        own = {value.code: f"<{at}>" for at, value in enumerate(v for node in nodes for v in node.defines)}
        texts = ("\n".join(node.lines) if isinstance(node, Step) else node.opening for node in nodes)
        return [
            (node.process, PLACEHOLDER.sub(lambda match: own.get(match[0], match[0]), text))
            for node, text in zip(nodes, texts, strict=True)
        ]

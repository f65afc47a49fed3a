"""What one process has: its holds, found by the values that calls give, and its side of each device."""

from bisect import bisect_left, bisect_right
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from hip_regress._calls import kinds
from hip_regress._calls.call import Call
from hip_regress._calls.effects import Sort
from hip_regress._calls.origin import Origin
from hip_regress._state.objects import Gpu, Hold, Object
from hip_regress._state.order import Queue

POINTER = kinds.POINTER.python
MOST_REMEMBERED = 4096  # holds of each kind that were given back, so that a later use of one can be told


class Holds:
    def __init__(self) -> None:
        self._by_value: dict[tuple[str, Any], Hold] = {}
        self._starts: list[int] = []  # of the pointers, in order
        self._given_back: defaultdict[str, OrderedDict[Hold, None]] = defaultdict(OrderedDict)  # by kind

    def __iter__(self) -> Iterator[Hold]:
        return (hold for hold in list(self._by_value.values()) if hold.count)

    def find(self, kind: str, value: Any) -> Hold | None:
        """A pointer may lie inside its range. A hold that was given back has the count 0."""
        hold = self._by_value.get((kind, value))
        if hold or kind != POINTER or not (place := bisect_right(self._starts, value)):
            return hold
        hold = self._by_value[kind, self._starts[place - 1]]
        return hold if value < hold.value + hold.size else None

    def within(self, start: int, size: int) -> list[Hold]:
        """The pointers whose ranges overlap that one."""
        near = self._starts[
            max(0, bisect_right(self._starts, start) - 1) : bisect_left(self._starts, start + size)
        ]
        holds = (self._by_value[POINTER, value] for value in near)
        return [hold for hold in holds if hold.value + (hold.size or 1) > start]

    def add(self, hold: Hold) -> list[Hold]:
        """Returns the holds whose values it takes over."""
        values = [hold.value]
        if hold.kind == POINTER:
            around = self.find(POINTER, hold.value)
            first = around.value if around and not around.count else hold.value
            covered = slice(*(bisect_left(self._starts, at) for at in (first, hold.value + (hold.size or 1))))
            values, self._starts[covered] = self._starts[covered], [hold.value]
        found = [self._by_value.pop((hold.kind, value), None) for value in values]
        self._by_value[hold.kind, hold.value] = hold
        self._given_back[hold.kind].pop(hold, None)
        return [other for other in found if other and other is not hold]

    def remember(self, hold: Hold) -> None:
        """It was given back."""
        alike = self._given_back[hold.kind]
        alike[hold] = None
        if len(alike) > MOST_REMEMBERED:
            self._forget(next(iter(alike)))

    def forget_given_back(self, kind: str) -> None:
        for hold in list(self._given_back[kind]):
            self._forget(hold)

    def _forget(self, hold: Hold) -> None:
        del self._given_back[hold.kind][hold]
        if self._by_value.get((hold.kind, hold.value)) is hold:
            del self._by_value[hold.kind, hold.value]
            if hold.kind == POINTER:
                del self._starts[bisect_left(self._starts, hold.value)]


class Device:
    """A GPU as one process has it."""

    def __init__(self, process: str, gpu: Gpu) -> None:
        self.default_pool = self.pool = Object(Sort.POOL, process, gpu)
        self.null_stream = Object(Sort.STREAM, process, gpu, queue=Queue())
        self.streams: list[Object] = []  # the others, as long as they live or have work
        self.of_threads: dict[int, Object] = {}  # the default stream of each


@dataclass(eq=False)
class Process:
    name: str
    holds: Holds = field(default_factory=Holds)
    gpus: dict[int, Gpu] = field(default_factory=dict)  # by its own numbers, where it has told them
    devices: dict[Gpu, Device] = field(default_factory=dict)
    capture_modes: dict[int, int] = field(default_factory=dict)  # of each thread that has set one
    current: dict[int, int] = field(default_factory=dict)  # the device of each thread that has set one
    first_thread: int | None = None
    has_threads: bool = False
    is_forked: bool = False
    own_namespaces: Collection[str] = ()  # the kinds that a worker was given
    untold: set[str] = field(default_factory=set)  # the kinds of hold of which a call made one unseen
    emptied: set[Object] = field(default_factory=set)  # reservations in which released memory was last mapped
    called: set[str] = field(default_factory=set)  # the functions, described or not
    edits_graphs: bool = False  # by calls that are not described, so what a launch does is not known
    captures: dict[Object, Call] = field(default_factory=dict)  # the graphs under way, and what began each
    uses: int = 0  # of its holds, with its kernels, which may use any
    uses_by_test: dict[str | None, int] = field(default_factory=dict)  # that count, as each test left it
    tidy: set[tuple[str, Origin]] = field(default_factory=set)  # the makers of holds that it gave back

    def count_use(self, call: Call, hold: Hold | None = None) -> None:
        self.uses += 1
        self.uses_by_test[call.origin.test] = self.uses
        if hold:
            hold.used_at = self.uses

    def gpu(self, number: int) -> Gpu:
        return self.gpus.get(number, number)

    def current_gpu(self, thread: int) -> Gpu:
        return self.gpu(self.current.get(thread, 0))

    def device(self, gpu: Gpu) -> Device:
        if gpu not in self.devices:
            self.devices[gpu] = Device(self.name, gpu)
        return self.devices[gpu]

    def streams(self, gpu: Gpu) -> list[Object]:
        return [self.device(gpu).null_stream, *self.device(gpu).streams]

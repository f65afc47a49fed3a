"""What a list of calls shows that its program did, as facts that can be compared between programs.

A case and a stranger's program go through the same reading, which follows each buffer, handle and event from
the call that made it to the call that gave it back.
"""

import re
from bisect import bisect_right, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

from hip_regress._calls import kinds
from hip_regress._calls.description import OPERATIONS, Blob, Kind
from hip_regress._catalogue.sighting import SeenCall
from hip_regress._units import GiB, MiB

_LARGE, _SMALL = (
    2 * GiB,
    2 * MiB,
)  # where a size leaves a signed 32-bit number, and where buffers share a block
_ALIASES = {
    "hipMallocFromPoolAsync": "hipMallocAsync",
    "hipExtMallocWithFlags": "hipMalloc",
    "hipMallocPitch": "hipMalloc",
    "hipHostAlloc": "hipHostMalloc",
    "hipMallocHost": "hipHostMalloc",
    "hipFreeHost": "hipHostFree",
    "hipDeviceGetMemPool": "hipDeviceGetDefaultMemPool",
}
# Any program has some of these, and another would do as well.
_ROUTINE = re.compile(
    r"hip(Init|Malloc$|HostMalloc|Get|Set|Memcpy|Memset|Module|.*Launch(Kernel|HostFunc)|StreamCreate|EventCreate"
    r"|DeviceGet|DeviceCan|RuntimeGet|MemGetInfo|MemGetAllocationGran|GraphGetNodes|GraphCreate"
    r"|.*(Synchronize|Query|GetAttributes?)$)|hsa_signal|hsa_amd_pointer_info|exit$|read$"
)
_GIVES_BACK = re.compile(r"hip(Free|.*Free$|.*Destroy|MemRelease|IpcClose)|hsa_.*(detach|destroy)")


class Quality(Enum):
    CALLED = "calls {function}"
    FAILS = "has {function} fail"
    THREADS = "calls HIP from several threads"
    NULL = "gives {function} a null {argument}"
    VALUE = "gives {function} {detail} as its {argument}"
    FROM = "gives {function} a {argument} from {detail}"
    AFTER = "calls {function} on a {argument} that went through {detail}"
    FREED = "gives {function} a {argument} that was already given back"
    STRAY = "gives {function} a {argument} that no call had returned"
    OVERRUN = "gives {function} a range that is not all allocated or mapped"
    INSIDE = "gives {function} a {argument} inside a buffer"
    SEVERAL = "gives {function} a range with several mappings"
    MAPPED = "calls {function} on addresses that are still mapped"
    SIZE = "uses {function} on {detail}"
    KEEPS = "keeps what {function} gave"
    # These two say only that the reading could tell.
    GIVEN = "given"
    TRACED = "traced"


MISUSES = (Quality.FREED, Quality.STRAY, Quality.OVERRUN, Quality.NULL)
LARGE, SMALL = "2 GiB or more", "less than 2 MiB"


class Fact(NamedTuple):
    quality: Quality
    function: str = ""
    argument: str = ""
    detail: str = ""

    def __str__(self) -> str:
        return self.quality.value.format_map(self._asdict()).replace(" a e", " an e")


@cache
def family(function: str) -> str:
    """One name for the calls that do the same for our purposes."""
    name = re.sub(r"(WithFlags|WithPriority)?(_spt)?$", "", _ALIASES.get(function, function))
    return _ALIASES.get(name, name)


@cache
def is_routine(function: str) -> bool:
    return bool(_ROUTINE.match(family(function))) or family(function) not in _parameters()


@cache
def _parameters() -> dict[str, dict[str, Kind]]:
    found: dict[str, dict[str, Kind]] = {}
    for operation in OPERATIONS:
        named = found.setdefault(family(operation.function), {})
        named |= {each.name: each.kind for each in operation.outputs}
        named |= {each.name: each.kind for each in operation.inputs}
    return found | {"read": {"pointer": kinds.POINTER}}


@cache
def _outputs(function: str) -> dict[str, Kind]:
    operations = (each for each in OPERATIONS if family(each.function) == function)
    return {each.name: each.kind for operation in operations for each in operation.outputs}


def _is_handle(kind: Kind) -> bool:
    return kind.python != "int" and not kind.element


@dataclass(eq=False)
class Thing:
    """A buffer, a reservation or a handle."""

    start: Any
    maker: str | None  # None if it was first met as an argument
    size: int = 0
    source: "Thing | None" = None  # the buffer that an IPC handle stands for
    alive: bool = True
    uses: set[str] = field(default_factory=set)
    mappings: dict[int, int] = field(default_factory=dict)


class History:
    """`of_call[n]` are the facts of the nth call, given those before it. `things[n]` is what it was about."""

    def __init__(self, calls: Sequence[SeenCall], is_whole: bool) -> None:
        self._is_whole = is_whole
        self._things: dict[tuple[str, str], dict[Any, Thing]] = {}
        self._starts: dict[str, list[int]] = {}
        self._untold: set[tuple[str, str]] = set()  # the kinds of which a call made one that we did not see
        self.of_call: list[set[Fact]] = []
        self.things: list[list[Thing]] = []
        threads: dict[str, set[int]] = {}
        for call in calls:
            threads.setdefault(call.process, set()).add(call.thread)
            self.things.append([])
            self.of_call.append(set(self._read(call)))
        self.facts = set[Fact]().union(*self.of_call)
        if any(len(each) > 1 for each in threads.values()):
            self.facts.add(Fact(Quality.THREADS))
        self.facts |= {Fact(Quality.KEEPS, each.maker) for each in self.kept() if each.maker}

    def kept(self) -> list[Thing]:
        return [each for group in self._things.values() for each in group.values() if each.alive]

    def _read(self, call: SeenCall) -> Iterator[Fact]:
        function = family(call.function)
        yield Fact(Quality.CALLED, function)
        if call.code:
            yield Fact(Quality.FAILS, function)
        parameters = _parameters().get(function, {})
        for name, value in call.arguments.items():
            kind = parameters.get(name)
            yield Fact(Quality.GIVEN, function, name)
            if value == 0 and (kind is None or _is_handle(kind) or name in _outputs(function)):
                yield Fact(Quality.NULL, function, name)
            elif kind and _is_handle(kind):
                yield from self._follow(call, name, kind)
            elif kind and name == "size":
                yield from _size_facts(function, value)
            elif kind and kind.element:
                yield from (Fact(Quality.VALUE, function, name, kind.element.show(each)) for each in value)
            elif kind and value and name != "fd":
                shown = [each.name for each in kind.names(value)] or ["a value other than 0"]
                yield from (Fact(Quality.VALUE, function, name, each) for each in shown)
        if call.code == 0:
            self._apply(call, function)

    def _follow(self, call: SeenCall, name: str, kind: Kind) -> Iterator[Fact]:
        function, value, key = family(call.function), call.arguments[name], _key(call, kind)
        thing = self._find(key, value)
        if thing is None:
            # Host memory and the special streams come from no call.
            from_a_call = name not in ("source", "destination", "address") and kind is not kinds.STREAM
            if call.code == 0:
                self.things[-1].append(self._add(key, Thing(value, None)))
            elif self._is_whole and from_a_call and key not in self._untold:
                yield Fact(Quality.STRAY, function, name)
            return
        self.things[-1].append(thing)
        buffer = thing.source or thing
        if thing.maker:
            yield Fact(Quality.TRACED, function, name)
            yield Fact(Quality.FROM, function, name, thing.maker)
        yield from (Fact(Quality.AFTER, function, name, each) for each in thing.uses)
        if not buffer.alive and name != "address":
            yield Fact(Quality.FREED, function, name)
        if "size" not in call.arguments and buffer.size:
            yield from _size_facts(function, buffer.size)
        if kind is kinds.POINTER and thing.maker and thing.size:
            if value != thing.start:
                yield Fact(Quality.INSIDE, function, name)
            yield from self._range_facts(function, thing, value, call.arguments.get("size", 1))

    def _range_facts(self, function: str, thing: Thing, start: int, size: int) -> Iterator[Fact]:
        overlaps = [min(start + size, at + length) - max(start, at) for at, length in thing.mappings.items()]
        overlaps = [each for each in overlaps if each > 0]
        if len(overlaps) > 1:
            yield Fact(Quality.SEVERAL, function)
        if function == "hipMemAddressFree" and overlaps:
            yield Fact(Quality.MAPPED, function)
        needs_mapping = thing.maker == "hipMemAddressReserve" and function not in _ON_BARE_ADDRESSES
        if start + size > thing.start + thing.size or (
            needs_mapping and self._is_whole and sum(overlaps) < size
        ):
            yield Fact(Quality.OVERRUN, function)

    def _apply(self, call: SeenCall, function: str) -> None:
        things, size = self.things[-1], call.arguments.get("size", 0)
        for thing in things:
            thing.uses.add(function)
        first = things[0] if things else None
        subject = next((each for each in things if each.start == call.arguments.get("pointer")), first)
        if subject and _GIVES_BACK.match(function):
            # A handle that was retained, or an import that was opened twice, is given back more than once.
            subject.alive = "again" in subject.uses
            subject.uses.discard("again")
        start = call.arguments.get("pointer")
        if function in ("hipMemMap", "hipMemUnmap") and start:
            reservation = self._find(_key(call, kinds.POINTER), start)
            assert reservation is not None
            held = reservation.mappings
            if function == "hipMemMap":
                held[start] = size
            else:
                reservation.mappings = {at: held[at] for at in held if not start <= at < start + size}
        for name, kind in _outputs(function).items():
            if _is_handle(kind) and name != "base":
                self._make(call, name, kind, subject if kind.ctype is Blob else None)

    def _make(self, call: SeenCall, name: str, kind: Kind, source: Thing | None) -> None:
        key, value = _key(call, kind), call.results.get(name)
        if value is None:
            # It may have got the address of something that was given back.
            self._untold.add(key)
            self._things[key] = {at: each for at, each in self._things.get(key, {}).items() if each.alive}
            return
        known = self._things.get(key, {}).get(value)
        if known and known.alive and known.maker and kind.ctype is not Blob:
            known.uses.add("again")
        else:
            thing = Thing(value, family(call.function), call.arguments.get("size", 0), source)
            self.things[-1].append(self._add(key, thing))

    def _add(self, key: tuple[str, str], thing: Thing) -> Thing:
        things = self._things.setdefault(key, {})
        if key[1] == kinds.POINTER.python:
            starts = self._starts.setdefault(key[0], [])
            first, last = (
                bisect_right(starts, thing.start - 1),
                bisect_right(starts, thing.start + thing.size - 1),
            )
            for start in starts[first : max(last, bisect_right(starts, thing.start))]:
                things.pop(start, None)
                starts.remove(start)
            insort(starts, thing.start)
        things[thing.start] = thing
        return thing

    def _find(self, key: tuple[str, str], value: Any) -> Thing | None:
        things = self._things.get(key, {})
        if value in things or key[1] != kinds.POINTER.python:
            return things.get(value)
        starts = self._starts.get(key[0], [])
        place = bisect_right(starts, value)
        before = things.get(starts[place - 1]) if place else None
        return before if before and value < before.start + before.size else None


_ON_BARE_ADDRESSES = ("hipMemMap", "hipMemAddressFree", "hipMemAddressReserve")


def _key(call: SeenCall, kind: Kind) -> tuple[str, str]:
    """An IPC handle means the same in every process."""
    return "" if kind.ctype is Blob else call.process, kind.python


def _size_facts(function: str, size: int) -> Iterator[Fact]:
    yield Fact(Quality.GIVEN, function, "size")
    if not _SMALL <= size < _LARGE:
        yield Fact(Quality.SIZE, function, "size", LARGE if size >= _LARGE else SMALL)

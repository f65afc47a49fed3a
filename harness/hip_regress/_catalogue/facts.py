"""What a list of calls shows that its program did, as facts that can be compared between programs.

A case and a user's program go through the same reading, which follows each buffer, handle and event from
the call that made it to the call that gave it back.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

from hip_regress._calls import kinds
from hip_regress._calls.description import OPERATIONS, Blob, Kind
from hip_regress._catalogue.sighting import SeenCall
from hip_regress._units import GiB, MiB

# From the one, a size no longer fits a signed 32-bit number. Below the other, buffers share a block.
_LARGE, _SMALL = 2 * GiB, 2 * MiB
LARGE, SMALL = "2 GiB or more", "less than 2 MiB"
_ALIASES = {
    "hipMallocFromPoolAsync": "hipMallocAsync",
    "hipExtMalloc": "hipMalloc",
    "hipMallocPitch": "hipMalloc",
    "hipHostAlloc": "hipHostMalloc",
    "hipMallocHost": "hipHostMalloc",
    "hipFreeHost": "hipHostFree",
    "hipDeviceGetMemPool": "hipDeviceGetDefaultMemPool",
}
_ROUTINE = re.compile(
    r"hip(Init|Malloc$|HostMalloc|Get|Set|Memcpy|Memset|Module|.*Launch(Kernel|HostFunc)|StreamCreate"
    r"|EventCreate|DeviceGet|DeviceCan|RuntimeGet|MemGetInfo|MemGetAllocationGran|GraphGetNodes|GraphCreate"
    r"|.*(Synchronize|Query|etAttributes?)$)|hsa_signal|hsa_amd_pointer_info|read$"
)
_ENDS_A_LIFE = re.compile(r"hip(Free|.*Free$|.*Destroy|MemRelease|IpcClose)|hsa_.*(detach|destroy)")
_ON_BARE_ADDRESSES = ("hipMemMap", "hipMemAddressFree", "hipMemAddressReserve")
_IN_PAGES = (*_ON_BARE_ADDRESSES, "hipMemCreate", "hipMemSetAccess", "hipMemUnmap")
_PAGE = 4096
_HIGHEST = {kinds.ACCESS: 3, kinds.LOCATION_TYPE: 4}  # of the constants that any release has
_Key = tuple[str, str]  # a process, and a kind of handle


class Quality(Enum):
    CALLED = "calls {function}"
    FAILS = "has {function} fail"
    THREADS = "calls HIP from several threads"
    PEER = "uses a second GPU"
    NULL = "gives {function} null as its {argument}"
    VALUE = "gives {function} {detail} as its {argument}"
    FROM = "gives {function} the {argument} that {detail} gave"
    AFTER = "calls {function} after {detail}, on the same {argument}"
    FREED = "calls {function} on what it has already given back"
    STRAY = "calls {function} on what no call has given it"
    OVERRUN = "gives {function} a range that is not all allocated or mapped"
    INVALID = "gives {function} an impossible {argument}"
    INSIDE = "gives {function} an address inside a range"
    PART = "gives {function} only a part of a reservation"
    SEVERAL = "gives {function} a range with several mappings"
    MAPPED = "calls {function} on addresses that are still mapped"
    SIZE = "uses {function} on {detail}"
    KEEPS = "keeps addresses reserved after unmapping them"
    # These two say only that the reading could tell: an argument's value, and where it came from.
    GIVEN = "given"
    TRACED = "traced"


class Fact(NamedTuple):
    quality: Quality
    function: str = ""
    argument: str = ""
    detail: str = ""

    def __str__(self) -> str:
        return self.quality.value.format_map(self._asdict())

    @property
    def is_misuse(self) -> bool:
        if self.quality is Quality.NULL:
            return self.argument not in ("stream", "address")
        return self.quality in (Quality.FREED, Quality.STRAY, Quality.OVERRUN, Quality.INVALID)


@cache
def family(function: str) -> str:
    """One name for the calls that do the same as far as these bugs go."""
    name = re.sub(r"(WithFlags|WithPriority)?(_spt)?$", "", function)
    return _ALIASES.get(name, name)


@cache
def is_routine(function: str) -> bool:
    """Whether any program has such calls, so that another would do as well."""
    return bool(_ROUTINE.match(family(function))) or not _parameters(family(function))[0]


def gives_back(function: str) -> bool:
    return bool(_ENDS_A_LIFE.match(family(function))) or function == "hipMemUnmap"


@cache
def allocates(function: str) -> bool:
    return any(each.allocates for each in _parameters(family(function))[0])


@cache
def _parameters(function: str) -> tuple[list[Any], dict[str, Kind], dict[str, Kind]]:
    """A family's operations, their inputs and their outputs."""
    found = [each for each in OPERATIONS if family(each.function) == function]
    inputs = {each.name: each.kind for operation in found for each in operation.inputs}
    outputs = {each.name: each.kind for operation in found for each in operation.outputs}
    return found, {"pointer": kinds.POINTER} if function == "read" else inputs, outputs


def devices_of(call: SeenCall) -> list[int]:
    named = (value for name, value in call.arguments.items() if name.endswith(("device", "peer")))
    return [*named, *call.arguments.get("devices", ())]


def is_input(function: str, argument: str) -> bool:
    return argument in _parameters(function)[1]


def _is_handle(kind: Kind) -> bool:
    return kind.python != "int" and not kind.element


@dataclass(eq=False)
class Thing:
    """A buffer, a reservation or a handle."""

    start: Any
    maker: str | None  # None if it was first met as an argument
    size: int = 0
    source: "Thing | None" = None  # the buffer that an IPC handle stands for
    limit: int = 0  # of a pool
    lives: int = 1  # a handle that was retained, or opened twice, is given back more than once
    uses: set[str] = field(default_factory=set)
    mappings: dict[int, int] = field(default_factory=dict)


class History:
    """`of_call[n]` are the facts of the nth call, given those before it. `things[n]` is what it was about."""

    def __init__(self, calls: Sequence[SeenCall], is_whole: bool) -> None:
        self.of_call: list[set[Fact]] = []
        self.things: list[list[Thing]] = []
        self.held: list[int] = []  # the bytes that were allocated and not given back, as each call began
        self._is_whole = is_whole
        self._known: dict[_Key, dict[Any, Thing]] = {}
        self._starts: dict[_Key, list[int]] = {}  # of pointers, in order
        self._untold: set[_Key] = set()  # where a call made one that we did not see
        self._emptied: set[Thing] = set()  # reservations that were unmapped and are still there
        self._bytes = 0
        for call in calls:
            self.things.append([])
            self.held.append(self._bytes)
            self.of_call.append(set(self._read(call)))
        threads = {(call.process, call.thread) for call in calls}
        self._overall = {Fact(Quality.THREADS)} if len(threads) > len(dict(threads)) else set()
        self.facts = self.up_to(len(calls)) | ({Fact(Quality.KEEPS)} if self._emptied else set())

    def up_to(self, place: int) -> set[Fact]:
        return self._overall.union(*self.of_call[: place + 1])

    def buffer_at(self, address: int) -> Thing | None:
        """The one that holds this address in the end, in any process."""
        found = (self._find(key, address) for key in self._starts)
        return next((each for each in found if each and each.lives), None)

    def _read(self, call: SeenCall) -> Iterator[Fact]:
        function = family(call.function)
        _, inputs, outputs = _parameters(function)
        yield Fact(Quality.CALLED, function)
        if call.code:
            yield Fact(Quality.FAILS, function)
        if any(devices_of(call)):
            yield Fact(Quality.PEER)
        if self._emptied and (allocates(function) or function == "hipMemGetInfo"):
            yield Fact(Quality.KEEPS)
        for name, value in call.arguments.items():
            kind = inputs.get(name)
            yield Fact(Quality.GIVEN, function, name)
            if _is_impossible(function, name, kind, value):
                yield Fact(Quality.INVALID, function, name)
            if value == 0 and name != "count" and (kind is None or _is_handle(kind)):
                yield Fact(Quality.NULL, function, "output" if name in outputs and not kind else name)
            elif kind and _is_handle(kind):
                yield from self._follow(call, name, kind)
            else:
                yield from _value_facts(function, name, kind, value)
        if call.code == 0:
            self._apply(call, function)

    def _follow(self, call: SeenCall, name: str, kind: Kind) -> Iterator[Fact]:
        function, value, key = family(call.function), call.arguments[name], _key(call, kind)
        if name == "address":  # a wish, which may be anything
            return
        thing = self._find(key, value)
        if thing is None:
            # Host memory and the special streams come from no call.
            from_a_call = name not in ("source", "destination") and kind is not kinds.STREAM
            if call.code == 0 and from_a_call:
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
        if not buffer.lives:
            yield Fact(Quality.FREED, function, name)
        if "size" not in call.arguments and buffer.size:
            yield from _value_facts(function, "size", kinds.SIZE, buffer.size)
        if kind is kinds.POINTER and thing.size:
            yield from self._range_facts(function, thing, value, call.arguments.get("size", 1))

    def _range_facts(self, function: str, thing: Thing, start: int, size: int) -> Iterator[Fact]:
        parts = (min(start + size, at + length) - max(start, at) for at, length in thing.mappings.items())
        mapped = [each for each in parts if each > 0]
        must_be_mapped = thing.maker == "hipMemAddressReserve" and function not in _ON_BARE_ADDRESSES
        has_hole = must_be_mapped and self._is_whole and sum(mapped) < size
        qualities = {
            Quality.INSIDE: start != thing.start,
            Quality.PART: function == "hipMemSetAccess" and size < thing.size,
            Quality.SEVERAL: len(mapped) > 1,
            Quality.MAPPED: function == "hipMemAddressFree" and mapped,
            Quality.OVERRUN: has_hole or start + size > thing.start + thing.size,
        }
        return (Fact(quality, function) for quality, holds in qualities.items() if holds)

    def _apply(self, call: SeenCall, function: str) -> None:
        things, size, start = self.things[-1], call.arguments.get("size", 0), call.arguments.get("pointer")
        for thing in things:
            thing.uses.add(function)
        subject = self._find(_key(call, kinds.POINTER), start) if start else next(iter(things), None)
        if start == 0:
            subject = None
        if subject and subject.lives and _ENDS_A_LIFE.match(function):
            subject.lives -= 1
            self._bytes -= subject.size if not subject.lives and allocates(subject.maker or "") else 0
            self._emptied.discard(subject)
        elif subject and start and function == "hipMemMap":
            subject.mappings[start] = size
        elif subject and start and function == "hipMemUnmap":
            subject.mappings = {at: n for at, n in subject.mappings.items() if not start <= at < start + size}
            self._emptied.add(subject)
        for name, kind in _parameters(function)[2].items():
            if _is_handle(kind) and name != "base":
                self._make(call, name, kind, subject if kind.ctype is Blob else None)

    def _make(self, call: SeenCall, name: str, kind: Kind, source: Thing | None) -> None:
        key, value, function = _key(call, kind), call.results.get(name), family(call.function)
        known = self._known.setdefault(key, {})
        if value is None:  # it may be that of something which was given back
            self._untold.add(key)
            self._known[key] = {at: each for at, each in known.items() if each.lives}
        elif value in known and known[value].lives and not allocates(function) and kind.ctype is not Blob:
            known[value].lives += 1
        else:
            thing = Thing(
                value, function, call.arguments.get("size", 0), source, call.arguments.get("max_size", 0)
            )
            self._bytes += thing.size if allocates(function) else 0
            self.things[-1].append(self._add(key, thing))

    def _add(self, key: _Key, thing: Thing) -> Thing:
        known = self._known.setdefault(key, {})
        if key[1] == kinds.POINTER.python:
            starts = self._starts.setdefault(key, [])
            covered = slice(*(bisect_left(starts, thing.start + each) for each in (0, thing.size or 1)))
            for start in starts[covered]:
                known.pop(start, None)
            starts[covered] = [thing.start]
        known[thing.start] = thing
        return thing

    def _find(self, key: _Key, value: Any) -> Thing | None:
        known, starts = self._known.get(key, {}), self._starts.get(key)
        if value in known or not starts:
            return known.get(value)
        before = known.get(starts[bisect_right(starts, value) - 1])
        return before if before and before.start < value < before.start + before.size else None


def _key(call: SeenCall, kind: Kind) -> _Key:
    """An IPC handle means the same in every process."""
    return "" if kind.ctype is Blob else call.process, kind.python


def _is_impossible(function: str, name: str, kind: Kind | None, value: Any) -> bool:
    if name == "size" and function in _IN_PAGES:
        return not value or bool(value % _PAGE)
    if name == "alignment":
        return bool(value & (value - 1))
    return kind in _HIGHEST and not 0 <= value <= _HIGHEST[kind]


def _value_facts(function: str, name: str, kind: Kind | None, value: Any) -> Iterator[Fact]:
    if name == "size":
        yield Fact(Quality.GIVEN, function, name)
        if not _SMALL <= value < _LARGE:
            yield Fact(Quality.SIZE, function, name, LARGE if value >= _LARGE else SMALL)
    elif name == "count":
        yield Fact(Quality.GIVEN, function, name)
        if value > 1:
            yield Fact(Quality.VALUE, function, name, "more than 1")
    elif kind and kind.element:
        yield from _value_facts(function, "count", None, len(value))
        for each in value if kind.element.enum else ():
            yield Fact(Quality.GIVEN, function, name.removesuffix("s"))
            yield from _value_facts(function, name.removesuffix("s"), kind.element, each)
    elif kind and isinstance(value, int) and value and name != "fd":
        shown = [each.name for each in kind.names(value)] or ["a number other than 0"]
        yield from (Fact(Quality.VALUE, function, name, each) for each in shown)

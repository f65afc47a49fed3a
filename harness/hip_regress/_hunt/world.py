"""The model's state as a program grows, and the steps that keep a program valid: switching and ordering."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

from hip_regress._calls.handles import NULL
from hip_regress._hunt.things import (
    CELL,
    Clock,
    Descriptor,
    Event,
    External,
    Handle,
    Held,
    HostBuffer,
    Memory,
    Origin,
    Process,
    Stream,
    Thing,
    Unit,
    View,
)
from hip_regress._program.builder import Builder
from hip_regress._program.vocabulary import WORKER_FIXTURES
from hip_regress._units import MiB

_LARGE = 512 * MiB

T = TypeVar("T", bound=Thing)


@dataclass(frozen=True)
class Limits:
    """What a program may use."""

    gpus: int
    is_virtual: bool  # so mistakes can do no harm
    is_rocm: bool = True
    processes: int = 3
    larges: int = 4  # allocations that VRAM checks can see; they make a program slower


@dataclass(frozen=True)
class Gate:
    """It holds up a stream's work from the piece with that `number` on."""

    stream: Stream
    number: int
    value: Any
    serial: int  # of the move that shut it


class World:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.build = Builder()
        names = WORKER_FIXTURES[: limits.processes] if limits.processes > 1 else ["worker"]
        self.processes = [Process(name, self.build.spawn(name), self.devices, 0) for name in names]
        self.large = self.build.vram.size(_LARGE)
        self.things: dict[Thing, None] = {}  # in the order in which they were made
        self._by_kind: defaultdict[type, list[Any]] = defaultdict(list)
        self.spent: Counter[str] = Counter()  # on slow moves, of which a program may make only a few
        self.gate: Gate | None = None
        self.larges = 0
        self.may_cache_large = False  # a pool or a graph has had such memory, and may free it at any time
        self.unlike_cuda: str | None = None  # why CUDA cannot be asked about this program
        self.serial = 0  # of the move that is being made
        self.made: list[Thing] = []  # by that move
        self._granule: Any = None

    @property
    def living(self) -> list[Process]:
        return [process for process in self.processes if process.is_alive]

    @property
    def devices(self) -> list[int]:
        return list(range(self.limits.gpus))

    @property
    def byte(self) -> int:
        """A value that earlier moves are unlikely to have written, and that shrinking leaves as it is."""
        return 1 + self.serial * 37 % 251

    def all(self, kind: type[T], process: Process | None = None) -> list[T]:
        found = self._by_kind[kind]
        return found.copy() if process is None else [thing for thing in found if thing.process is process]

    def add(self, thing: T) -> T:
        thing.label = f"{self.serial}.{len(self.made)}"
        if isinstance(thing, Held) and thing.process.start is not None:
            thing.history.add(thing.process.start)
        self.things[thing] = None
        self._by_kind[type(thing)].append(thing)
        self.made.append(thing)
        return thing

    def drop(self, thing: Thing) -> None:
        del self.things[thing]
        self._by_kind[type(thing)].remove(thing)

    def units(self, *small: Unit) -> list[Unit]:
        return [*small, Unit.LARGE] if self.larges < self.limits.larges else list(small)

    def new_memory(self, origin: Origin, owner: Process, device: int, unit: Unit, count: int = 1) -> Memory:
        if unit is Unit.LARGE:
            self.larges += 1
            self.may_cache_large |= origin in (Origin.POOL, Origin.GRAPH)
        if origin is Origin.GRAPH:
            owner.at_hand["graphs"] = True
        return Memory(origin, owner, device, unit, count)

    def need_vmm(self, process: Process) -> None:
        if self._granule is None:
            self.open_gate()
            self._granule = process.gpu.require_vmm()

    def span(self, unit: Unit, count: int) -> Any:
        return count * {Unit.GRANULE: self._granule, Unit.LARGE: self.large}.get(unit, unit.value)

    def size(self, memory: Memory) -> Any:
        return self.span(memory.unit, memory.count)

    def address(self, view: View | HostBuffer, cell: int) -> Any:
        return self.cell_at(view.value, view.memory, cell)

    def cell_at(self, base: Any, memory: Memory, cell: int) -> Any:
        unit, is_last = divmod(cell, 2)
        start = base + self.span(memory.unit, unit + is_last)
        return start - CELL if is_last else start

    def views(self, memory: Memory) -> list[View]:
        return [view for view in self._by_kind[View] if view.memory is memory]

    def holders(self, memory: Memory) -> list[Held]:
        """All that keeps it in being."""
        kinds = (View, Handle, Descriptor, External)
        return [way for kind in kinds for way in self._by_kind[kind] if memory in way.kin()]

    @contextmanager
    def giving_up(self, *things: Held) -> Iterator[None]:
        """Around the call that ends them. Large memory that nothing else holds must then come back."""
        memories = {kin: None for thing in things for kin in thing.kin() if isinstance(kin, Memory)}
        for thing in things:
            self.drop(thing)
        freed = [memory for memory in memories if memory.unit is Unit.LARGE and not self.holders(memory)]
        if not freed or self.may_cache_large:
            yield
        elif self.limits.gpus == 1:
            with self.build.vram.releases(len(freed) * self.large):
                yield
        else:
            with self.build.vram.releases(self.large, device=[memory.device for memory in freed]):
                yield

    def keeping(self, memory: Memory) -> AbstractContextManager[None]:
        """Around a call after which that large memory must still be in use."""
        where = {"device": memory.device} if self.limits.gpus > 1 else {}
        check: AbstractContextManager[None] = self.build.vram.keeps(self.large, **where)
        return check

    def switch(self, process: Process, device: int) -> None:
        if process.device != device:
            self.open_gate()  # a device's first use may wait for anything
            process.gpu.hipSetDevice(process.number(device))
            process.device = device

    def null_stream(self, process: Process, device: int) -> Stream:
        if ("null", device) not in process.at_hand:
            process.at_hand["null", device] = Stream(
                process, NULL, device, is_null=True, label=f"null{device}"
            )
        found: Stream = process.at_hand["null", device]
        return found

    def streams(self, process: Process, devices: list[int] | None = None) -> list[Stream]:
        devices = process.devices if devices is None else devices
        own = [stream for stream in self.all(Stream, process) if stream.device in devices]
        return [*(self.null_stream(process, device) for device in devices), *own]

    def prepare(self, stream: Stream, *earlier: Clock) -> None:
        """Makes the stream's next piece of work come after `earlier`, by an event if one is at hand."""
        for clock in earlier:
            for other, number in list(clock.items()):
                if number > max(other.done, stream.after.get(other, 0)) and not _implies(other, stream):
                    self._link(other, stream)
        self.switch(stream.process, stream.device)

    @contextmanager
    def queueing(self, stream: Stream, *uses: Clock) -> Iterator[None]:
        """Around a call that adds work to the stream. The call must not wait for a held stream."""
        self.prepare(stream, *uses)
        with self.promptly(stream.process):
            yield
        for clock in uses:
            merge(stream.after, {other: number for other, number in clock.items() if _implies(other, stream)})
        stream.after[stream] = stream.after.get(stream, 0) + 1
        for clock in uses:
            clock[stream] = stream.after[stream]

    def promptly(self, process: Process) -> AbstractContextManager[None]:
        return process.gpu.does_not_wait_for(self.gate.value) if self.gate else nullcontext()

    def record(self, event: Event, stream: Stream) -> None:
        with self.queueing(stream):
            event.gpu.hipEventRecord(event.value, stream.value)
        event.signal.after = dict(stream.after)
        merge(event.signal.uses, stream.after)

    def wait(self, stream: Stream, event: Event) -> None:
        with self.queueing(stream):
            event.gpu.hipStreamWaitEvent(stream.value, event.value)
        merge(stream.after, event.signal.after)
        merge(event.signal.uses, stream.after)

    def is_held(self, clock: Clock) -> bool:
        return self.gate is not None and clock.get(self.gate.stream, 0) >= self.gate.number

    def open_gate(self) -> None:
        if self.gate:
            self.gate.stream.gpu.release(self.gate.value)
            self.gate = None

    def settle(self, clock: Clock) -> None:
        """Has the host wait for that work."""
        for stream, number in list(clock.items()):
            if number > stream.done:
                self.synchronize(stream)

    def synchronize(self, stream: Stream) -> None:
        if not (stream.is_null or stream in self.things):
            self.synchronize_device(stream.process, stream.device)
            return
        self.open_gate()
        self.switch(stream.process, stream.device)
        stream.gpu.hipStreamSynchronize(stream.value)
        _drained(stream)

    def synchronize_device(self, process: Process, device: int) -> None:
        self.open_gate()
        self.switch(process, device)
        process.gpu.hipDeviceSynchronize()
        for stream in (*self.streams(process, [device]), *process.at_hand.pop(("gone", device), ())):
            _drained(stream)

    def _link(self, earlier: Stream, later: Stream) -> None:
        events = [event for event in self.all(Event) if not event.signal.is_gone]
        pairs = (
            (sender, receiver)
            for sender in events
            if sender.process is earlier.process and sender.signal.device == earlier.device
            for receiver in events
            if receiver.process is later.process and receiver.signal is sender.signal
        )
        pair = next(pairs, None) if earlier.is_null or earlier in self.things else None
        if pair is None:
            self.synchronize(earlier)
        else:
            self.record(pair[0], earlier)
            self.wait(later, pair[1])


def merge(clock: Clock, other: Clock) -> None:
    clock |= {stream: number for stream, number in other.items() if number > clock.get(stream, 0)}


def finish(clock: Clock) -> None:
    for stream, number in clock.items():
        stream.done = max(stream.done, number)


def _drained(stream: Stream) -> None:
    finish(stream.after)
    stream.synchronized = stream.after.get(stream, 0)


def is_finished(clock: Clock) -> bool:
    return all(number <= stream.done for stream, number in clock.items())


def _implies(one: Stream, other: Stream) -> bool:
    """The null stream waits for the blocking streams of its device, and they wait for it."""
    is_near = one.process is other.process and one.device == other.device
    return is_near and one.follows_null and other.follows_null and (one.is_null or other.is_null)

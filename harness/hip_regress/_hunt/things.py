"""What the model knows of: processes, and all that they can make. Values of type Any are a program's."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

from hip_regress._units import KiB

CELL = KiB  # what one run of the `stamp` kernel fills

# For each stream, how many of its pieces of work are meant.
Clock = dict["Stream", int]


@dataclass(eq=False)
class Process:
    """The model numbers GPUs as a process does that sees them all. Calls take the process's own numbers."""

    label: str
    gpu: Any  # its stand-in
    devices: list[int]  # that it sees, in its own order
    device: int  # the current one
    start: int | None = None  # the serial of the move that started it, unless it was there from the beginning
    is_offline: bool = False  # it has a network namespace of its own
    is_alive: bool = True
    peers: set[int] = field(default_factory=set)  # the devices that have enabled access to the other
    at_hand: dict[object, Any] = field(default_factory=dict)  # what it makes once, when it first needs it

    def can_open_from(self, owner: "Process") -> bool:
        """No manual says that an IPC handle is good in another network. A descriptor is good anywhere."""
        return owner is not self and not (self.is_offline or owner.is_offline)

    def number(self, device: int) -> int:
        return self.devices.index(device)

    def naming(self, device: int) -> dict[str, int]:
        """As a call's keyword, which is left out for the default."""
        return {"device": number} if (number := self.number(device)) else {}


@dataclass(eq=False, kw_only=True)
class Thing:
    label: str = ""  # the same in every recipe that has the move that made it
    history: set[int] = field(default_factory=set)  # the moves that have dealt with it

    def kin(self) -> tuple["Thing", ...]:
        """It, and what it is a part of or a way to."""
        return self._kin

    @cached_property
    def _kin(self) -> tuple["Thing", ...]:
        parts = (getattr(self, name, None) for name in ("memory", "reservation", "pool", "signal", "content"))
        return (self, *(kin for part in parts if part for kin in part.kin()))


@dataclass(eq=False)
class Held(Thing):
    """A thing that one process has, and that goes with it."""

    process: Process
    value: Any

    @property
    def gpu(self) -> Any:
        return self.process.gpu


@dataclass(eq=False)
class Stream(Held):
    device: int
    follows_null: bool = True  # it is not hipStreamNonBlocking
    is_null: bool = False
    after: Clock = field(default_factory=dict)  # what its next piece of work comes after
    done: int = 0  # how much of its work some host has seen finished
    synchronized: int = 0  # and how much by waiting for this very stream, or its device


@dataclass(eq=False)
class Signal(Thing):
    """An event itself, which several processes may have."""

    device: int
    owner: Process
    is_shareable: bool
    after: Clock = field(default_factory=dict)
    uses: Clock = field(default_factory=dict)
    is_gone: bool = False  # its owner destroyed it, so others may only do the same


@dataclass(eq=False)
class Event(Held):
    signal: Signal


@dataclass(eq=False)
class Store(Thing):
    """A pool itself, which several processes may have."""

    device: int
    owner: Process
    is_shareable: bool = False
    is_default: bool = False
    is_gone: bool = False
    is_exact: bool = True  # CUDA goes on counting a block as used after cudaFree has freed it
    keeps_all: bool = False  # its release threshold is the highest
    kept: int = 0  # what it must still have reserved, for that reason
    peak: int = 0  # of the bytes in use, since the high-water mark was reset
    uses: Clock = field(default_factory=dict)


@dataclass(eq=False)
class Pool(Held):
    pool: Store
    devices: set[int]  # that have access

    @property
    def is_own(self) -> bool:
        return self.pool.owner is self.process

    @property
    def number(self) -> int:
        """Of its device, to its process."""
        return self.process.number(self.pool.device)


class Unit(Enum):
    """Sizes are multiples of these. A granule's size and a large one's are known only to a run."""

    PAGE = 4 * KiB
    ODD = 6000
    MEBIBYTE = 1024 * KiB
    HUGE_PAGE = 2048 * KiB
    GRANULE = "granule"
    LARGE = "large"


class Origin(Enum):
    MALLOC = "hipMalloc"
    VMM = "hipMemCreate"
    POOL = "a pool"
    GRAPH = "a graph"
    PINNED = "hipHostMalloc"
    REGISTERED = "hipHostRegister"


@dataclass(eq=False)
class Memory(Thing):
    """Only its cells are written and read: the first and the last kibibyte of each unit."""

    origin: Origin
    owner: Process
    device: int
    unit: Unit
    count: int
    pool: Store | None = None
    is_shareable: bool = False
    bytes: dict[int, int] = field(default_factory=dict)  # what those cells hold that are known
    uses: Clock = field(default_factory=dict)

    @property
    def cells(self) -> range:
        return range(2 * self.count)

    @property
    def is_orphan(self) -> bool:
        """Only a VMM allocation may be used once its maker has gone."""
        return not self.owner.is_alive and self.origin is not Origin.VMM


@dataclass(eq=False)
class Reservation(Held):
    unit: Unit
    slots: int


@dataclass(eq=False)
class View(Held):
    """The address at which one process sees some memory."""

    memory: Memory
    access: dict[int, bool]  # for each device that may read it, whether it may write too
    reservation: Reservation | None = None
    slot: int = 0
    handle: Any = None  # the thing that was mapped, opened or imported
    through: Pool | None = None  # whose access it has

    @property
    def is_own(self) -> bool:
        return self.memory.owner is self.process and not isinstance(self.handle, External)

    def devices(self, to_write: bool = False) -> list[int]:
        if self.memory.is_orphan:
            return []
        if self.through:
            return sorted(self.through.devices)
        peers = self.process.peers if self.is_own and self.memory.origin is Origin.MALLOC else ()
        return sorted({*peers, *(device for device, writes in self.access.items() if writes or not to_write)})


@dataclass(eq=False)
class Handle(Held):
    """The handle of a VMM allocation."""

    memory: Memory
    is_original: bool = False


@dataclass(eq=False)
class Descriptor(Held):
    content: Memory | Store
    is_dma_buf: bool = False


@dataclass(eq=False)
class External(Held):
    """A dma-buf that was imported as external memory."""

    memory: Memory
    descriptor: Any


@dataclass(eq=False)
class HostBuffer(Held):
    """Host memory that is pinned or registered. Its value is the CPU's address."""

    memory: Memory
    flags: int
    devices: list[int]  # that may use it
    is_mapped: bool  # so that it has a device pointer too
    block: Any = None  # the pageable memory in which a registered one lies


@dataclass(eq=False)
class Ballast(Held):
    """A buffer that takes nearly all of a device's memory."""

    device: int


@dataclass(eq=False)
class Ticket(Thing):
    """An IPC handle, which is only bytes, and so is no process's."""

    value: Any
    content: Memory | Signal


@dataclass(eq=False)
class Graph(Held):
    """It allocates memory, and may free it, or copy a cell of it to a buffer."""

    device: int
    memory: Memory
    pointer: Any
    frees: bool
    byte: int | None = None  # that it puts in its first cell
    target: View | None = None  # to whose first cell it copies that
    is_instantiated: bool = False


@dataclass(eq=False)
class Executable(Held):
    content: Graph
    frees_on_launch: bool


@dataclass(frozen=True)
class Work:
    """A chain of nodes, each of which writes the next cell of the target."""

    nodes: tuple[str, ...]
    target: View
    cell: int  # that the first writes
    byte: int  # that a memset or a kernel writes
    source: View | None  # whose first cell a copy reads

    @property
    def views(self) -> list[View]:
        return [self.target, self.source] if self.source else [self.target]


@dataclass(eq=False)
class Replay(Held):
    """An executable graph that allocates nothing, and so can be launched at will, and updated."""

    device: int
    work: Work

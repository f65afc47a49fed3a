"""The objects that calls make, and the holds that processes have on them."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hip_regress._calls.call import Call
from hip_regress._calls.effects import Sort
from hip_regress._state.order import Clock, Piece, Queue
from hip_regress._state.reach import Reach

Gpu = Hashable  # the same in every process, whatever number each knows it by


@dataclass(eq=False, slots=True)
class Object:
    sort: Sort | None  # None if no call that we saw has made it
    process: str  # that made it
    gpu: Gpu = None
    size: int = 0
    given: Mapping[str, Any] = field(default_factory=dict)  # the arguments of the call that made it
    holders: set["Hold"] = field(default_factory=set)
    handles: list["Hold"] = field(default_factory=list)  # for IPC, which do not keep it in being
    uses: Counter[str] = field(default_factory=Counter)  # the calls on it in any process, by family
    work: Clock = field(default_factory=dict)  # the last on it of each stream, or what an event stands for
    is_backed: bool = True  # by a GPU; memory for a graph is not, until a launch
    parent: "Object | None" = None  # the pool of pool memory, or the stream of an event's last record
    mapped_in: dict[str, "Object"] = field(default_factory=dict)  # the last reservation in each process
    freed_by: Call | None = None  # that took the last pointer or event from its maker, once it was exported
    is_awaited: bool = False  # a stream waits for a value in this memory
    recorded_ns: int = 0  # when an event's last record returned
    waits: Clock = field(default_factory=dict)  # for the records of an interprocess event
    # Of a stream:
    queue: Queue | None = None
    is_foreign: bool = False  # no call that we saw has made it
    capture: "Object | None" = None  # the graph that it is captured into; of an event too
    # Of a pool:
    threshold: int = 0
    used: int = 0
    peak: int = 0
    # Of a reservation, by their addresses:
    mappings: dict[int, "Hold"] = field(default_factory=dict)
    starts: list[int] = field(default_factory=list)  # the same addresses, in order
    unmapped: dict[int, "Hold"] = field(default_factory=dict)  # the latest
    # Of a graph, and of an executable one:
    allocations: list["Hold"] = field(default_factory=list)
    frees: list["Hold"] = field(default_factory=list)
    reaches: tuple[Reach, ...] = ()  # the first of those that were captured
    calls_back: bool = False
    signals: bool = False
    has_outside_events: bool = False  # it records or waits for events that are not its own

    @property
    def is_destroyed(self) -> bool:
        """A default pool or stream was never created, and so is never destroyed."""
        return not self.holders and bool(self.uses["hipMemPoolDestroy"] or self.uses["hipStreamDestroy"])


@dataclass(eq=False, slots=True)
class Hold:
    """A pointer, a handle, a mapping or a descriptor. All but an IPC handle keep their object alive."""

    process: str
    kind: str
    value: Any
    object: Object
    makers: tuple[str, ...] = ()  # the families of the calls that led to it in this process
    size: int = 0
    count: int = 1  # a handle that was retained, or opened twice, is given back more than once
    since_ns: int = 0  # when the call that gave it returned
    access: dict[Gpu, int] = field(default_factory=dict)  # to a mapping
    exported_on: int = 0  # the exporter's number for its current device
    reservation: Object | None = None  # in which a mapping lies
    made_by: Call | None = None
    ended_by: Call | None = None
    is_doubtful: bool = False  # its extent, or whether it has ended, may not be what the calls suggest
    # In stream order:
    work: dict[Queue, Piece] = field(default_factory=dict)  # the last use of it on each stream
    allocation: Piece | None = None
    free: Piece | None = None
    # By its process's count of uses:
    made_at: int = 0
    used_at: int = 0
    was_read: bool = False  # by a copy, or perhaps by a kernel
    was_loaded: bool = False  # by a copy

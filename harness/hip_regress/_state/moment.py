"""A call that is about to be made, and what is true of it. An answer is None if nothing shows it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from hip_regress._calls import kinds
from hip_regress._calls.call import BY_VALUE, Call
from hip_regress._calls.constants import Access, CaptureMode, Code
from hip_regress._calls.effects import Sort, Verb
from hip_regress._calls.functions import CFunction, function_named
from hip_regress._calls.trigger import Fact
from hip_regress._state.objects import Gpu, Hold, Object
from hip_regress._state.order import is_finished, may_be_held
from hip_regress._state.process import POINTER, Process
from hip_regress._state.state import State, UnknownValueError, queue_of
from hip_regress._units import MiB, TiB

Answer = bool | None
_PAGE = 4096
_CHUNK = 32 * MiB  # the least in which any release maps a pool
_IN_PAGES = (
    "hipMemAddressReserve",
    "hipMemAddressFree",
    "hipMemCreate",
    "hipMemMap",
    "hipMemSetAccess",
    "hipMemUnmap",
)
_TAKE_NULL = ("hipFree", "hipFreeAsync", "hipHostFree", "hipMemGetAddressRange")  # to free, or for an output
_HIGHEST = {kinds.ACCESS: 3, kinds.LOCATION_TYPE: 4}  # of the constants that any release has
_ADDRESS_SPACE = 64 * TiB  # half of a process's; no reservation that large is likely to find room
_FULL = 0.9  # of a GPU's memory; the runtime takes some of the rest


@dataclass(frozen=True)
class Visibility:
    """What is known of a program, besides its calls."""

    has_all_calls: bool = False  # every function that it called was seen, so an absence counts
    has_all_values: bool = False  # so was each call that has an effect, with its arguments and results
    capacity: int | None = None  # of each GPU's memory
    gpus: int | None = None


class Moment:
    """`name` is the argument that says what the call is about, if it has one."""

    def __init__(self, state: State, view: Visibility, call: Call, name: str | None) -> None:
        self.state, self.view, self.call, self.name = state, view, call, name
        self.function: CFunction = function_named(call.function)
        self.process: Process = state.process(call.process)
        self._found = state.hold_of(call, name) if name else None

    @classmethod
    def all_of(cls, state: State, view: Visibility, call: Call) -> list["Moment"]:
        """A copy is about two things, and an allocation in stream order is about its pool."""
        function = function_named(call.function)
        from_pool = any(
            effect.verb is Verb.CREATES and effect.subject == "pool" for effect in function.effects
        )
        names: Iterable[str | None] = ["pool"] if from_pool else function.subjects or [None]
        return [cls(state, view, call, name) for name in names]

    def tells(self, question: Callable[["Moment"], Any]) -> Answer:
        try:
            answer = question(self)
        except _NothingError:
            return False
        except UnknownValueError:
            return None
        return None if answer is None else bool(answer)

    def shows(self, fact: Fact) -> Answer:
        return self.tells(_FACTS[fact])

    def seen(self, is_seen: object) -> Answer:
        """Of something that an earlier call would have shown."""
        return True if is_seen else False if self.view.has_all_values else None

    def is_a(self, object: Object, sort: Sort) -> Answer:
        return self.seen(False) if object.sort is None else object.sort is sort

    def argument(self, name: str) -> Any:
        if name not in self.call.arguments:
            raise UnknownValueError
        return self.call.arguments[name]

    def has(self, name: str, value: int) -> bool:
        """Whether an argument has that value, or that flag, or is a list with it."""
        given = self.call.arguments
        if name not in given and name not in self.function.inputs and given:
            return False  # an output or a struct is mentioned only if it is null
        if name not in given and f"{name}s" in given:
            return value in given[f"{name}s"]
        kind = self.function.kinds.get(name)
        return bool(
            self.argument(name) & value if kind and kind.is_flags and value else self.argument(name) == value
        )

    @property
    def addresses(self) -> Hold:
        """The hold itself, or the reservation around a mapping."""
        if self._found is None:
            raise UnknownValueError if self._may_be_untold else _NothingError
        return self._found

    @property
    def hold(self) -> Hold:
        return self.state.mapping_at(self.addresses, self.call.arguments[str(self.name)]) or self.addresses

    @property
    def object(self) -> Object:
        if self.name == "pool" and not self._found:
            return self.state.pool_of(self.call)
        return self.hold.object

    @property
    def _may_be_untold(self) -> bool:
        if self.name not in self.function.inputs:
            return False
        return (
            self.name not in self.call.arguments or not self.view.has_all_values or bool(self.process.untold)
        )

    @property
    def size(self) -> int:
        if "size" in self.function.inputs:
            return int(self.argument("size"))
        if not self.object.size:
            raise UnknownValueError
        return self.object.size

    @property
    def known_size(self) -> int:
        return self.size if self.tells(lambda now: now.size) else 0

    @property
    def mappings(self) -> list[Hold]:
        if self.addresses.kind != POINTER:
            return []
        start = self.call.arguments[str(self.name)]
        return self.state.mappings_in(self.addresses, start, self.call.arguments.get("size", 1))

    @property
    def gpu(self) -> Gpu:
        """That the call is about."""
        return (
            self.state.gpu_of(self.call)
            if "device" in self.function.inputs or not self.name
            else self.object.gpu
        )

    def streams(self) -> Iterable[Object]:
        return self.process.streams(self.state.gpu_of(self.call))

    def uses(self, families: Iterable[str]) -> int:
        objects = {self.object, self.addresses.object}
        return max(sum(object.uses[family] for family in families) for object in objects)


class _NothingError(Exception):
    """The call is about nothing that a call has made, so nothing is true of that."""


def _has_threads(moment: Moment) -> Answer:
    has_threads = moment.process.has_threads or moment.process.first_thread not in (None, moment.call.thread)
    return has_threads or (False if moment.view.has_all_calls else None)


def _is_held_up(streams: Iterable[Object]) -> bool:
    return any(queue_of(stream).may_be_held for stream in streams)


def _is_still_mapped(moment: Moment) -> Answer:
    holds = list(moment.process.holds)
    has_access = any(mapping.access for hold in holds for mapping in hold.object.mappings.values())
    return moment.seen(has_access or _graph_memory(holds))


def _graph_memory(holds: Iterable[Hold]) -> set[Object]:
    return {hold.object for hold in holds if hold.object.sort is Sort.GRAPH_MEMORY and hold.object.is_backed}


def _has_several_descriptors(moment: Moment) -> bool:
    given = moment.call.arguments
    lists = [len(value) for value in given.values() if isinstance(value, tuple | list)]
    return bool(max(lists) > 1 if lists else "device" not in given and moment.argument("count") > 1)


def _is_stray(moment: Moment) -> bool:
    """Host memory and the special streams come from no call, and nor does memory that is being registered."""
    is_new = any(effect.verb is Verb.CREATES and not effect.result for effect in moment.function.effects)
    if moment.name in (None, "source", "destination", "stream") or is_new or moment.call.function == "read":
        return False
    if moment.argument(str(moment.name)) == 0 and moment.name != "fd":
        return moment.function.family not in _TAKE_NULL
    try:
        return moment.addresses is None
    except _NothingError:
        return True


def _overruns(moment: Moment) -> bool:
    addresses, verbs = moment.addresses, moment.function.verbs
    if Verb.MAPS in verbs and moment.name == "handle":
        return 0 < addresses.object.size < moment.call.arguments.get("offset", 0) + moment.size
    if (
        addresses.kind != POINTER
        or not addresses.size
        or addresses.object.sort is None
        or Verb.CREATES in verbs
    ):
        return False
    start, size = moment.call.arguments[str(moment.name)], moment.call.arguments.get("size", 1)
    ends = ((max(start, held.value), min(start + size, held.value + held.size)) for held in moment.mappings)
    must_be_mapped = addresses.object.sort is Sort.RESERVATION and verbs.isdisjoint(
        [Verb.MAPS, Verb.RELEASES]
    )
    has_hole = (
        must_be_mapped and moment.view.has_all_values and sum(end - begin for begin, end in ends) < size
    )
    return bool(has_hole or start + size > addresses.value + addresses.size)


def _is_impossible(moment: Moment) -> bool:
    given, function, gpus = moment.call.arguments, moment.function, moment.view.gpus
    size, alignment = given.get("size", _PAGE), given.get("alignment", 0)
    devices = [
        *(given[name] for name in given if name.endswith(("device", "peer"))),
        *given.get("devices", ()),
    ]
    outputs = given.keys() - function.inputs.keys() - {BY_VALUE, "count"} if function.operations else ()
    return (
        (function.family in _IN_PAGES and (not size or size % _PAGE != 0))
        or alignment & (alignment - 1) != 0
        or any(
            not 0 <= given[name] <= _HIGHEST[kind]
            for name, kind in function.kinds.items()
            if kind in _HIGHEST and name in given
        )
        or bool(gpus and not all(0 <= device < gpus for device in devices))
        or (
            function.family not in _TAKE_NULL
            and any(given[name] == 0 for name in outputs if name.isidentifier())
        )
    )


def _has_no_room(moment: Moment) -> bool:
    call, capacity = moment.call, moment.view.capacity
    if call.code not in (0, Code.hipErrorOutOfMemory):
        return False
    size = call.arguments.get("size", 0)
    if not moment.function.allocates:
        return bool(size >= _ADDRESS_SPACE)
    pool = moment.state.pool_of(call)
    limit = pool.given.get("max_size", 0) if Verb.QUEUES in moment.function.verbs else 0
    held = moment.state.held[moment.state.gpu_of(call)]
    return bool((limit and pool.used + size > limit) or (capacity and held + size > _FULL * capacity))


def _is_past_the_peak(moment: Moment) -> Answer:
    pool = moment.object
    limit = pool.given.get("max_size", 0)
    return moment.seen(limit and pool.used + moment.size <= limit < pool.peak + moment.size)


def _was_freed_outside(moment: Moment) -> Answer:
    left = set(moment.object.allocations) - set(moment.object.frees)
    return moment.seen(left and not any(hold.count for hold in left))


def _is_last_holder(moment: Moment) -> bool:
    ending = moment.mappings if Verb.UNMAPS in moment.function.verbs else [moment.hold]
    return any(hold.count == 1 and hold.object.holders == {hold} for hold in ending)


def _spans_reservations(moment: Moment) -> Answer:
    first = moment.addresses
    end = first.value + first.size if first.object.sort is Sort.RESERVATION else None
    following = end and moment.process.holds.find(POINTER, end)
    return moment.seen(
        following
        and following.count
        and following.object.sort is Sort.RESERVATION
        and moment.argument(str(moment.name)) + moment.size > following.value
    )


def _overlaps_a_buffer(moment: Moment) -> Answer:
    start = moment.argument("offset")
    return moment.seen(
        any(
            -moment.size < start - hold.made_by.arguments["offset"] < hold.size
            for hold in moment.object.holders
            if hold.process == moment.call.process
            and hold.made_by
            and hold.made_by.function == moment.call.function
            and "offset" in hold.made_by.arguments
        )
    )


def _gpus_of_a_copy(moment: Moment) -> int:
    """How many GPUs have its two ends, or 0 if one is the host's."""
    source, destination = (
        Moment(moment.state, moment.view, moment.call, name).object for name in ("source", "destination")
    )
    return 0 if Sort.HOST_MEMORY in (source.sort, destination.sort) else len({source.gpu, destination.gpu})


def _is_hidden_from_current(moment: Moment) -> Answer:
    gpu = moment.process.current_gpu(moment.call.thread)
    return moment.seen(any(held.access and not held.access.get(gpu) for held in moment.mappings))


def _is_hidden_from_owner(moment: Moment) -> bool:
    no_access = Access.hipMemAccessFlagsProtNone
    return any(
        held.access and held.access.get(held.object.gpu, no_access) == no_access for held in moment.mappings
    )


def _is_read_only_to_owner(moment: Moment) -> bool:
    return moment.name == "destination" and any(
        held.access.get(held.object.gpu) == Access.hipMemAccessFlagsProtRead for held in moment.mappings
    )


def _with_own_namespace(moment: Moment, kind: str) -> int:
    """How many have one, of this process and of the other one that has made the object."""
    maker = moment.state.processes.get(moment.object.process)
    sides = (maker, moment.process) if maker and maker is not moment.process else ()
    return sum(kind in process.own_namespaces for process in sides)


def _has_an_exporters_pid(moment: Moment) -> bool:
    alike = [
        process for process in moment.state.processes.values() if list(process.own_namespaces) == ["pid"]
    ]
    return moment.process in alike and any(
        not process.called.isdisjoint(["hipIpcGetMemHandle", "hipIpcGetEventHandle"])
        for process in alike
        if process is not moment.process
    )


_FACTS: dict[Fact, Callable[[Moment], Any]] = {
    Fact.THREADS: _has_threads,
    Fact.FORKED: lambda now: now.seen(now.process.is_forked),
    Fact.CAPTURING: lambda now: now.seen(
        not now.state.stream_of(now.call).capture and any(stream.capture for stream in now.streams())
    ),
    Fact.RELAXED: lambda now: now.seen(
        now.process.capture_modes.get(now.call.thread) == CaptureMode.hipStreamCaptureModeRelaxed
    ),
    Fact.OWN_STREAM_HELD: lambda now: now.seen(_is_held_up([now.state.stream_of(now.call)])),
    Fact.ANY_STREAM_HELD: lambda now: now.seen(_is_held_up(now.streams())),
    Fact.BLOCKING_STREAM_HELD: lambda now: now.seen(
        _is_held_up(stream for stream in now.streams() if queue_of(stream).is_blocking)
    ),
    Fact.ADDRESSES_KEPT: lambda now: now.seen(
        any(process.emptied for process in now.state.processes.values())
    ),
    Fact.STILL_MAPPED: _is_still_mapped,
    Fact.GRAPH_MEMORY_LIVE: lambda now: now.seen(
        _graph_memory(now.process.holds) - {hold.object for hold in now.object.allocations}
    ),
    Fact.FAILS: lambda now: now.call.has_failed,
    Fact.CAPTURED: lambda now: now.seen(now.state.stream_of(now.call).capture),
    Fact.PAST_THE_PEAK: _is_past_the_peak,
    Fact.SEVERAL_DESCRIPTORS: _has_several_descriptors,
    Fact.BY_VALUE: lambda now: now.argument(BY_VALUE),
    Fact.INSIDE: lambda now: now.hold.value != now.argument(str(now.name)),
    Fact.PART: lambda now: now.is_a(now.addresses.object, Sort.RESERVATION) and now.size < now.addresses.size,
    Fact.MAPPED: lambda now: now.seen(now.mappings),
    Fact.SEVERAL_MAPPINGS: lambda now: now.seen(len(now.mappings) > 1),
    Fact.UNEQUAL_MAPPINGS: lambda now: now.seen(
        len({held.size for held in now.addresses.object.mappings.values()}) > 1
    ),
    Fact.BETWEEN_MAPPINGS: lambda now: now.seen(
        all(Moment(now.state, now.view, now.call, name).mappings for name in ("source", "destination"))
    ),
    Fact.SEVERAL_RESERVATIONS: _spans_reservations,
    Fact.OVERLAPPING: _overlaps_a_buffer,
    Fact.BETWEEN_GPUS: lambda now: _gpus_of_a_copy(now) == 2,
    Fact.WITHIN_A_GPU: lambda now: _gpus_of_a_copy(now) == 1,
    Fact.HIDDEN_FROM_CURRENT: _is_hidden_from_current,
    Fact.HIDDEN_FROM_OWNER: _is_hidden_from_owner,
    Fact.READ_ONLY_TO_OWNER: _is_read_only_to_owner,
    Fact.OTHER_GPU: lambda now: now.gpu != now.process.current_gpu(now.call.thread),
    Fact.PEER: lambda now: now.process.gpu(now.argument("device")) != now.object.gpu,
    Fact.SECOND_GPU: lambda now: now.gpu != now.process.gpu(0),
    Fact.UNSEEN_GPU: lambda now: bool(now.process.gpus) and now.gpu not in now.process.gpus.values(),
    Fact.NUMBER_UNKNOWN: lambda now: now.process.gpus and now.hold.exported_on not in now.process.gpus,
    Fact.PID_OF_AN_EXPORTER: _has_an_exporters_pid,
    Fact.SAME_PID: lambda now: _with_own_namespace(now, "pid") == 2,
    Fact.OTHER_NETWORK: lambda now: _with_own_namespace(now, "net"),
    Fact.OTHER_STREAM: lambda now: now.seen(
        now.object.work.keys() - {queue_of(now.state.stream_of(now.call))}
    ),
    Fact.ALREADY_OPEN: lambda now: now.seen(
        any(hold.process == now.call.process for hold in now.object.holders)
    ),
    Fact.OWNER_LET_GO: lambda now: all(hold.process != now.object.process for hold in now.object.holders),
    Fact.LAST_HOLDER: _is_last_holder,
    Fact.STREAM_GONE: lambda now: now.seen(now.object.parent and now.object.parent.is_destroyed),
    Fact.POOL_GONE: lambda now: now.seen(now.object.parent and now.object.parent.is_destroyed),
    Fact.POOL_MEMORY: lambda now: now.is_a(now.object, Sort.POOL_MEMORY),
    Fact.GRAPH_MEMORY: lambda now: now.is_a(now.object, Sort.GRAPH_MEMORY),
    Fact.ALLOCATES: lambda now: now.seen(now.object.allocations),
    Fact.FREES_ITS_OWN: lambda now: now.seen(set(now.object.allocations) & set(now.object.frees)),
    Fact.LEAVES_MEMORY: lambda now: now.seen(set(now.object.allocations) - set(now.object.frees)),
    Fact.FREES_ANOTHERS: lambda now: now.seen(set(now.object.frees) - set(now.object.allocations)),
    Fact.FREED_OUTSIDE: _was_freed_outside,
    Fact.NON_BLOCKING_STREAM_HELD: lambda now: now.seen(
        _is_held_up(stream for stream in now.streams() if not queue_of(stream).is_blocking)
    ),
    Fact.NULL_STREAM_HELD: lambda now: now.seen(
        _is_held_up([now.process.device(now.state.gpu_of(now.call)).null_stream])
    ),
    Fact.EARLY_WAIT: lambda now: now.seen(not all(map(is_finished, now.state.early_waits.values()))),
    Fact.OVERTAKEN_WAIT: lambda now: now.seen(not is_finished(now.state.overtaken_waits)),
    Fact.IMPORT_OPEN: lambda now: now.seen(
        any("hipIpcOpenMemHandle" in hold.makers for hold in now.process.holds)
    ),
    Fact.FAR_INSIDE: lambda now: now.argument(str(now.name)) - now.hold.value >= _CHUNK,
    Fact.UNPITCHED_ROWS: lambda now: (
        now.call.arguments.get("height", 1) > 1 and "height" not in now.object.given
    ),
    Fact.PART_OF_A_MAPPING: lambda now: now.seen(any(now.size < mapping.size for mapping in now.mappings)),
    Fact.PEER_AFTER_OWNER: lambda now: now.seen(
        now.gpu != now.object.gpu and now.hold.access.get(now.object.gpu)
    ),
    Fact.PENDING: lambda now: now.seen(not is_finished(now.object.work)),
    Fact.RECORD_HELD: lambda now: now.seen(may_be_held(now.object.work)),
    Fact.MARK_RESET: lambda now: now.seen(now.object.peak < now.object.used),
    Fact.GIVEN_BACK: lambda now: not now.hold.count or not now.object.holders,
    Fact.STRAY: _is_stray,
    Fact.OVERRUN: _overruns,
    Fact.IMPOSSIBLE: _is_impossible,
    Fact.NO_ROOM: _has_no_room,
}

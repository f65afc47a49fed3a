"""What each verb of an effect does to the state."""

import re
from bisect import bisect_left, insort
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from math import prod

from hip_regress._calls.call import Call
from hip_regress._calls.constants import Access, CaptureMode, Code, LocationType, PoolAttribute, StreamFlag
from hip_regress._calls.effects import DEVICE_MEMORY, Effect, Sort, Verb
from hip_regress._calls.functions import CFunction, function_named, is_gpu_call
from hip_regress._state import work
from hip_regress._state.objects import Hold, Object
from hip_regress._state.order import finish
from hip_regress._state.process import POINTER
from hip_regress._state.state import HOST, MAPPING, MemoryChange, State, UnknownValueError, queue_of

_MARKS = (PoolAttribute.hipMemPoolAttrReservedMemHigh, PoolAttribute.hipMemPoolAttrUsedMemHigh)
_ON_DEVICE = LocationType.hipMemLocationTypeDevice
_CHANGE_A_HOLD = (Verb.RELEASES, Verb.MAPS, Verb.UNMAPS, Verb.GRANTS)
_EDITS_A_GRAPH = re.compile(
    r"hip(Drv)?Graph(\w*(Set|DestroyNode)|Add(?!Mem(Alloc|Free)|Empty|Host|Dependencies))"
)
_MOST_UNMAPPED = 256  # that a reservation remembers


def apply(state: State, call: Call) -> MemoryChange:
    """Only a call that succeeded has its effects, and only if the values that they need are known."""
    function, process = function_named(call.function), state.process(call.process)
    state.call, state.change = call, MemoryChange()
    if call.function not in process.called:
        process.called.add(call.function)
        process.edits_graphs |= bool(_EDITS_A_GRAPH.match(call.function))
    if is_gpu_call(call.function):
        process.first_thread = call.thread if process.first_thread is None else process.first_thread
        process.has_threads |= call.thread != process.first_thread
    if call.code != 0:
        _fail(state, call, function)
        return state.change
    for name in function.subjects:
        if hold := state.hold_of(call, name):
            hold.object.uses[function.family] += 1
            if mapping := state.mapping_at(hold, call.arguments[name]):
                mapping.object.uses[function.family] += 1
            if Verb.TELLS not in function.verbs:
                process.count_use(call, hold)
    for effect in function.effects:
        try:  # noqa: SIM105 (contextlib.suppress would take a tenth of the time)
            _VERBS[effect.verb](state, call, function, effect)
        except UnknownValueError:
            pass
    return state.change


def _fail(state: State, call: Call, function: CFunction) -> None:
    """A call that failed may have done a part of its work. A capture ends even if it was spoilt."""
    if Verb.ENDS_CAPTURE in function.verbs and call.code != Code.hipErrorStreamCaptureWrongThread:
        work.stop_capture(state, call)
    if not function.verbs.isdisjoint(_CHANGE_A_HOLD):
        for name in function.subjects:
            if (hold := state.hold_of(call, name)) and hold.count:
                hold.is_doubtful = True


def _create(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    values = {**call.arguments, **call.results}
    size = prod(values.get(name, 0) for name in effect.extent) if effect.extent else 0
    if effect.extent and not values.get(effect.result or effect.subject, 1):
        return  # no bytes were asked for
    object = Object(effect.sort, call.process, state.gpu_of(call), size, call.arguments)
    graph = state.subject(call, "graph").object if effect.subject == "graph" else None
    if effect.sort is Sort.STREAM:
        is_blocking = not call.arguments.get("flags", 0) & StreamFlag.hipStreamNonBlocking
        object = state.new_stream(call, object.gpu, is_blocking)
    elif effect.sort is Sort.POOL_MEMORY and not (graph := state.stream_of(call).capture):
        object.parent = state.pool_of(call)
        object.gpu = object.parent.gpu
    elif graph and effect.sort in DEVICE_MEMORY:
        object.sort, object.is_backed = Sort.GRAPH_MEMORY, False
    elif graph:
        object.allocations, object.frees = [*graph.allocations], [*graph.frees]
        object.reaches, object.calls_back = graph.reaches, graph.calls_back
        object.signals, object.has_outside_events = graph.signals, graph.has_outside_events
    if not effect.result:
        hold = Hold(
            call.process, POINTER, call.arguments.get(effect.subject, 0), object, (function.family,), size
        )
        hold.made_by, hold.made_at = call, state.process(call.process).uses
        state.add(state.process(call.process).holds, hold)
        return
    hold = state.name_result(call, function, effect.result, object)
    if object.sort is Sort.POOL_MEMORY:
        hold.allocation = work.use(state, call, hold)
    if graph and object.sort is Sort.GRAPH_MEMORY:
        graph.allocations.append(hold)
    elif call.arguments.get("location", _ON_DEVICE) == _ON_DEVICE:
        state.take_memory(object)
    else:
        object.is_backed = False


def _retain(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    subject = state.subject(call, effect.subject)
    hold = state.name_result(call, function, effect.result, subject.object, via=subject)
    if effect.verb is Verb.EXPORTS and effect.subject == "pointer":
        # Releases differ in where such an import begins, and ROCr shares whole blocks of buffers.
        hold.is_doubtful |= call.arguments["pointer"] != subject.value or function.operations[0].is_rocr
        hold.exported_on = state.process(call.process).current.get(call.thread, 0)


def _release(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    hold = state.hold_of(call, effect.subject)
    if hold and 0 < call.start_ns < hold.since_ns:
        return  # another thread got the same value before this call had returned, and that ended the old hold
    if hold and Verb.QUEUES in function.verbs:
        if graph := state.stream_of(call).capture:
            graph.frees.append(hold)
            return
        hold.free = work.use(state, call, hold)
    if hold and hold.count > 1:
        hold.count -= 1
    elif hold:
        state.end(hold)


def _map(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    handle, start = state.subject(call, "handle"), call.arguments.get("pointer", 0)
    size = call.arguments.get("size", 0)
    state.subject(call, "pointer")
    addresses = state.hold_of(call, "pointer")
    assert addresses is not None
    if addresses.object.sort is None:
        addresses.size = max(addresses.size, size)
    last = state.process(call.process).holds.find(POINTER, start + size - 1)
    if last and last is not addresses:  # one mapping in two reservations that lie side by side
        addresses.is_doubtful = last.is_doubtful = True
    if start not in addresses.object.mappings:
        mapping = Hold(call.process, MAPPING, start, handle.object, (*handle.makers, function.family), size)
        handle.object.holders.add(mapping)
        addresses.object.mappings[start], mapping.since_ns, mapping.made_by = mapping, call.end_ns, call
        insort(addresses.object.starts, start)
        handle.object.mapped_in[call.process] = mapping.reservation = addresses.object


def _mappings(state: State, call: Call) -> list[Hold]:
    hold = state.hold_of(call, "pointer")
    return state.mappings_in(hold, call.arguments["pointer"], call.arguments.get("size", 1)) if hold else []


def _unmap(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    for mapping in _mappings(state, call):
        _end_mapping(state, mapping)


def _end_mapping(state: State, mapping: Hold) -> None:
    reservation = mapping.reservation
    assert reservation is not None
    del (
        reservation.mappings[mapping.value],
        reservation.starts[bisect_left(reservation.starts, mapping.value)],
    )
    reservation.unmapped[mapping.value] = mapping
    if len(reservation.unmapped) > _MOST_UNMAPPED:
        del reservation.unmapped[next(iter(reservation.unmapped))]
    state.end(mapping)


def _grant(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    given, process = call.arguments, state.process(call.process)
    locations = given.get("locations", [given.get("location", _ON_DEVICE)])
    numbers = given.get("devices", [given.get("device", 0)])
    flags = given.get("each_flags", [given.get("flags", Access.hipMemAccessFlagsProtReadWrite)])
    # What is given once holds for every descriptor.
    descriptors = islice(
        zip(cycle(locations), cycle(numbers), cycle(flags)), max(len(locations), len(numbers))
    )
    granted = {
        process.gpu(number) if location == _ON_DEVICE else HOST: access
        for location, number, access in descriptors
    }
    for mapping in _mappings(state, call):
        mapping.access |= granted


def _hide(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    """The memory may lie where some that was given back did."""
    process = state.process(call.process)
    known = process.holds.find(POINTER, call.results.get(effect.result, 0))
    if not (known and known.count):
        process.untold.add(POINTER)
        process.holds.forget_given_back(POINTER)


def _select(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    state.process(call.process).current[call.thread] = call.arguments.get("device", 0)


def _swap_mode(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    """A log does not show the mode, and then the one that forbids nothing is taken."""
    mode = call.arguments.get("mode", CaptureMode.hipStreamCaptureModeRelaxed)
    state.process(call.process).capture_modes[call.thread] = mode


def _find_pool(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    device = state.process(call.process).device(state.gpu_of(call))
    pool = device.pool if effect.verb is Verb.FINDS_POOL else device.default_pool
    state.name_result(call, function, effect.result, pool).count = 1


def _choose_pool(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    state.process(call.process).device(state.gpu_of(call)).pool = state.subject(call, "pool").object


def _configure(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    if call.arguments.get("attribute") == PoolAttribute.hipMemPoolAttrReleaseThreshold:
        state.subject(call, "pool").object.threshold = call.arguments.get("value", 0)
    elif call.arguments.get("attribute") in _MARKS:
        state.subject(call, "pool").object.peak = 0


def _reset(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    """Of what may outlive a reset, as pool memory does on some releases, nothing is taken to be gone."""
    gpu = state.gpu_of(call)
    state.process(call.process).captures.clear()
    for hold in state.process(call.process).holds:
        hold.is_doubtful = True
        if hold.kind == POINTER and hold.object.sort is Sort.BUFFER and hold.object.gpu == gpu:
            state.end(hold)


def _see(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    state.process(call.process).gpus[call.arguments["device"]] = call.arguments["gpu"]


def _unshare(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    state.process(call.process).own_namespaces = call.arguments["kinds"].split(",")


def _fork(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    """The child has its parent's host memory and descriptors. It cannot use the rest."""
    child = state.process(call.arguments["child"])
    child.is_forked = True
    for hold in state.process(call.process).holds:
        if hold.kind == "fd" or hold.object.sort is Sort.HOST_MEMORY:
            state.add(child.holds, replace(hold, process=child.name, made_by=None, work={}, is_doubtful=True))


def _exit(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    process = state.process(call.process)
    for hold in process.holds:
        for mapping in list(hold.object.mappings.values()):
            _end_mapping(state, mapping)
        state.end(hold)
    for gpu in process.devices:
        for stream in process.streams(gpu):
            finish({queue_of(stream): queue_of(stream).last})
    del state.processes[call.process]


def _change_nothing(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    """What a pool keeps in reserve is no part of this state, and reads and writes go with the work."""


_VERBS: dict[Verb, Callable[[State, Call, CFunction, Effect], None]] = {
    Verb.CREATES: _create,
    **dict.fromkeys([Verb.RETAINS, Verb.EXPORTS, Verb.IMPORTS], _retain),
    Verb.RELEASES: _release,
    Verb.MAPS: _map,
    Verb.UNMAPS: _unmap,
    Verb.GRANTS: _grant,
    **work.VERBS,
    Verb.HIDES: _hide,
    Verb.SELECTS: _select,
    Verb.SWAPS_MODE: _swap_mode,
    **dict.fromkeys([Verb.FINDS_POOL, Verb.FINDS_DEFAULT_POOL], _find_pool),
    Verb.CHOOSES_POOL: _choose_pool,
    Verb.CONFIGURES: _configure,
    Verb.RESETS: _reset,
    Verb.SEES: _see,
    Verb.UNSHARES: _unshare,
    Verb.FORKS: _fork,
    Verb.ENDS: _exit,
    **dict.fromkeys([Verb.TRIMS, Verb.TELLS, Verb.READS, Verb.WRITES], _change_nothing),
}

"""What each verb of an effect does to the state."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from math import prod

from hip_regress._calls.call import Call
from hip_regress._calls.constants import Access, LocationType, PoolAttribute, StreamFlag
from hip_regress._calls.effects import DEVICE_MEMORY, Effect, Sort, Verb
from hip_regress._calls.functions import CFunction, function_named, is_gpu_call
from hip_regress._state.objects import Hold, Object
from hip_regress._state.order import finish, merge
from hip_regress._state.process import POINTER
from hip_regress._state.state import HOST, MAPPING, MemoryChange, State, UnknownValueError, queue_of

_MARKS = (PoolAttribute.hipMemPoolAttrReservedMemHigh, PoolAttribute.hipMemPoolAttrUsedMemHigh)


def apply(state: State, call: Call) -> MemoryChange:
    """Only a call that succeeded has an effect, and only if the values that it needs are known."""
    function, process, state.change = (
        function_named(call.function),
        state.process(call.process),
        MemoryChange(),
    )
    if is_gpu_call(call.function):
        process.first_thread = call.thread if process.first_thread is None else process.first_thread
        process.has_threads |= call.thread != process.first_thread
    if call.code == 0:
        for name in function.subjects:
            if hold := state.hold_of(call, name):
                for used in {hold.object, (state.mapping_at(hold, call.arguments[name]) or hold).object}:
                    used.uses[function.family] += 1
        for effect in function.effects:
            with contextlib.suppress(UnknownValueError):
                _VERBS[effect.verb](state, call, function, effect)
    return state.change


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
        _use(state, call, object)
    elif graph and effect.sort in DEVICE_MEMORY:
        object.sort, object.is_backed = Sort.GRAPH_MEMORY, False
    elif graph:
        object.allocations, object.frees = [*graph.allocations], [*graph.frees]
        object.calls_back = graph.calls_back
    if not effect.result:
        hold = Hold(
            call.process, POINTER, call.arguments.get(effect.subject, 0), object, (function.family,), size
        )
        state.add(state.process(call.process).holds, hold)
        return
    hold = state.name_result(call, function, effect.result, object)
    if graph and object.sort is Sort.GRAPH_MEMORY:
        graph.allocations.append(hold)
    else:
        state.take_memory(object)


def _retain(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    subject = state.subject(call, effect.subject)
    state.name_result(call, function, effect.result, subject.object, via=subject)


def _release(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    hold = state.hold_of(call, effect.subject)
    if hold and 0 < call.start_ns < hold.since_ns:
        return  # another thread got the same value before this call had returned, and that ended the old hold
    if hold and Verb.QUEUES in function.verbs:
        if graph := state.stream_of(call).capture:
            graph.frees.append(hold)
            return
        _use(state, call, hold.object)
    if hold and hold.count > 1:
        hold.count -= 1
    elif hold:
        state.end(hold)


def _map(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    handle, start = state.subject(call, "handle"), call.arguments.get("pointer")
    size = call.arguments.get("size", 0)
    state.subject(call, "pointer")
    addresses = state.hold_of(call, "pointer")
    assert addresses is not None
    if addresses.object.sort is None:
        addresses.size = max(addresses.size, size)
    if start not in addresses.object.mappings:
        mapping = Hold(call.process, MAPPING, start, handle.object, (*handle.makers, function.family), size)
        handle.object.holders.add(mapping)
        addresses.object.mappings[mapping.value] = mapping
        handle.object.mapped_in[call.process] = mapping.reservation = addresses.object


def _mappings(state: State, call: Call) -> list[Hold]:
    hold = state.hold_of(call, "pointer")
    return state.mappings_in(hold, call.arguments["pointer"], call.arguments.get("size", 1)) if hold else []


def _unmap(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    for mapping in _mappings(state, call):
        _end_mapping(state, mapping)


def _end_mapping(state: State, mapping: Hold) -> None:
    assert mapping.reservation is not None
    del mapping.reservation.mappings[mapping.value]
    state.end(mapping)


def _grant(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    given, process = call.arguments, state.process(call.process)
    locations = given.get("locations", [given.get("location", LocationType.hipMemLocationTypeDevice)])
    granted = [HOST] * (LocationType.hipMemLocationTypeHost in locations)
    numbers = given.get("devices", [given.get("device", 0)]) if len(granted) < len(locations) else ()
    flags = given.get("flags", Access.hipMemAccessFlagsProtReadWrite)
    for mapping in _mappings(state, call):
        mapping.access |= dict.fromkeys([*granted, *map(process.gpu, numbers)], flags)


def _touch(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    hold = state.hold_of(call, effect.subject)
    if hold and Verb.QUEUES in function.verbs:
        mappings = state.mappings_in(hold, call.arguments[effect.subject], call.arguments.get("size", 1))
        for touched in mappings or [hold]:
            _use(state, call, touched.object)


def _use(state: State, call: Call, object: Object) -> None:
    stream = state.stream_of(call)
    if not stream.capture:
        merge(object.work, {queue_of(stream): queue_of(stream).last})


def _queue(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    stream = state.stream_of(call)
    if not stream.capture:
        queue_of(stream).add(call.end_ns, *(queue.clock for queue in state.implied_before(stream)))


def _gate(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    if effect.subject:
        state.subject(call, effect.subject).object.calls_back = True
    elif Verb.QUEUES in function.verbs:
        stream = state.stream_of(call)
        if stream.capture:
            stream.capture.calls_back = True
        else:
            queue_of(stream).gated = queue_of(stream).last


def _record(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    event, stream = state.subject(call, "event").object, state.stream_of(call)
    event.parent, event.capture = stream, stream.capture
    event.work = {} if stream.capture else dict(queue_of(stream).clock)


def _await(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    event, stream = state.subject(call, "event").object, state.stream_of(call)
    if event.parent and event.capture is event.parent.capture:
        stream.capture = stream.capture or event.capture
    merge(queue_of(stream).clock, event.work)


def _finish(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    if effect.subject == "event":
        finish(state.subject(call, "event").object.work)
    elif effect.subject:
        stream = state.stream_of(call)
        if Verb.QUEUES in function.verbs:
            finish(queue_of(stream).clock)
            return
        is_null = stream is state.process(call.process).device(stream.gpu).null_stream
        for queue in (queue_of(stream), *(state.implied_before(stream) if is_null else ())):
            queue.finish(call.start_ns)
    else:
        process, gpu = state.process(call.process), state.gpu_of(call)
        for stream in process.streams(gpu):
            queue_of(stream).finish(call.start_ns)
        state.forget_idle_streams(process, gpu)


def _begin_capture(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    named = state.hold_of(call, "graph") if "graph" in call.arguments else None
    state.stream_of(call).capture = named.object if named else Object(Sort.GRAPH, call.process)


def _end_capture(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    graph, process = state.stream_of(call).capture, state.process(call.process)
    for stream in (stream for gpu in list(process.devices) for stream in process.streams(gpu)):
        stream.capture = None if stream.capture is graph else stream.capture
    if graph and not graph.holders:
        state.name_result(call, function, effect.result, graph)


def _add_free(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    state.subject(call, "graph").object.frees.append(state.subject(call, "pointer"))


def _launch(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    graph, queue = state.subject(call, "executable").object, queue_of(state.stream_of(call))
    for hold in graph.allocations:
        if not hold.count:
            hold.count = 1
            state.add(state.process(call.process).holds, hold)
        if not hold.object.is_backed:
            state.take_memory(hold.object)
    for hold in (*graph.allocations, *graph.frees):
        _use(state, call, hold.object)
    for hold in graph.frees:
        state.end(hold)
    queue.gated = queue.last if graph.calls_back else queue.gated


def _select(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    state.process(call.process).current[call.thread] = call.arguments.get("device", 0)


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
    for hold in state.process(call.process).holds:
        if hold.kind == POINTER and hold.object.sort is Sort.BUFFER and hold.object.gpu == gpu:
            state.end(hold)


def _see(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    state.process(call.process).gpus[call.arguments["device"]] = call.arguments["gpu"]


def _fork(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    """The child has its parent's host memory and descriptors. It cannot use the rest."""
    child = state.process(call.arguments["child"])
    child.is_forked = True
    for hold in state.process(call.process).holds:
        if hold.kind == "fd" or hold.object.sort is Sort.HOST_MEMORY:
            state.add(child.holds, replace(hold, process=child.name))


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
    """What a pool or a graph keeps in reserve is the runtime's, and no part of this state."""


_VERBS: dict[Verb, Callable[[State, Call, CFunction, Effect], None]] = {
    Verb.CREATES: _create,
    **dict.fromkeys([Verb.RETAINS, Verb.EXPORTS, Verb.IMPORTS], _retain),
    Verb.RELEASES: _release,
    Verb.MAPS: _map,
    Verb.UNMAPS: _unmap,
    Verb.GRANTS: _grant,
    **dict.fromkeys([Verb.READS, Verb.WRITES], _touch),
    Verb.QUEUES: _queue,
    **dict.fromkeys([Verb.CALLS_BACK, Verb.AWAITS_OTHERS], _gate),
    Verb.RECORDS: _record,
    Verb.AWAITS: _await,
    Verb.FINISHES: _finish,
    Verb.BEGINS_CAPTURE: _begin_capture,
    Verb.ENDS_CAPTURE: _end_capture,
    Verb.ADDS_FREE: _add_free,
    Verb.LAUNCHES: _launch,
    Verb.SELECTS: _select,
    **dict.fromkeys([Verb.FINDS_POOL, Verb.FINDS_DEFAULT_POOL], _find_pool),
    Verb.CHOOSES_POOL: _choose_pool,
    Verb.CONFIGURES: _configure,
    Verb.RESETS: _reset,
    Verb.SEES: _see,
    Verb.FORKS: _fork,
    Verb.ENDS: _exit,
    **dict.fromkeys([Verb.TRIMS, Verb.TELLS], _change_nothing),
}

"""What the verbs of streams, events and graphs do to the state."""

from collections.abc import Callable, Sequence

from hip_regress._calls.call import Call
from hip_regress._calls.constants import EventFlag
from hip_regress._calls.effects import Effect, Sort, Verb
from hip_regress._calls.functions import CFunction
from hip_regress._state.objects import Hold, Object
from hip_regress._state.order import Piece, comes_after_any, finish, is_finished, may_be_held, merge, tell
from hip_regress._state.process import POINTER
from hip_regress._state.reach import KERNEL, Reach, Side
from hip_regress._state.state import HOST, State, queue_of

FLAG_BYTES = 64  # a program may poll what is no larger
MOST_CAPTURED = 64  # reaches of a graph, since each launch goes through them
_FEW_STREAMS = 8
_SEEN_BY_THE_HOST = (Sort.HOST_MEMORY, Sort.MANAGED_MEMORY, None)


def use(state: State, call: Call, hold: Hold) -> Piece:
    """The work that the call has just queued uses that hold."""
    queue = queue_of(state.stream_of(call))
    merge(hold.object.work, {queue: queue.last})
    if len(hold.work) > _FEW_STREAMS:
        hold.work = {other: piece for other, piece in hold.work.items() if not piece.may_be_done}
    piece = hold.work[queue] = Piece(queue, queue.last, call)
    return piece


def stop_capture(state: State, call: Call) -> Object | None:
    graph, process = state.stream_of(call).capture, state.process(call.process)
    for stream in (stream for gpu in list(process.devices) for stream in process.streams(gpu)):
        stream.capture = None if stream.capture is graph else stream.capture
    if graph:
        process.captures.pop(graph, None)
    return graph


def _queue(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    stream = state.stream_of(call)
    if not stream.capture:
        queue_of(stream).add(call.end_ns, *(queue.clock for queue in state.implied_before(stream)))
    is_kernel = function.family == KERNEL
    if is_kernel:
        state.process(call.process).count_use(call)
    if is_kernel or function.touches:
        _touch(state, call, stream, state.reaches_of(call, function))
    # Nothing shows whether such a kernel sets a flag, or whether a stream of unknown make is a blocking one.
    if (is_kernel and "pointers" not in call.arguments) or stream.is_foreign:
        _tell_of(stream)


def _touch(state: State, call: Call, stream: Object, reaches: Sequence[Reach]) -> None:
    process, graph = state.process(call.process), stream.capture
    for reach in reaches:
        hold = process.holds.find(POINTER, reach.address)
        if _may_tell(reach, hold):
            _tell_of(stream)
        if graph and len(graph.reaches) < MOST_CAPTURED and reach not in graph.reaches:
            graph.reaches += (reach,)
        if not hold:
            continue
        process.count_use(call, hold)
        hold.was_read |= not reach.writes
        hold.was_loaded |= reach.writes and "destination" in call.arguments
        for touched in () if graph else state.used_by(hold, reach):
            if not reach.writes and not reach.is_kernel and reach.size <= FLAG_BYTES:
                _poll(touched.object, stream)
            use(state, call, touched)


def _may_tell(reach: Reach, hold: Hold | None) -> bool:
    """Whether the host may learn from this access that the stream has come so far."""
    if not hold or not hold.count:
        return reach.side is not Side.GPU  # a copy waits, if its host memory is not pinned
    memory = hold.object
    is_fine_grained = memory.sort is Sort.BUFFER and memory.given.get("flags", 0) != 0
    is_watched = memory.is_awaited or is_fine_grained or memory.sort in _SEEN_BY_THE_HOST
    if mapping := State.mapping_at(hold, reach.address):
        is_watched = is_watched or HOST in mapping.access
    return is_watched and (reach.is_kernel or (reach.writes and reach.size <= FLAG_BYTES))


def _poll(memory: Object, stream: Object) -> None:
    """To read a word that other streams may be writing is a way to learn how far they have come."""
    for queue, number in memory.work.items():
        if queue is not stream.queue:
            tell({**queue.clock, queue: number})


def _tell_of(stream: Object) -> None:
    if stream.capture:
        stream.capture.signals = True
    else:
        tell(queue_of(stream).clock)


def _tell_of_all(state: State, call: Call) -> None:
    for device in state.process(call.process).devices.values():
        for stream in (device.null_stream, *device.streams):
            tell(queue_of(stream).clock)


def _signal(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    _tell_of(state.stream_of(call))


def _may_finish(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    if effect.subject:
        _tell_of(state.stream_of(call))
    else:
        _tell_of_all(state, call)


def _call_back(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    if effect.subject:
        state.subject(call, effect.subject).object.calls_back = True
    else:
        _gate(state, call)
        _tell_of(state.stream_of(call))


def _await_others(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    if Verb.QUEUES in function.verbs:
        _gate(state, call)
        if flag := state.hold_of(call, effect.subject):
            flag.object.is_awaited = True


def _gate(state: State, call: Call) -> None:
    stream = state.stream_of(call)
    if stream.capture:
        stream.capture.calls_back = True
    else:
        queue = queue_of(stream)
        queue.gated, queue.gated_by = queue.last, call


def _record(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    event, stream = state.subject(call, "event").object, state.stream_of(call)
    event.parent, event.capture, event.recorded_ns = stream, stream.capture, call.end_ns
    event.work = {} if stream.capture else dict(queue_of(stream).clock)
    if stream.capture and call.function == "hipEventRecordWithFlags":
        stream.capture.has_outside_events, event.capture = True, None
    is_held = may_be_held(event.work)
    if not is_held and not comes_after_any(event.work, state.early_waits.get(event, {})):
        state.early_waits.pop(event, None)
    if is_held or comes_after_any(event.work, event.waits):
        merge(state.overtaken_waits, event.waits)


def _await(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    event, stream = state.subject(call, "event").object, state.stream_of(call)
    if event.parent and event.capture is event.parent.capture:
        stream.capture = stream.capture or event.capture
    if stream.capture and stream.capture is not event.capture:
        stream.capture.has_outside_events = True
    queue = queue_of(stream)
    merge(queue.clock, event.work)
    if not event.parent and event.uses["hipIpcGetEventHandle"]:
        merge(state.early_waits.setdefault(event, {}), {queue: queue.last})
    elif event.given.get("flags", 0) & EventFlag.hipEventInterprocess and not is_finished(event.work):
        merge(event.waits, {queue: queue.last})
    _doubt(state, call, event)


def _doubt(state: State, call: Call, event: Object) -> None:
    """An event may stand for any work if we did not see it made, or if it was recorded during the wait."""
    if event.sort is None or 0 < call.start_ns < event.recorded_ns:
        _tell_of_all(state, call)


def _finish(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    if effect.subject not in ("", "stream"):
        event = state.subject(call, effect.subject).object
        finish(event.work)
        _doubt(state, call, event)
    elif effect.subject:
        stream = state.stream_of(call)
        if Verb.QUEUES in function.verbs:
            finish(queue_of(stream).clock)
            return
        queue_of(stream).finish(call.start_ns)
        is_null = stream is state.process(call.process).device(stream.gpu).null_stream
        for queue in state.implied_before(stream):
            if is_null:
                queue.finish(call.start_ns)
            else:
                tell(queue.clock)
    else:
        process, gpu = state.process(call.process), state.gpu_of(call)
        for stream in process.streams(gpu):
            queue_of(stream).finish(call.start_ns)
        state.forget_idle_streams(process, gpu)


def _begin_capture(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    named = state.hold_of(call, "graph")
    graph = state.stream_of(call).capture = named.object if named else Object(Sort.GRAPH, call.process)
    state.process(call.process).captures[graph] = call


def _end_capture(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    graph = stop_capture(state, call)
    if graph and not graph.holders:
        state.name_result(call, function, effect.result, graph)


def _add_free(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    state.subject(call, "graph").object.frees.append(state.subject(call, "pointer"))


def _update(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    executable, graph = (state.hold_of(call, name) for name in (effect.subject, "graph"))
    if executable and graph and graph.object.sort and not (graph.object.allocations or graph.object.frees):
        executable.object.reaches = graph.object.reaches
        executable.object.signals |= graph.object.signals
    else:
        state.process(call.process).edits_graphs = True


def _launch(state: State, call: Call, function: CFunction, effect: Effect) -> None:
    graph, stream = state.subject(call, "executable").object, state.stream_of(call)
    process = state.process(call.process)
    if stream.capture:  # it becomes a part of another graph
        process.edits_graphs = True
        return
    merge(queue_of(stream).clock, graph.work)  # a launch comes after the last, on whatever stream
    graph.work = dict(queue_of(stream).clock)
    for hold in graph.allocations:
        if not hold.count:
            hold.count, hold.ended_by, hold.free, hold.is_doubtful = 1, None, None, False
            state.add(process.holds, hold)
        if not hold.object.is_backed:
            state.take_memory(hold.object)
        hold.allocation = use(state, call, hold)
    if not process.edits_graphs:
        _touch(state, call, stream, graph.reaches)
    for hold in graph.frees:
        hold.free = use(state, call, hold)
        state.end(hold)
    if graph.calls_back:
        _gate(state, call)
    if process.edits_graphs or graph.has_outside_events or graph.sort is None:
        _tell_of_all(state, call)
    elif graph.signals or graph.calls_back:
        _tell_of(stream)


VERBS: dict[Verb, Callable[[State, Call, CFunction, Effect], None]] = {
    Verb.QUEUES: _queue,
    Verb.SIGNALS: _signal,
    Verb.MAY_FINISH: _may_finish,
    Verb.CALLS_BACK: _call_back,
    Verb.AWAITS_OTHERS: _await_others,
    Verb.RECORDS: _record,
    Verb.AWAITS: _await,
    Verb.FINISHES: _finish,
    Verb.BEGINS_CAPTURE: _begin_capture,
    Verb.ENDS_CAPTURE: _end_capture,
    Verb.ADDS_FREE: _add_free,
    Verb.UPDATES: _update,
    Verb.LAUNCHES: _launch,
}

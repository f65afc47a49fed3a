"""Streams and events: order, and what may be said of work that is held up."""

from collections.abc import Iterator

from hip_regress._calls.checks import fails_with, rounds
from hip_regress._calls.constants import Code, EventFlag, StreamFlag
from hip_regress._hunt.move import Pick, Purpose, move, only_if
from hip_regress._hunt.moves.buffers import pick_place
from hip_regress._hunt.things import Event, Process, Signal, Stream, Ticket
from hip_regress._hunt.world import Gate, World, finish, is_finished

SHAREABLE = EventFlag.hipEventInterprocess | EventFlag.hipEventDisableTiming


def usable_events(world: World) -> list[Event]:
    return [event for event in world.all(Event) if not event.signal.is_gone]


def new_event(world: World, process: Process, device: int, flags: int) -> Event:
    world.switch(process, device)
    signal = Signal(device, process, is_shareable=flags == SHAREABLE)
    return world.add(Event(process, process.gpu.hipEventCreateWithFlags(flags), signal))


def retire(world: World, signal: Signal) -> None:
    signal.is_gone = True
    for ticket in world.all(Ticket):
        if ticket.content is signal:
            world.drop(ticket)


@move(Purpose.MAKES, "cudaStreamCreateWithFlags", weight=1.5)
def create_stream(world: World, pick: Pick) -> Iterator[None]:
    """A new stream is on the current device. Unless it is non-blocking, it syncs with the null one."""
    process, device = pick_place(world, pick)
    is_apart = pick.flag("non-blocking")
    yield
    world.switch(process, device)
    gpu = process.gpu
    value = (
        gpu.hipStreamCreateWithFlags(StreamFlag.hipStreamNonBlocking) if is_apart else gpu.hipStreamCreate()
    )
    world.add(Stream(process, value, device, follows_null=not is_apart))


@move(Purpose.ENDS, "cudaStreamDestroy", weight=0.5)
def destroy_stream(world: World, pick: Pick) -> Iterator[None]:
    """A stream may be destroyed while it has work, which is then still done."""
    stream = pick.thing("stream", world.all(Stream))
    yield
    stream.gpu.hipStreamDestroy(stream.value)
    world.drop(stream)
    stream.follows_null = False
    stream.process.at_hand.setdefault(("gone", stream.device), []).append(stream)


@move(Purpose.USES, "cudaStreamSynchronize")
def synchronize(world: World, pick: Pick) -> Iterator[None]:
    """When a stream or its device has been synchronised, all of its work is done."""
    stream = pick.way("stream", world.streams(pick.way("process", world.living)))
    is_whole = pick.flag("device")
    yield
    if is_whole:
        world.synchronize_device(stream.process, stream.device)
    else:
        world.synchronize(stream)


@move(Purpose.USES, "cudaLaunchHostFunc", weight=2)
def hold(world: World, pick: Pick) -> Iterator[None]:
    """A host function holds up the later work of its stream until it returns."""
    stream = pick.thing("stream", world.all(Stream))
    yield
    with world.queueing(stream):
        gate = stream.gpu.hold(stream.value)
    world.gate = Gate(stream, stream.after[stream], gate, world.serial)


@move(Purpose.LOOKS, "cudaStreamQuery", is_prompt=True)
def query_stream(world: World, pick: Pick) -> Iterator[None]:
    """A stream is not ready while it waits for held work, and is ready once it was synchronised."""
    streams = world.all(Stream)
    stream = pick.thing(
        "stream", [stream for stream in streams if world.is_held(stream.after) or _is_idle(stream)]
    )
    yield
    if world.is_held(stream.after):
        with world.promptly(stream.process), fails_with(Code.hipErrorNotReady):
            stream.gpu.hipStreamQuery(stream.value)
    else:
        with world.promptly(stream.process):
            stream.gpu.hipStreamQuery(stream.value)


def _is_idle(stream: Stream) -> bool:
    """An event is not enough: it may be seen complete while its stream is still finishing the record."""
    return stream.synchronized == stream.after.get(stream, 0) and not stream.follows_null


@move(Purpose.MAKES, "cudaEventCreateWithFlags")
def create_event(world: World, pick: Pick) -> Iterator[None]:
    """A new event is on the current device."""
    process, device = pick_place(world, pick)
    flags = pick.way("flags", [0, EventFlag.hipEventDisableTiming])
    yield
    new_event(world, process, device, flags)


@move(Purpose.USES, "cudaEventRecord", weight=2, is_prompt=True)
def record(world: World, pick: Pick) -> Iterator[None]:
    """An event stands for the work that its stream had when it was last recorded, however often that was."""
    event = pick.thing("event", usable_events(world))
    stream = pick.way("stream", world.streams(event.process, [event.signal.device]))
    times = pick.way("times", [1] if world.gate else [1, 1, 1, 100])
    yield
    if times > 1:
        world.prepare(stream)
        for _ in rounds(times):
            event.gpu.hipEventRecord(event.value, stream.value)
    world.record(event, stream)


@move(Purpose.USES, "cudaStreamWaitEvent", weight=2, is_prompt=True)
def wait_for_event(world: World, pick: Pick) -> Iterator[None]:
    """A stream on any device can be made to wait for an event, and the call does not wait itself."""
    event = pick.thing("event", usable_events(world))
    stream = pick.way("stream", world.streams(event.process))
    yield
    world.wait(stream, event)


@move(Purpose.USES, "cudaEventSynchronize")
def synchronize_event(world: World, pick: Pick) -> Iterator[None]:
    """hipEventSynchronize returns when the event's work is done, whatever has become of its stream."""
    event = pick.thing("event", usable_events(world))
    yield
    event.gpu.hipEventSynchronize(event.value)
    finish(event.signal.after)


@move(Purpose.LOOKS, "cudaEventQuery", weight=2, is_prompt=True)
def query_event(world: World, pick: Pick) -> Iterator[None]:
    """An event is not ready while its work is held up, and is ready once that was seen to finish."""
    events = usable_events(world)
    is_known = (
        event for event in events if world.is_held(event.signal.after) or is_finished(event.signal.after)
    )
    event = pick.thing("event", is_known)
    yield
    if world.is_held(event.signal.after):
        with world.promptly(event.process), fails_with(Code.hipErrorNotReady):
            event.gpu.hipEventQuery(event.value)
    else:
        with world.promptly(event.process):
            event.gpu.hipEventQuery(event.value)


@move(Purpose.ENDS, "cudaEventDestroy", weight=0.7, is_prompt=True)
def destroy_event(world: World, pick: Pick) -> Iterator[None]:
    """An event may be destroyed before it is complete, and the call does not wait."""
    event = pick.thing("event", world.all(Event))
    is_owner = event.signal.owner is event.process
    # What an importer has queued on it would be undefined once its owner has destroyed it.
    only_if(not (is_owner and event.signal.is_shareable and world.is_held(event.signal.after)))
    yield
    if is_owner and event.signal.is_shareable:
        world.settle(event.signal.uses)
    with world.promptly(event.process):
        event.gpu.hipEventDestroy(event.value)
    world.drop(event)
    if is_owner:
        retire(world, event.signal)

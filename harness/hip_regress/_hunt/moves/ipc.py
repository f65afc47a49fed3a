"""Sharing hipMalloc's memory, and events, between processes."""

from collections.abc import Iterator

from hip_regress._calls.checks import expect
from hip_regress._hunt.move import Pick, Purpose, move
from hip_regress._hunt.moves.buffers import own_buffers, pick_place
from hip_regress._hunt.moves.streams import SHAREABLE, new_event
from hip_regress._hunt.things import Event, Memory, Origin, Process, Signal, Ticket, View
from hip_regress._hunt.world import World


def buffers_on_offer(world: World) -> dict[Ticket, Memory]:
    return {
        ticket: ticket.content
        for ticket in world.all(Ticket)
        if isinstance(ticket.content, Memory) and ticket.content.origin is Origin.MALLOC
    }


def devices_to_open(process: Process, memory: Memory) -> list[int]:
    """Small buffers share a block, which one process may open on only one device."""
    settled = process.at_hand.get("opened", {}).get((memory.owner, memory.device))
    return (
        sorted(process.devices, key=lambda device: device != memory.device) if settled is None else [settled]
    )


def note_opening(process: Process, memory: Memory, device: int) -> None:
    process.at_hand.setdefault("opened", {})[memory.owner, memory.device] = device


@move(Purpose.USES, "cudaIpcGetMemHandle", weight=2)
def export_buffer(world: World, pick: Pick) -> Iterator[None]:
    """A buffer from hipMalloc can be exported, as often as its owner likes."""
    view = pick.thing("view", own_buffers(world, Origin.MALLOC))
    yield
    world.add(Ticket(view.gpu.hipIpcGetMemHandle(view.value), view.memory))


@move(Purpose.MAKES, "cudaIpcOpenMemHandle", weight=3)
def open_buffer(world: World, pick: Pick) -> Iterator[None]:
    """Another process can open the handle, on any one device. Opening it again gives the same pointer."""
    offers = buffers_on_offer(world)
    ticket = pick.thing("ticket", offers)
    memory = offers[ticket]
    process = pick.way(
        "process", [process for process in world.living if process.can_open_from(memory.owner)]
    )
    earlier = [view for view in world.views(memory) if view.process is process]
    device = pick.way("device", devices_to_open(process, memory))
    yield
    note_opening(process, memory, device)
    world.switch(process, device)
    pointer = process.gpu.hipIpcOpenMemHandle(ticket.value)
    if same := [view for view in earlier if view.handle is ticket]:
        expect("second pointer", pointer, equals=same[0].value)
    world.add(View(process, pointer, memory, {device: True}, handle=ticket))


@move(Purpose.ENDS, "cudaIpcCloseMemHandle")
def close_buffer(world: World, pick: Pick) -> Iterator[None]:
    """Each opening is closed once. That leaves the memory to its other holders, or else frees it."""
    view = pick.thing("view", [view for view in world.all(View) if isinstance(view.handle, Ticket)])
    yield
    world.settle(view.memory.uses)
    world.switch(view.process, *view.access)
    with world.giving_up(view):
        view.gpu.hipIpcCloseMemHandle(view.value)


@move(Purpose.MAKES, "cudaIpcGetEventHandle")
def export_event(world: World, pick: Pick) -> Iterator[None]:
    """An interprocess event without timing can be exported."""
    process, device = pick_place(world, pick)
    yield
    event = new_event(world, process, device, SHAREABLE)
    world.add(Ticket(process.gpu.hipIpcGetEventHandle(event.value), event.signal))


@move(Purpose.MAKES, "cudaIpcOpenEventHandle", weight=1.5)
def open_event(world: World, pick: Pick) -> Iterator[None]:
    """An imported event behaves as a local one, and either process may record it or wait for it."""
    ticket = pick.thing(
        "ticket", [ticket for ticket in world.all(Ticket) if isinstance(ticket.content, Signal)]
    )
    signal = ticket.content
    assert isinstance(signal, Signal)
    others = (process for process in world.living if process.can_open_from(signal.owner))
    process = pick.way("process", [process for process in others if signal.device in process.devices])
    yield
    world.switch(process, signal.device)
    world.add(Event(process, process.gpu.hipIpcOpenEventHandle(ticket.value), signal))

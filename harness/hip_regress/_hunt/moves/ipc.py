"""Sharing hipMalloc's memory, and events, between processes."""

from collections.abc import Iterator

from hip_regress._calls.checks import expect
from hip_regress._hunt.move import Pick, Purpose, move
from hip_regress._hunt.moves.buffers import own_buffers
from hip_regress._hunt.moves.streams import SHAREABLE, new_event
from hip_regress._hunt.things import Event, Memory, Origin, Signal, Ticket, View
from hip_regress._hunt.world import World


@move(Purpose.USES, "cudaIpcGetMemHandle", weight=2)
def export_buffer(world: World, pick: Pick) -> Iterator[None]:
    """A buffer from hipMalloc can be exported, as often as its owner likes."""
    view = pick.thing("view", own_buffers(world, Origin.MALLOC))
    yield
    world.add(Ticket(view.gpu.hipIpcGetMemHandle(view.value), view.memory))


@move(Purpose.MAKES, "cudaIpcOpenMemHandle", weight=3)
def open_buffer(world: World, pick: Pick) -> Iterator[None]:
    """Another process can open the handle, on any one device. Opening it again gives the same pointer."""
    tickets = (ticket for ticket in world.all(Ticket) if isinstance(ticket.content, Memory))
    ticket = pick.thing("ticket", [ticket for ticket in tickets if ticket.content.origin is Origin.MALLOC])  # type: ignore[union-attr]
    memory = ticket.content
    assert isinstance(memory, Memory)
    process = pick.way("process", [process for process in world.living if process is not memory.owner])
    earlier = [view for view in world.views(memory) if view.process is process]
    others = [device for device in world.devices if device != memory.device]
    # Small buffers share a block, which one process may open on only one device.
    settled = process.at_hand.get("opened", {}).get((memory.owner, memory.device))
    device = pick.way("device", [memory.device, *others] if settled is None else [settled])
    yield
    process.at_hand.setdefault("opened", {})[memory.owner, memory.device] = device
    world.switch(process, device)
    pointer = process.gpu.hipIpcOpenMemHandle(ticket.value)
    if same := [view for view in earlier if view.handle is ticket]:
        expect("second pointer", pointer, equals=same[0].value)
    world.add(View(process, pointer, memory, {device: True}, handle=ticket))


@move(Purpose.ENDS, "cudaIpcCloseMemHandle")
def close_buffer(world: World, pick: Pick) -> Iterator[None]:
    """Each opening is closed once. That leaves the memory to its other holders, or else frees it."""
    views = world.all(View)
    view = pick.thing(
        "view", [view for view in views if view.memory.origin is Origin.MALLOC and not view.is_own]
    )
    yield
    world.settle(view.memory.uses)
    world.switch(view.process, *view.access)
    with world.giving_up(view):
        view.gpu.hipIpcCloseMemHandle(view.value)


@move(Purpose.MAKES, "cudaIpcGetEventHandle")
def export_event(world: World, pick: Pick) -> Iterator[None]:
    """An interprocess event without timing can be exported."""
    process, device = pick.way("process", world.living), pick.way("device", world.devices)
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
    process = pick.way("process", [process for process in world.living if process is not signal.owner])
    yield
    world.switch(process, signal.device)
    world.add(Event(process, process.gpu.hipIpcOpenEventHandle(ticket.value), signal))

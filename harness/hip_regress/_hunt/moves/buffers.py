"""Plain device memory, and what the runtime must say of any pointer."""

from collections.abc import Iterator

from hip_regress._calls.checks import expect
from hip_regress._calls.constants import MemoryType, PointerAttribute
from hip_regress._calls.handles import NULL
from hip_regress._hunt.move import Pick, Purpose, move
from hip_regress._hunt.things import CELL, Origin, Process, Ticket, Unit, View
from hip_regress._hunt.world import World

PLAIN_UNITS = (Unit.PAGE, Unit.ODD, Unit.MEBIBYTE, Unit.HUGE_PAGE)


def pick_place(world: World, pick: Pick) -> tuple[Process, int]:
    process = pick.way("process", world.living)
    return process, pick.way("device", process.devices)


def pick_size(world: World, pick: Pick, *small: Unit) -> tuple[Unit, int]:
    unit = pick.way("unit", world.units(*small))
    return unit, pick.way("count", [1] if unit is Unit.LARGE else [1, 1, 2, 3])


def own_buffers(world: World, origin: Origin) -> list[View]:
    return [view for view in world.all(View) if view.memory.origin is origin and view.is_own]


def freeable(world: World, origin: Origin) -> list[View]:
    """Every importer must let go before the exporter frees."""
    return [buffer for buffer in own_buffers(world, origin) if len(world.holders(buffer.memory)) == 1]


def void_tickets(world: World, view: View) -> None:
    for ticket in world.all(Ticket):
        if ticket.content is view.memory:
            world.drop(ticket)


@move(Purpose.MAKES, "cudaMalloc", weight=2)
def malloc(world: World, pick: Pick) -> Iterator[None]:
    """hipMalloc gives memory on the current device."""
    process, device = pick_place(world, pick)
    unit, count = pick_size(world, pick, *PLAIN_UNITS)
    yield
    world.switch(process, device)
    memory = world.new_memory(Origin.MALLOC, process, device, unit, count)
    world.add(View(process, process.gpu.hipMalloc(world.size(memory)), memory, {device: True}))


@move(Purpose.ENDS, "cudaFree")
def free(world: World, pick: Pick) -> Iterator[None]:
    """hipFree gives back memory that no other process has open."""
    view = pick.thing("view", freeable(world, Origin.MALLOC))
    yield
    world.settle(view.memory.uses)
    void_tickets(world, view)
    with world.giving_up(view):
        view.gpu.hipFree(view.value)


@move(Purpose.USES, "cudaMallocPitch", weight=0.3)
def use_pitched_rows(world: World, pick: Pick) -> Iterator[None]:
    """hipMallocPitch gives rows that are at least as wide as was asked, and lie a pitch apart."""
    process, device = pick_place(world, pick)
    width, height = pick.way("width", [CELL, CELL + 1, Unit.ODD.value]), pick.way("height", [2, 33])
    yield
    gpu = process.gpu
    world.switch(process, device)
    pointer, pitch = gpu.hipMallocPitch(width, height)
    expect("the pitch", pitch, at_least=width)
    gpu.hipMemset2DAsync(pointer, pitch, world.byte, width, height)
    gpu.expect_bytes(pointer + (height - 1) * pitch, width, world.byte)
    gpu.hipFree(pointer)


@move(Purpose.USES, "cudaDeviceEnablePeerAccess", weight=0.5)
def switch_peer_access(world: World, pick: Pick) -> Iterator[None]:
    """While a device has peer access, it can use all that hipMalloc has made on the other."""
    able = [process for process in world.living if len(process.devices) > 1]
    # Opening an IPC handle may enable peer access by itself.
    process = pick.way("process", [process for process in able if "opened" not in process.at_hand])
    device = pick.way("device", process.devices)
    yield
    world.synchronize_device(process, device)
    if device in process.peers:
        process.gpu.hipDeviceDisablePeerAccess(process.number(1 - device))
    else:
        process.gpu.hipDeviceEnablePeerAccess(process.number(1 - device))
    process.peers ^= {device}


def _usable_views(world: World) -> list[View]:
    return [view for view in world.all(View) if view.devices()]


def _let_it_arrive(world: World, view: View) -> None:
    """A pool's or a graph's memory is there only once its stream has come that far."""
    if view.memory.origin in (Origin.POOL, Origin.GRAPH):
        world.settle(view.memory.uses)


@move(Purpose.LOOKS, "cuMemGetAddressRange")
def ask_range(world: World, pick: Pick) -> Iterator[None]:
    """hipMemGetAddressRange gives the base and size of the allocation. Either output may be null."""
    view = pick.thing(
        "view", [view for view in _usable_views(world) if view.memory.origin is not Origin.GRAPH]
    )
    cell, asked = pick.way("cell", view.memory.cells), pick.way("outputs", ["both"] * 6 + ["base", "size"])
    yield
    _let_it_arrive(world, view)
    address, size = world.address(view, cell), world.size(view.memory)
    if asked == "both":
        base, got = view.gpu.hipMemGetAddressRange(address)
    elif asked == "base":
        base = view.gpu.hipMemGetAddressRange(address, size=NULL)
    else:
        got = view.gpu.hipMemGetAddressRange(address, base=NULL)
    if asked != "size":
        expect("the range's base", base, equals=view.value)
    if asked != "base":
        expect("the range's size", got, at_least=size)


@move(Purpose.LOOKS, "cudaPointerGetAttributes")
def ask_device(world: World, pick: Pick) -> Iterator[None]:
    """hipPointerGetAttributes names the device on which the memory was allocated."""
    view = pick.thing("view", [view for view in _usable_views(world) if view.memory.device in view.devices()])
    cell = pick.way("cell", view.memory.cells)
    yield
    _let_it_arrive(world, view)
    got = view.gpu.hipPointerGetAttributes(world.address(view, cell))
    expect("the pointer's device", got, equals=view.process.number(view.memory.device))


@move(Purpose.LOOKS, "cuPointerGetAttribute", weight=1.5)
def ask_attribute(world: World, pick: Pick) -> Iterator[None]:
    """hipPointerGetAttribute describes the allocation that a pointer lies in, wherever in it that is."""
    view = pick.thing("view", _usable_views(world))
    cell, memory = pick.way("cell", view.memory.cells), view.memory
    address = world.address(view, cell)
    answers = {
        PointerAttribute.HIP_POINTER_ATTRIBUTE_MEMORY_TYPE: MemoryType.hipMemoryTypeDevice,
        PointerAttribute.HIP_POINTER_ATTRIBUTE_DEVICE_POINTER: address,
        PointerAttribute.HIP_POINTER_ATTRIBUTE_IS_MANAGED: 0,
        PointerAttribute.HIP_POINTER_ATTRIBUTE_MAPPED: 1,
    }
    if memory.device in view.devices():
        answers[PointerAttribute.HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL] = view.process.number(memory.device)
    if memory.origin is Origin.MALLOC:
        answers[PointerAttribute.HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR] = view.value
    if memory.origin is Origin.MALLOC and view.is_own:
        answers[PointerAttribute.HIP_POINTER_ATTRIBUTE_RANGE_SIZE] = world.size(memory)
    attribute, device = pick.way("attribute", answers), pick.way("device", view.devices())
    yield
    _let_it_arrive(world, view)
    world.switch(view.process, device)
    got = view.gpu.hipPointerGetAttribute(attribute, address)
    expect(attribute.name.removeprefix("HIP_POINTER_ATTRIBUTE_"), got, equals=answers[attribute])


@move(Purpose.LOOKS, "cuPointerGetAttribute", weight=0.5)
def compare_buffers(world: World, pick: Pick) -> Iterator[None]:
    """Two allocations of one process have different buffer IDs, and do not overlap."""
    own = [view for view in _usable_views(world) if view.memory.origin in (Origin.MALLOC, Origin.POOL)]
    one = pick.thing("view", own)
    others = [view for view in own if view.process is one.process and view.memory is not one.memory]
    other = pick.thing("other", others)
    yield
    for view in one, other:
        _let_it_arrive(world, view)
    is_below, is_above = (a.value + world.size(a.memory) <= b.value for a, b in ((one, other), (other, one)))
    expect("whether two buffers lie apart", is_below | is_above, equals=True)
    first, second = (
        one.gpu.hipPointerGetAttribute(PointerAttribute.HIP_POINTER_ATTRIBUTE_BUFFER_ID, view.value)
        for view in (one, other)
    )
    expect("the second buffer's ID", second, differs_from=first)

"""Virtual memory: addresses, allocations, mappings, access, and descriptors that pass between processes."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from hip_regress._calls.checks import expect
from hip_regress._calls.constants import Access, HandleType
from hip_regress._hunt.move import Pick, Purpose, move, only_if
from hip_regress._hunt.moves.buffers import pick_place, pick_size
from hip_regress._hunt.things import CELL, Descriptor, Handle, Memory, Origin, Reservation, Unit, View
from hip_regress._hunt.world import World, finish
from hip_regress._units import MiB

_UNITS = (Unit.GRANULE, Unit.GRANULE, Unit.HUGE_PAGE)
_NO_ACCESS, _READ, _READ_WRITE = Access
_NO_SHARING, _BY_DESCRIPTOR = HandleType


def mappings(world: World, reservation: Reservation | None = None) -> list[View]:
    found = (view for view in world.all(View) if view.reservation)
    return [view for view in found if reservation in (None, view.reservation)]


def free_slots(world: World, reservation: Reservation, count: int) -> list[int]:
    """Where `count` units could be mapped."""
    taken = {
        mapping.slot + at for mapping in mappings(world, reservation) for at in range(mapping.memory.count)
    }
    starts = range(reservation.slots - count + 1)
    return [start for start in starts if taken.isdisjoint(range(start, start + count))]


def importable(world: World, as_dma_buf: bool = False) -> dict[Descriptor, Memory]:
    """The descriptors of memory on a GPU that their process sees."""
    return {
        descriptor: memory
        for descriptor in world.all(Descriptor)
        if isinstance(memory := descriptor.content, Memory) and descriptor.is_dma_buf == as_dma_buf
        if memory.device in descriptor.process.devices and not memory.is_orphan
    }


def _next_to(world: World, view: View) -> list[View]:
    return [
        mapping
        for mapping in mappings(world, view.reservation)
        if mapping.slot == view.slot + view.memory.count
    ]


@contextmanager
def _taking(world: World, memory: Memory) -> Iterator[None]:
    """Around the call that makes it. Memory from another GPU would later pass for a leak on this one."""
    process = memory.owner
    world.switch(process, memory.device)
    before, _ = process.gpu.hipMemGetInfo()
    yield
    world.switch(process, memory.device)
    after, _ = process.gpu.hipMemGetInfo()
    expect("memory taken from the named GPU", before - after, at_least=world.size(memory) // 2)


@move(Purpose.MAKES, "cuMemAddressReserve", weight=1.5, is_prompt=True)
def reserve(world: World, pick: Pick) -> Iterator[None]:
    """A reservation has the alignment that was asked for. The call waits for no stream."""
    process, unit = pick.way("process", world.living), pick.way("unit", [*_UNITS, Unit.LARGE])
    slots, alignment = pick.way("slots", [8, 1, 3]), pick.way("alignment", [0, 0, 0, 64 * MiB])
    yield
    world.need_vmm(process)
    size = world.span(unit, slots)
    with world.promptly(process):
        address = process.gpu.hipMemAddressReserve(*([size, alignment] if alignment else [size]))
    if alignment:
        expect("offset from alignment", address % alignment, equals=0)
    world.add(Reservation(process, address, unit, slots))


@move(Purpose.ENDS, "cuMemAddressFree", weight=0.5)
def free_addresses(world: World, pick: Pick) -> Iterator[None]:
    """A reservation in which nothing is mapped can be freed."""
    empty = pick.thing(
        "reservation",
        [reservation for reservation in world.all(Reservation) if not mappings(world, reservation)],
    )
    yield
    empty.gpu.hipMemAddressFree(empty.value, world.span(empty.unit, empty.slots))
    world.drop(empty)


@move(Purpose.MAKES, "cuMemCreate", weight=2.5, is_prompt=True)
def create(world: World, pick: Pick) -> Iterator[None]:
    """hipMemCreate makes memory on the device that it names, whichever is current. It waits for nothing."""
    process, device = pick_place(world, pick)
    unit, count = pick_size(world, pick, *_UNITS)
    is_shareable = pick.way("shareable", [False, True, True])
    current = pick.way("current", [device, *process.devices])
    yield
    world.need_vmm(process)
    memory = world.new_memory(Origin.VMM, process, device, unit, count)
    memory.is_shareable = is_shareable
    named = ({"handle_type": _BY_DESCRIPTOR} if is_shareable else {}) | process.naming(device)
    # On a real GPU, other jobs move the reading.
    can_tell = unit is Unit.LARGE and world.limits.is_virtual and not world.may_cache_large
    with _taking(world, memory) if can_tell and current != device else nullcontext():
        world.switch(process, current)
        with world.promptly(process):
            value = process.gpu.hipMemCreate(world.size(memory), **named)
    world.add(Handle(process, value, memory, is_original=True))


@move(Purpose.ENDS, "cuMemRelease")
def release(world: World, pick: Pick) -> Iterator[None]:
    """A handle may be released at any time. The memory goes with its last handle, mapping and descriptor."""
    handle = pick.thing("handle", world.all(Handle))
    yield
    with world.giving_up(handle):
        handle.gpu.hipMemRelease(handle.value)


@move(Purpose.MAKES, "cuMemMap", weight=4, is_prompt=True)
def map_into(world: World, pick: Pick) -> Iterator[None]:
    """An allocation can be mapped, as often as one likes, at any free place in a reservation."""
    handle = pick.thing("handle", world.all(Handle))
    memory, own = handle.memory, world.all(Reservation, handle.process)
    fitting = (
        reservation
        for reservation in own
        if reservation.unit is memory.unit and free_slots(world, reservation, memory.count)
    )
    reservation = pick.thing("reservation", fitting)
    places = free_slots(world, reservation, memory.count)
    slot = pick.way("slot", places[:1] * len(places) + places)
    yield
    address = reservation.value + world.span(memory.unit, slot)
    with world.promptly(handle.process):
        handle.gpu.hipMemMap(address, world.size(memory), handle.value)
    world.add(View(handle.process, address, memory, {}, reservation, slot, handle))


@move(Purpose.MAKES, "cuMemMap", weight=2)
def map_apart(world: World, pick: Pick) -> Iterator[None]:
    """An allocation can be mapped in a reservation of its own, and made writable for the first GPU."""
    handle = pick.thing("handle", world.all(Handle))
    yield
    memory = handle.memory
    address = handle.gpu.map_handle(handle.value, world.size(memory))
    reservation = world.add(Reservation(handle.process, address, memory.unit, memory.count))
    world.add(
        View(handle.process, address, memory, {handle.process.devices[0]: True}, reservation, 0, handle)
    )


@move(Purpose.USES, "cuMemSetAccess", weight=4)
def set_access(world: World, pick: Pick) -> Iterator[None]:
    """Access can be set for any device on whole mappings, one or several in a row. Others keep theirs."""
    view = pick.thing("view", mappings(world))
    views = [view, *(_next_to(world, view) if pick.flag("with the next") else ())]
    process, seen = view.process, view.process.devices
    devices = pick.way("devices", [seen[:1], seen[1:], seen] if len(seen) > 1 else [seen])
    access = pick.way("access", [_READ_WRITE] * 5 + [_READ, _NO_ACCESS])
    yield
    for mapping in views:
        world.settle(mapping.memory.uses)
    size = world.span(view.memory.unit, sum(view.memory.count for view in views))
    named = {} if access is _READ_WRITE else {"flags": access}
    if len(devices) > 1:
        view.gpu.hipMemSetAccessForDevices(view.value, size, [*map(process.number, devices)], **named)
    else:
        view.gpu.hipMemSetAccess(view.value, size, **named, **process.naming(devices[0]))
    for mapping in views:
        mapping.access |= dict.fromkeys(devices, access is _READ_WRITE)
        if access is _NO_ACCESS:
            mapping.access = {
                device: writes for device, writes in mapping.access.items() if device not in devices
            }


@move(Purpose.LOOKS, "cuMemGetAccess")
def ask_access(world: World, pick: Pick) -> Iterator[None]:
    """hipMemGetAccess gives what was last set for that device. A new mapping has no access."""
    view = pick.thing("view", mappings(world))
    device, unit = pick.way("device", view.process.devices), pick.way("unit", range(view.memory.count))
    yield
    access = {None: _NO_ACCESS, False: _READ, True: _READ_WRITE}[view.access.get(device)]
    got = view.gpu.hipMemGetAccess(world.address(view, 2 * unit), view.process.number(device))
    expect("access", got, equals=access)


@move(Purpose.ENDS, "cuMemUnmap", weight=1.5)
def unmap(world: World, pick: Pick) -> Iterator[None]:
    """Unmapping whole mappings frees their addresses, and their memory only if nothing else holds it."""
    view = pick.thing("view", mappings(world))
    views = [view, *(_next_to(world, view) if pick.flag("with the next") else ())]
    is_held = len(world.holders(view.memory)) > 1 and len(views) == 1
    can_tell = view.memory.unit is Unit.LARGE and not world.may_cache_large
    is_watched = is_held and can_tell and pick.flag("watched")
    yield
    for mapping in views:
        world.settle(mapping.memory.uses)
    with world.giving_up(*views), world.keeping(view.memory) if is_watched else nullcontext():
        view.gpu.hipMemUnmap(
            view.value, world.span(view.memory.unit, sum(view.memory.count for view in views))
        )


@move(Purpose.USES, "cuMemMap", weight=3)  # It is seldom possible.
def write_across(world: World, pick: Pick) -> Iterator[None]:
    """Mappings that lie side by side are one range to a copy."""
    view = pick.thing("view", [mapping for mapping in mappings(world) if _next_to(world, mapping)])
    after = pick.thing("next", _next_to(world, view))
    device = pick.way("device", [device for device in view.devices(True) if device in after.devices(True)])
    by_fill = pick.flag("memset")
    yield
    stream, last = world.null_stream(view.process, device), view.memory.cells[-1]
    if by_fill:
        with world.queueing(stream, view.memory.uses, after.memory.uses):
            view.gpu.hipMemsetAsync(world.address(view, last), world.byte, 2 * CELL)
    else:
        world.prepare(stream, view.memory.uses, after.memory.uses)
        view.gpu.write(world.address(view, last), 2 * CELL, world.byte)
        finish(stream.after)
    view.memory.bytes[last] = after.memory.bytes[0] = world.byte


@move(Purpose.MAKES, "cuMemRetainAllocationHandle")
def retain(world: World, pick: Pick) -> Iterator[None]:
    """Any address in a mapping gives the handle that was mapped, which must then be released once more."""
    view = pick.thing("view", mappings(world))
    cell = pick.way("cell", view.memory.cells)
    yield
    value = view.gpu.hipMemRetainAllocationHandle(world.address(view, cell))
    expect("the retained handle", value, equals=view.handle.value)
    world.add(Handle(view.process, value, view.memory))


@move(Purpose.LOOKS, "cuMemGetAllocationPropertiesFromHandle", weight=0.7)
def ask_properties(world: World, pick: Pick) -> Iterator[None]:
    """A handle has the properties with which its allocation was made."""
    handle = pick.thing("handle", world.all(Handle))
    # CUDA gives no handle type for an import.
    asked = pick.way("asked", ["device", "handle type"] if handle.is_original else ["device"])
    yield
    handle_type, device = handle.gpu.hipMemGetAllocationPropertiesFromHandle(handle.value)
    if asked == "device":
        expect(asked, device, equals=handle.process.number(handle.memory.device))
    else:
        expect(asked, handle_type, equals=_BY_DESCRIPTOR if handle.memory.is_shareable else _NO_SHARING)


@move(Purpose.MAKES, "cuMemExportToShareableHandle", weight=2)
def export_allocation(world: World, pick: Pick) -> Iterator[None]:
    """A shareable allocation gives a descriptor, which holds the memory until it is closed."""
    handles = world.all(Handle)
    handle = pick.thing(
        "handle", [handle for handle in handles if handle.memory.is_shareable and handle.is_original]
    )
    yield
    world.add(
        Descriptor(handle.process, handle.gpu.hipMemExportToShareableHandle(handle.value), handle.memory)
    )


@move(Purpose.MAKES, "cuMemImportFromShareableHandle", weight=3)
def import_allocation(world: World, pick: Pick) -> Iterator[None]:
    """Any process that has the descriptor can import it, as often as it likes, and keeps the descriptor."""
    offers = importable(world)
    descriptor = pick.thing("descriptor", offers)
    yield
    value = descriptor.gpu.hipMemImportFromShareableHandle(descriptor.value)
    world.add(Handle(descriptor.process, value, offers[descriptor]))


@move(Purpose.MAKES, "cuMemExportToShareableHandle", weight=3)
def send(world: World, pick: Pick) -> Iterator[None]:
    """A descriptor that is sent to another process is as good there."""
    descriptor = pick.thing("descriptor", world.all(Descriptor))
    process = pick.way("process", [process for process in world.living if process is not descriptor.process])
    only_if(all(other.content is not descriptor.content for other in world.all(Descriptor, process)))
    yield
    value = descriptor.gpu.send_descriptor(descriptor.value, to=process.gpu)
    world.add(Descriptor(process, value, descriptor.content, descriptor.is_dma_buf))


@move(Purpose.ENDS, "cuMemExportToShareableHandle")
def close(world: World, pick: Pick) -> Iterator[None]:
    """A descriptor is its process's to close, and what was imported from it stays good."""
    descriptor = pick.thing("descriptor", world.all(Descriptor))
    yield
    with world.giving_up(descriptor):
        descriptor.gpu.close(descriptor.value)

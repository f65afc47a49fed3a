"""Calls that the manual says are refused. Each must give an error and change nothing."""

from collections.abc import Iterator

from hip_regress._calls.checks import fails_with
from hip_regress._calls.constants import Code, EventFlag, PoolAttribute
from hip_regress._hunt.move import Pick, Purpose, move
from hip_regress._hunt.moves.buffers import freeable, own_buffers, void_tickets
from hip_regress._hunt.moves.pools import own_pools
from hip_regress._hunt.moves.vmm import free_slots, mappings
from hip_regress._hunt.things import CELL, Event, Handle, Origin, Pool, Reservation
from hip_regress._hunt.world import World


def _unmapped(world: World) -> list[Reservation]:
    return [reservation for reservation in world.all(Reservation) if 0 in free_slots(world, reservation, 1)]


@move(Purpose.ERRS, "cudaFree")
def free_twice(world: World, pick: Pick) -> Iterator[None]:
    """A pointer that has been freed cannot be freed again."""
    view = pick.thing("view", freeable(world, Origin.MALLOC))
    yield
    world.settle(view.memory.uses)
    void_tickets(world, view)
    world.drop(view)
    view.gpu.hipFree(view.value)
    with fails_with():
        view.gpu.hipFree(view.value)


@move(Purpose.ERRS, "cudaFree")
def free_a_mapping(world: World, pick: Pick) -> Iterator[None]:
    """hipFree takes only what an allocating call has returned, and so no address from hipMemMap."""
    view = pick.thing("view", mappings(world))
    yield
    with fails_with():
        view.gpu.hipFree(view.value)


@move(Purpose.ERRS, "cudaIpcGetMemHandle")
def export_a_mapping(world: World, pick: Pick) -> Iterator[None]:
    """hipIpcGetMemHandle takes only memory from hipMalloc."""
    view = pick.thing("view", [mapping for mapping in mappings(world) if mapping.devices()])
    yield
    with fails_with():
        view.gpu.hipIpcGetMemHandle(view.value)


@move(Purpose.ERRS, "cudaIpcGetEventHandle")
def export_a_local_event(world: World, pick: Pick) -> Iterator[None]:
    """Only an event that was made as interprocess can be exported."""
    event = pick.thing("event", [event for event in world.all(Event) if not event.signal.is_shareable])
    yield
    with fails_with():
        event.gpu.hipIpcGetEventHandle(event.value)


@move(Purpose.ERRS, "hipEventCreateWithFlags", weight=0.3)
def time_a_shared_event(world: World, pick: Pick) -> Iterator[None]:
    """An interprocess event must have timing disabled."""
    process = pick.way("process", world.living)
    yield
    with fails_with():
        process.gpu.hipEventCreateWithFlags(EventFlag.hipEventInterprocess)


@move(Purpose.ERRS, "cuMemCreate", weight=0.3)
def create_part_of_a_granule(world: World, pick: Pick) -> Iterator[None]:
    """An allocation's size must be a multiple of the granule."""
    process = pick.way("process", world.living)
    yield
    world.need_vmm(process)
    with fails_with():
        process.gpu.hipMemCreate(CELL)


@move(Purpose.ERRS, "cuMemMap")
def map_over_a_mapping(world: World, pick: Pick) -> Iterator[None]:
    """Nothing can be mapped where something is mapped already."""
    view = pick.thing("view", mappings(world))
    size, own = (view.memory.unit, view.memory.count), world.all(Handle, view.process)
    handle = pick.thing(
        "handle", [handle for handle in own if (handle.memory.unit, handle.memory.count) == size]
    )
    yield
    with fails_with():
        view.gpu.hipMemMap(view.value, world.size(view.memory), handle.value)


@move(Purpose.ERRS, "cuMemMap")
def map_more_than_there_is(world: World, pick: Pick) -> Iterator[None]:
    """A mapping cannot be larger than its allocation."""
    handle = pick.thing("handle", world.all(Handle))
    unit, count, own = handle.memory.unit, handle.memory.count + 1, world.all(Reservation, handle.process)
    fitting = (
        reservation
        for reservation in own
        if reservation.unit is unit and 0 in free_slots(world, reservation, count)
    )
    reservation = pick.thing("reservation", fitting)
    yield
    with fails_with():
        handle.gpu.hipMemMap(reservation.value, world.span(unit, count), handle.value)


@move(Purpose.ERRS, "cuMemUnmap")
def unmap_a_part(world: World, pick: Pick) -> Iterator[None]:
    """A part of a mapping cannot be unmapped."""
    view = pick.thing("view", [mapping for mapping in mappings(world) if mapping.memory.count > 1])
    yield
    with fails_with():
        view.gpu.hipMemUnmap(view.value, world.span(view.memory.unit, 1))


@move(Purpose.ERRS, "cuMemSetAccess")
def set_access_to_nothing(world: World, pick: Pick) -> Iterator[None]:
    """Access can be set only on a range that is fully mapped."""
    reservation = pick.thing("reservation", _unmapped(world))
    yield
    with fails_with():
        reservation.gpu.hipMemSetAccess(reservation.value, world.span(reservation.unit, 1))


@move(Purpose.ERRS, "cuMemAddressFree")
def free_mapped_addresses(world: World, pick: Pick) -> Iterator[None]:
    """Addresses at which something is mapped cannot be freed."""
    reservation = pick.thing(
        "reservation", [reservation for reservation in world.all(Reservation) if mappings(world, reservation)]
    )
    yield
    with fails_with(Code.hipErrorInvalidValue):
        reservation.gpu.hipMemAddressFree(reservation.value, world.span(reservation.unit, reservation.slots))


@move(Purpose.ERRS, "cuMemAddressFree")
def free_part_of_the_addresses(world: World, pick: Pick) -> Iterator[None]:
    """The size must be the one that was reserved."""
    empty = (reservation for reservation in world.all(Reservation) if not mappings(world, reservation))
    reservation = pick.thing("reservation", [reservation for reservation in empty if reservation.slots > 1])
    yield
    with fails_with():
        reservation.gpu.hipMemAddressFree(reservation.value, world.span(reservation.unit, 1))


@move(Purpose.ERRS, "cuMemRetainAllocationHandle")
def retain_what_is_not_mapped(world: World, pick: Pick) -> Iterator[None]:
    """An address that hipMemMap has not mapped has no handle."""
    place = pick.thing("place", [*_unmapped(world), *own_buffers(world, Origin.MALLOC)])
    yield
    with fails_with():
        place.gpu.hipMemRetainAllocationHandle(place.value)


@move(Purpose.ERRS, "cuMemExportToShareableHandle")
def export_a_private_allocation(world: World, pick: Pick) -> Iterator[None]:
    """An allocation can be exported only as the type of handle that it was made for."""
    handle = pick.thing("handle", [handle for handle in world.all(Handle) if not handle.memory.is_shareable])
    yield
    with fails_with():
        handle.gpu.hipMemExportToShareableHandle(handle.value)


@move(Purpose.ERRS, "hipMemPoolDestroy")
def destroy_the_default_pool(world: World, pick: Pick) -> Iterator[None]:
    """A device's default pool cannot be destroyed."""
    pool = pick.thing("pool", [pool for pool in own_pools(world) if pool.pool.is_default])
    yield
    with fails_with():
        pool.gpu.hipMemPoolDestroy(pool.value)


@move(Purpose.ERRS, "cudaMemPoolExportToShareableHandle")
def export_a_private_pool(world: World, pick: Pick) -> Iterator[None]:
    """Only a pool that was made with a handle type can be exported."""
    pool = pick.thing("pool", [pool for pool in own_pools(world) if not pool.pool.is_shareable])
    yield
    with fails_with():
        pool.gpu.hipMemPoolExportToShareableHandle(pool.value)


@move(Purpose.ERRS, "cudaMemPoolImportFromShareableHandle", weight=2)
def allocate_from_an_import(world: World, pick: Pick) -> Iterator[None]:
    """An imported pool cannot allocate, nor be made a device's current pool."""
    pool = pick.thing("pool", [pool for pool in world.all(Pool) if not pool.is_own])
    directly = not pick.flag("as current")
    yield
    world.switch(pool.process, pool.pool.device)
    with fails_with():
        if directly:
            pool.gpu.hipMallocFromPoolAsync(CELL, pool.value)
        else:
            pool.gpu.hipDeviceSetMemPool(pool.value, pool.number)


@move(Purpose.ERRS, "cudaMemPoolSetAttribute")
def raise_a_mark(world: World, pick: Pick) -> Iterator[None]:
    """A high-water mark can be set only to 0."""
    pool = pick.thing("pool", own_pools(world))
    mark = pick.way(
        "mark", [PoolAttribute.hipMemPoolAttrUsedMemHigh, PoolAttribute.hipMemPoolAttrReservedMemHigh]
    )
    yield
    with fails_with():
        pool.gpu.hipMemPoolSetAttribute(pool.value, mark, CELL)

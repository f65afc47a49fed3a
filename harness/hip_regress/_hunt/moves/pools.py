"""Stream-ordered allocation: pools, their counters, and sharing them between processes."""

from collections.abc import Iterator

from hip_regress._calls.checks import expect
from hip_regress._calls.constants import Access, HandleType, PoolAttribute
from hip_regress._calls.handles import NULL
from hip_regress._hunt.move import Pick, Purpose, move, only_if
from hip_regress._hunt.moves.buffers import (
    PLAIN_UNITS,
    freeable,
    own_buffers,
    pick_place,
    pick_size,
    void_tickets,
)
from hip_regress._hunt.things import Descriptor, Memory, Origin, Pool, Process, Store, Ticket, View
from hip_regress._hunt.world import World, merge
from hip_regress._units import MiB

_ALL = (1 << 64) - 1
_ROUNDING = 2 * MiB  # that a pool may count on top of a block
_POLICIES = (
    PoolAttribute.hipMemPoolReuseFollowEventDependencies,
    PoolAttribute.hipMemPoolReuseAllowOpportunistic,
    PoolAttribute.hipMemPoolReuseAllowInternalDependencies,
)


def default_pool(process: Process, device: int) -> Pool:
    """It is among the world's things only once the program has asked for its handle."""
    if ("default pool", device) not in process.at_hand:
        store = Store(device, process, is_default=True)
        process.at_hand["default pool", device] = Pool(process, None, store, {device})
    found: Pool = process.at_hand["default pool", device]
    return found


def current_pool(process: Process, device: int) -> Pool:
    found: Pool = process.at_hand.get(("current pool", device)) or default_pool(process, device)
    return found


def own_pools(world: World) -> list[Pool]:
    return [pool for pool in world.all(Pool) if pool.is_own]


def _blocks(world: World, store: Store) -> list[Memory]:
    return [buffer.memory for buffer in own_buffers(world, Origin.POOL) if buffer.memory.pool is store]


def _let_it_catch_up(world: World, pool: Pool) -> None:
    """A pool takes note of its frees when the host synchronises, and not when they are merely done."""
    world.settle({stream: at for stream, at in pool.pool.uses.items() if stream.process is not pool.process})
    for device in sorted({stream.device for stream in pool.pool.uses if stream.process is pool.process}):
        world.synchronize_device(pool.process, device)


def _least_bytes(memory: Memory) -> int:
    unit = memory.unit.value
    return memory.count * (unit if isinstance(unit, int) else 32 * MiB)


@move(Purpose.MAKES, "cudaMemPoolCreate", weight=1.5)
def create_pool(world: World, pick: Pick) -> Iterator[None]:
    """A new pool is on the device that it names."""
    process, device = pick_place(world, pick)
    is_shareable = pick.flag("shareable")
    yield
    named = {"handle_type": HandleType.hipMemHandleTypePosixFileDescriptor} if is_shareable else {}
    value = process.gpu.hipMemPoolCreate(**named, **process.naming(device))
    world.add(Pool(process, value, Store(device, process, is_shareable), {device}))


@move(Purpose.MAKES, "cudaDeviceGetDefaultMemPool")
def find_default_pool(world: World, pick: Pick) -> Iterator[None]:
    """Each device has a default pool."""
    pool = default_pool(*pick_place(world, pick))
    only_if(pool not in world.things)
    yield
    pool.value = pool.gpu.hipDeviceGetDefaultMemPool(pool.number)
    world.add(pool)


@move(Purpose.USES, "cudaDeviceSetMemPool", weight=0.7)
def make_current(world: World, pick: Pick) -> Iterator[None]:
    """hipMallocAsync takes from the pool that was last made current on its stream's device."""
    pool = pick.thing("pool", own_pools(world))
    yield
    pool.gpu.hipDeviceSetMemPool(pool.value, pool.number)
    pool.process.at_hand["current pool", pool.pool.device] = pool


@move(Purpose.LOOKS, "cudaMemPoolDestroy", weight=0.5)
def ask_current(world: World, pick: Pick) -> Iterator[None]:
    """A device's current pool is the one that was set, or the default one once that is destroyed."""
    pools = own_pools(world)
    pool = pick.thing(
        "pool", [pool for pool in pools if pool is current_pool(pool.process, pool.pool.device)]
    )
    yield
    expect("the current pool", pool.gpu.hipDeviceGetMemPool(pool.number), equals=pool.value)


def _allocate(world: World, pick: Pick, named: Pool | None) -> Iterator[None]:
    process = named.process if named else pick.way("process", world.living)
    stream = pick.way("stream", world.streams(process, sorted(named.devices) if named else None))
    unit, count = pick_size(world, pick, *PLAIN_UNITS)
    pool = named or current_pool(process, stream.device)
    pick.things.append(pool)
    yield
    store = pool.pool
    memory = world.new_memory(Origin.POOL, process, store.device, unit, count)
    memory.pool, size = store, world.size(memory)
    with world.queueing(stream, memory.uses):
        if named:
            pointer = process.gpu.hipMallocFromPoolAsync(size, pool.value, stream.value)
        else:
            pointer = process.gpu.hipMallocAsync(size, stream.value)
    merge(store.uses, memory.uses)
    process.at_hand["pools"] = True
    world.add(View(process, pointer, memory, {}, through=pool))
    store.peak = max(store.peak, _least_bytes(memory))
    store.kept = max(store.kept, _least_bytes(memory) if store.keeps_all else 0)


@move(Purpose.MAKES, "cudaMallocAsync", weight=2, is_prompt=True)
def malloc_async(world: World, pick: Pick) -> Iterator[None]:
    """hipMallocAsync returns at once, with memory that its stream's later work can use."""
    yield from _allocate(world, pick, None)


@move(Purpose.MAKES, "cudaMallocFromPoolAsync", weight=3, is_prompt=True)
def malloc_from_pool(world: World, pick: Pick) -> Iterator[None]:
    """hipMallocFromPoolAsync returns at once, with memory that its stream's later work can use."""
    yield from _allocate(world, pick, pick.thing("pool", own_pools(world)))


def _given_back(world: World) -> list[View]:
    imports = [view for view in world.all(View) if view.memory.origin is Origin.POOL and not view.is_own]
    return [*freeable(world, Origin.POOL), *freeable(world, Origin.GRAPH), *imports]


def _forget(world: World, view: View) -> None:
    world.drop(view)
    if view.is_own:
        void_tickets(world, view)
    if view.memory.pool:
        merge(view.memory.pool.uses, view.memory.uses)


@move(Purpose.ENDS, "cudaFreeAsync", weight=3, is_prompt=True)
def free_async(world: World, pick: Pick) -> Iterator[None]:
    """hipFreeAsync returns at once, on any stream that comes after the memory's last use."""
    view = pick.thing("view", _given_back(world))
    stream = pick.way("stream", world.streams(view.process, view.devices() or [view.memory.device]))
    yield
    with world.queueing(stream, view.memory.uses):
        view.gpu.hipFreeAsync(view.value, stream.value)
    _forget(world, view)


@move(Purpose.ENDS, "cudaFree")
def free_now(world: World, pick: Pick) -> Iterator[None]:
    """hipFree takes a pool's or a graph's memory too, once all its use is over."""
    view = pick.thing("view", _given_back(world))
    yield
    world.settle(view.memory.uses)
    view.gpu.hipFree(view.value)
    if view.memory.pool:
        view.memory.pool.is_exact = False
    _forget(world, view)


@move(Purpose.USES, "cudaFreeAsync", weight=0.2)
def free_nothing(world: World, pick: Pick) -> Iterator[None]:
    """Freeing a null pointer does nothing."""
    process = pick.way("process", world.living)
    yield
    process.gpu.hipFreeAsync(NULL)


@move(Purpose.USES, "cudaMemPoolSetAttribute")
def tune_pool(world: World, pick: Pick) -> Iterator[None]:
    """A pool's release threshold and its reuse policies read back as they were set."""
    pool = pick.thing("pool", own_pools(world))
    attribute = pick.way("attribute", [PoolAttribute.hipMemPoolAttrReleaseThreshold] * 3 + [*_POLICIES])
    value = pick.way("value", [0, 1] if attribute in _POLICIES else [_ALL, 0, 64 * MiB])
    yield
    pool.gpu.hipMemPoolSetAttribute(pool.value, attribute, value)
    expect(attribute.name, pool.gpu.hipMemPoolGetAttribute(pool.value, attribute), equals=value)
    if attribute not in _POLICIES:
        pool.pool.keeps_all, pool.pool.kept = value == _ALL, 0


@move(Purpose.LOOKS, "cudaMemPoolGetAttribute", weight=2)
def ask_usage(world: World, pick: Pick) -> Iterator[None]:
    """A pool counts as used what is allocated, and as reserved at least that. Its marks never lag."""
    pool = pick.thing("pool", own_pools(world))
    asked = pick.way("asked", ["used memory", "reserved memory", "most used", "most reserved"])
    yield
    store, blocks = pool.pool, _blocks(world, pool.pool)
    _let_it_catch_up(world, pool)
    total = sum(map(world.size, blocks))
    attribute, least = {
        "used memory": ("UsedMemCurrent", total),
        "reserved memory": ("ReservedMemCurrent", total if blocks else store.kept),
        "most used": ("UsedMemHigh", store.peak),
        "most reserved": ("ReservedMemHigh", store.peak),
    }[asked]
    got = pool.gpu.hipMemPoolGetAttribute(pool.value, PoolAttribute[f"hipMemPoolAttr{attribute}"])
    if least != 0:
        expect(asked, got, at_least=least)
    if asked == "used memory" and store.is_exact:
        expect(asked, got, at_most=total + len(blocks) * _ROUNDING)


@move(Purpose.USES, "cudaMemPoolSetAttribute", weight=0.4)
def reset_mark(world: World, pick: Pick) -> Iterator[None]:
    """Setting a high-water mark to 0 brings it down to the present figure."""
    pool = pick.thing("pool", own_pools(world))
    name = pick.way("mark", ["Used", "Reserved"])
    yield
    mark, now = (PoolAttribute[f"hipMemPoolAttr{name}Mem{moment}"] for moment in ("High", "Current"))
    _let_it_catch_up(world, pool)
    pool.gpu.hipMemPoolSetAttribute(pool.value, mark, 0)
    got, present = (
        pool.gpu.hipMemPoolGetAttribute(pool.value, pool_attribute) for pool_attribute in (mark, now)
    )
    expect("the mark after a reset", got, at_most=present)
    pool.pool.peak = 0


@move(Purpose.USES, "cudaMemPoolTrimTo")
def trim(world: World, pick: Pick) -> Iterator[None]:
    """A trim leaves live blocks alone, and empties a pool whose frees the host has seen finished."""
    pool = pick.thing("pool", own_pools(world))
    is_idle = not pick.flag("at once")
    yield
    if is_idle:
        _let_it_catch_up(world, pool)
    pool.gpu.hipMemPoolTrimTo(pool.value, 0)
    pool.pool.kept = 0
    if is_idle and not (_blocks(world, pool.pool) or pool.pool.is_shareable):
        got = pool.gpu.hipMemPoolGetAttribute(pool.value, PoolAttribute.hipMemPoolAttrReservedMemCurrent)
        expect("reserved memory", got, equals=0)


@move(Purpose.USES, "cudaMemPoolSetAccess", weight=0.7)
def share_with_peer(world: World, pick: Pick) -> Iterator[None]:
    """The other GPU's access to a pool covers all its blocks, old and new, and reads back as it was set."""
    able = (pool for pool in world.all(Pool) if len(pool.process.devices) > 1)
    pool = pick.thing("pool", [pool for pool in able if pool.pool.owner.is_alive])
    yield
    peer = 1 - pool.pool.device
    for device in pool.process.devices:
        world.synchronize_device(pool.process, device)
    pool.devices ^= {peer}
    access = (
        Access.hipMemAccessFlagsProtReadWrite if peer in pool.devices else Access.hipMemAccessFlagsProtNone
    )
    number = pool.process.number(peer)
    pool.gpu.hipMemPoolSetAccess(pool.value, access, number)
    expect("pool's access", pool.gpu.hipMemPoolGetAccess(pool.value, number), equals=access)


@move(Purpose.ENDS, "cudaMemPoolDestroy", weight=0.7)
def destroy_pool(world: World, pick: Pick) -> Iterator[None]:
    """A pool can be destroyed, and its memory goes when the last of its blocks is freed."""
    pool = pick.thing("pool", [pool for pool in world.all(Pool) if not pool.pool.is_default])
    in_use = any(view.through is pool for view in world.all(View))
    is_shared = any(
        pool.pool in thing.kin()
        for thing in world.things
        if getattr(thing, "process", pool.process) is not pool.process
    )
    only_if(not in_use or (world.limits.is_virtual and pool.is_own and not is_shared))
    only_if(not (pool.is_own and is_shared))
    yield
    if in_use:
        world.unlike_cuda = "CUDA may crash after a pool with live blocks is destroyed"
    world.settle(pool.pool.uses)
    pool.gpu.hipMemPoolDestroy(pool.value)
    world.drop(pool)
    pool.pool.is_gone |= pool.is_own
    if current_pool(pool.process, pool.pool.device) is pool:
        del pool.process.at_hand["current pool", pool.pool.device]


def _is_on_offer(store: Store | None) -> bool:
    return bool(store and store.is_shareable and store.owner.is_alive and not store.is_gone)


@move(Purpose.MAKES, "cudaMemPoolExportToShareableHandle", weight=1.5)
def export_pool(world: World, pick: Pick) -> Iterator[None]:
    """A shareable pool gives a descriptor, which is the caller's to close."""
    pool = pick.thing("pool", [pool for pool in own_pools(world) if pool.pool.is_shareable])
    yield
    world.add(Descriptor(pool.process, pool.gpu.hipMemPoolExportToShareableHandle(pool.value), pool.pool))


@move(Purpose.MAKES, "cudaMemPoolImportFromShareableHandle", weight=3)
def import_pool(world: World, pick: Pick) -> Iterator[None]:
    """Another process can import the pool, and keeps the descriptor."""
    offers = (descriptor for descriptor in world.all(Descriptor) if isinstance(descriptor.content, Store))
    descriptor = pick.thing(
        "descriptor", [offer for offer in offers if offer.content.owner is not offer.process]
    )
    store, process = descriptor.content, descriptor.process
    assert isinstance(store, Store)
    only_if(_is_on_offer(store) and store.device in process.devices and process.can_open_from(store.owner))
    only_if(all(pool.pool is not store for pool in world.all(Pool, process)))
    yield
    world.add(
        Pool(
            process, process.gpu.hipMemPoolImportFromShareableHandle(descriptor.value), store, {store.device}
        )
    )


@move(Purpose.MAKES, "cudaMemPoolImportPointer", weight=4)
def share_block(world: World, pick: Pick) -> Iterator[None]:
    """A block of a shared pool can be exported, and imported by a process that has the pool."""
    pool = pick.thing(
        "pool", [pool for pool in world.all(Pool) if not pool.is_own and _is_on_offer(pool.pool)]
    )
    known = [view.memory for view in world.all(View, pool.process)]
    blocks = (buffer for buffer in own_buffers(world, Origin.POOL) if buffer.memory.pool is pool.pool)
    view = pick.thing("view", [view for view in blocks if view.memory not in known])
    yield
    world.settle(view.memory.uses)
    ticket = world.add(Ticket(view.gpu.hipMemPoolExportPointer(view.value), view.memory))
    pointer = pool.gpu.hipMemPoolImportPointer(pool.value, ticket.value)
    world.add(View(pool.process, pointer, view.memory, {}, through=pool))

"""Threads that work side by side, on memory of their own or on what their process has been given."""

from collections.abc import Callable, Iterator
from typing import Any

from hip_regress._calls.constants import HandleType
from hip_regress._calls.handles import NULL
from hip_regress._hunt.move import Pick, Purpose, move, only_if
from hip_regress._hunt.moves.ipc import buffers_on_offer, devices_to_open, note_opening
from hip_regress._hunt.moves.pools import default_pool
from hip_regress._hunt.moves.vmm import importable
from hip_regress._hunt.things import CELL, Descriptor, Handle, Memory, Process, Ticket
from hip_regress._hunt.world import World
from hip_regress._units import MiB

_SIZE = 2 * MiB
_ROUNDS = 25
_SHARING_ROUNDS = 8
_MOST_RACES = 2  # of each kind in a program

Body = Callable[[Any, Iterator[int]], None]


def _malloc(gpu: Any, byte: int) -> None:
    buffer = gpu.hipMalloc(_SIZE)
    gpu.write(buffer, CELL, byte)
    gpu.expect_bytes(buffer, CELL, byte)
    gpu.hipFree(buffer)


def _allocate_on(gpu: Any, byte: int, stream: Any) -> None:
    buffer = gpu.hipMallocAsync(_SIZE, stream)
    gpu.hipMemsetAsync(buffer, byte, CELL, stream)
    gpu.hipStreamSynchronize(stream)
    gpu.expect_bytes(buffer, CELL, byte)
    gpu.hipFreeAsync(buffer, stream)


def _null_stream(gpu: Any, byte: int) -> None:
    _allocate_on(gpu, byte, NULL)


def _own_stream(gpu: Any, byte: int) -> None:
    stream = gpu.hipStreamCreate()
    _allocate_on(gpu, byte, stream)
    gpu.hipStreamSynchronize(stream)
    gpu.hipStreamDestroy(stream)


def _map(gpu: Any, byte: int) -> None:
    handle = gpu.hipMemCreate(_SIZE)
    address = gpu.map_handle(handle, _SIZE)
    gpu.write(address, CELL, byte)
    gpu.expect_bytes(address, CELL, byte)
    gpu.hipMemUnmap(address, _SIZE)
    gpu.hipMemRelease(handle)
    gpu.hipMemAddressFree(address, _SIZE)


def _share(gpu: Any, byte: int) -> None:
    handle = gpu.hipMemCreate(_SIZE, handle_type=HandleType.hipMemHandleTypePosixFileDescriptor)
    descriptor = gpu.hipMemExportToShareableHandle(handle)
    handles = [handle, gpu.hipMemImportFromShareableHandle(descriptor)]
    gpu.close(descriptor)
    addresses = [gpu.map_handle(mapped, _SIZE) for mapped in handles]
    gpu.write(addresses[0], CELL, byte)
    gpu.expect_bytes(addresses[1], CELL, byte)
    for mapped, address in zip(handles, addresses, strict=True):
        gpu.hipMemUnmap(address, _SIZE)
        gpu.hipMemRelease(mapped)
        gpu.hipMemAddressFree(address, _SIZE)


def _pin(gpu: Any, byte: int) -> None:
    pinned, buffer = gpu.hipHostMalloc(CELL), gpu.hipMalloc(CELL)
    gpu.host_fill(pinned, CELL, byte)
    gpu.hipMemcpyAsync(buffer, pinned, CELL)
    gpu.expect_bytes(buffer, CELL, byte)
    gpu.hipFree(buffer)
    gpu.hipHostFree(pinned)


def _export(gpu: Any, byte: int) -> None:
    buffer = gpu.hipMalloc(_SIZE)
    gpu.hipIpcGetMemHandle(buffer)
    gpu.hipFree(buffer)


def _event(gpu: Any, byte: int) -> None:
    event = gpu.hipEventCreateWithFlags()
    gpu.hipEventRecord(event)
    gpu.hipEventSynchronize(event)
    gpu.hipEventDestroy(event)


def _trim(gpu: Any, byte: int) -> None:
    gpu.hipMemPoolTrimTo(gpu.hipDeviceGetDefaultMemPool(), 0)
    gpu.hipDeviceSynchronize()


_CYCLES = {
    race.__name__[1:]: race
    for race in (_malloc, _null_stream, _own_stream, _map, _share, _pin, _export, _event, _trim)
}


def _body(name: str, byte: int) -> Body:
    def body(gpu: Any, rounds: Iterator[int]) -> None:
        for _ in rounds:
            _CYCLES[name](gpu, byte)

    body.__name__ = f"use_{name}"
    return body


@move(Purpose.USES, "cudaSetDevice", weight=0.4)
def race(world: World, pick: Pick) -> Iterator[None]:
    """Any thread may call the runtime at any time, and starts on the first device."""
    only_if(world.spent["race"] < _MOST_RACES)
    plain = (
        process for process in world.living if ("current pool", process.devices[0]) not in process.at_hand
    )
    process = pick.way("process", plain)
    names = [pick.way("first", _CYCLES), pick.way("second", _CYCLES), pick.way("third", [None, *_CYCLES])]
    yield
    world.spent["race"] += 1
    if "map" in names or "share" in names:
        world.need_vmm(process)
    bodies = [_body(name, 1 + (world.byte + at) % 251) for at, name in enumerate(names) if name]
    process.gpu.race(*bodies, rounds=_ROUNDS)
    world.synchronize_device(process, process.devices[0])
    default_pool(process, process.devices[0]).pool.kept = 0


def _ways_in(world: World, process: Process) -> dict[Handle | Descriptor | Ticket, Memory]:
    """By which a process can come to see memory whose bytes are known."""
    ways: dict[Handle | Descriptor | Ticket, Memory] = {}
    ways |= {handle: handle.memory for handle in world.all(Handle, process)}
    ways |= {way: memory for way, memory in importable(world).items() if way.process is process}
    ways |= {
        way: memory for way, memory in buffers_on_offer(world).items() if process.can_open_from(memory.owner)
    }
    return {way: memory for way, memory in ways.items() if memory.bytes}


def _visitor(world: World, process: Process, way: Handle | Descriptor | Ticket, memory: Memory) -> Body:
    device = devices_to_open(process, memory)[0] if isinstance(way, Ticket) else memory.device
    if isinstance(way, Ticket):
        note_opening(process, memory, device)
    size, cell = world.size(memory), min(memory.bytes)

    def read(gpu: Any, start: Any) -> None:
        gpu.expect_bytes(world.cell_at(start, memory, cell), CELL, memory.bytes[cell])

    def open_and_close(gpu: Any) -> None:
        pointer = gpu.hipIpcOpenMemHandle(way.value)
        read(gpu, pointer)
        gpu.hipIpcCloseMemHandle(pointer)

    def map_and_unmap(gpu: Any) -> None:
        handle = way.value if isinstance(way, Handle) else gpu.hipMemImportFromShareableHandle(way.value)
        address = gpu.hipMemAddressReserve(size)
        gpu.hipMemMap(address, size, handle)
        gpu.hipMemSetAccess(address, size, **process.naming(device))
        read(gpu, address)
        gpu.hipMemUnmap(address, size)
        gpu.hipMemAddressFree(address, size)
        if isinstance(way, Descriptor):
            gpu.hipMemRelease(handle)

    def visit(gpu: Any, rounds: Iterator[int]) -> None:
        if number := process.number(device):
            gpu.hipSetDevice(number)
        for _ in rounds:
            open_and_close(gpu) if isinstance(way, Ticket) else map_and_unmap(gpu)

    return visit


@move(Purpose.USES, "cuMemImportFromShareableHandle", weight=0.6)
def race_to_share(world: World, pick: Pick) -> Iterator[None]:
    """Threads can open, import and map memory side by side, even the same memory, and each sees its bytes."""
    only_if(world.spent["race to share"] < _MOST_RACES)
    process = pick.way("process", world.living)
    ways = _ways_in(world, process)
    chosen = [pick.thing("first", ways), pick.thing("second", ways)]
    both_open = all(isinstance(way, Ticket) for way in chosen)
    only_if(world.limits.is_rocm or not both_open)
    yield
    if both_open:
        world.unlike_cuda = "CUDA refuses an open while another thread closes the same memory"
    world.spent["race to share"] += 1
    for way in chosen:
        world.settle(ways[way].uses)
    process.gpu.race(*(_visitor(world, process, way, ways[way]) for way in chosen), rounds=_SHARING_ROUNDS)

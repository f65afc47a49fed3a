"""Pinned and registered host memory, which the CPU, copies and kernels all reach."""

from collections.abc import Iterator
from typing import Any

from hip_regress._calls.checks import expect, fails_with, require
from hip_regress._calls.constants import (
    Code,
    HostMallocFlag,
    HostRegisterFlag,
    LocationType,
    MemoryType,
    PointerAttribute,
)
from hip_regress._hunt.move import Pick, Purpose, move, only_if
from hip_regress._hunt.moves.buffers import PLAIN_UNITS, pick_place
from hip_regress._hunt.moves.contents import launch_stamp, load_kernel
from hip_regress._hunt.things import CELL, HostBuffer, Memory, Origin, Unit, View
from hip_regress._hunt.world import World

_FIRST_WITH_HOST_LOCATION = 70200000
_MARGIN = Unit.PAGE.value  # round a registered range, so that nothing else lies in its pages
# Both functions give these flags the same values.
_PORTABLE, _MAPPED = HostMallocFlag.hipHostMallocPortable, HostMallocFlag.hipHostMallocMapped
_PINNINGS = (0, _MAPPED, _MAPPED, _PORTABLE, _MAPPED | _PORTABLE, HostMallocFlag.hipHostMallocWriteCombined)
_REGISTRATIONS = (
    0,
    HostRegisterFlag.hipHostRegisterMapped,
    HostRegisterFlag.hipHostRegisterPortable,
    HostRegisterFlag.hipHostRegisterMapped | HostRegisterFlag.hipHostRegisterPortable,
)


def _registered(world: World) -> list[HostBuffer]:
    return [buffer for buffer in world.all(HostBuffer) if buffer.memory.origin is Origin.REGISTERED]


def _pick_memory(world: World, pick: Pick, origin: Origin) -> Memory:
    return Memory(
        origin, *pick_place(world, pick), pick.way("unit", PLAIN_UNITS), pick.way("count", [1, 1, 2])
    )


def _add(world: World, memory: Memory, address: Any, flags: int, block: Any = None) -> None:
    devices = memory.owner.devices if flags & _PORTABLE else [memory.device]
    world.add(HostBuffer(memory.owner, address, memory, flags, devices, bool(flags & _MAPPED), block))


def _expect_bytes(world: World, buffer: HostBuffer) -> None:
    for cell, byte in buffer.memory.bytes.items():
        buffer.gpu.host_expect(world.address(buffer, cell), CELL, byte)


@move(Purpose.MAKES, "cudaHostAlloc")
def pin(world: World, pick: Pick) -> Iterator[None]:
    """hipHostMalloc gives memory that the current device can use, or every device if it is portable."""
    memory, flags = _pick_memory(world, pick, Origin.PINNED), pick.way("flags", _PINNINGS)
    yield
    world.switch(memory.owner, memory.device)
    _add(world, memory, memory.owner.gpu.hipHostMalloc(world.size(memory), *[flags] if flags else []), flags)


@move(Purpose.MAKES, "cudaHostRegister")
def register(world: World, pick: Pick) -> Iterator[None]:
    """Pageable memory that is registered keeps its bytes, and can then be used as pinned memory can."""
    memory, flags = _pick_memory(world, pick, Origin.REGISTERED), pick.way("flags", _REGISTRATIONS)
    yield
    gpu, size = memory.owner.gpu, world.size(memory)
    world.switch(memory.owner, memory.device)
    block = gpu.host_buffer(size + 2 * _MARGIN, world.byte)
    gpu.hipHostRegister(block + _MARGIN, size, *[flags] if flags else [])
    memory.bytes = dict.fromkeys(memory.cells, world.byte)
    _add(world, memory, block + _MARGIN, flags, block)


@move(Purpose.USES, "cudaHostUnregister", weight=0.4)
def register_again(world: World, pick: Pick) -> Iterator[None]:
    """Memory that was unregistered can be registered again."""
    buffer = pick.thing("buffer", _registered(world))
    yield
    world.settle(buffer.memory.uses)
    world.switch(buffer.process, buffer.memory.device)
    buffer.gpu.hipHostUnregister(buffer.value)
    buffer.gpu.hipHostRegister(
        buffer.value, world.size(buffer.memory), *[buffer.flags] if buffer.flags else []
    )


@move(Purpose.ERRS, "cudaHostRegister", weight=0.4)
def register_twice(world: World, pick: Pick) -> Iterator[None]:
    """Memory that is registered cannot be registered again."""
    buffer = pick.thing("buffer", _registered(world))
    yield
    world.switch(buffer.process, buffer.memory.device)
    with fails_with(Code.hipErrorHostMemoryAlreadyRegistered):
        buffer.gpu.hipHostRegister(buffer.value, world.size(buffer.memory))


@move(Purpose.ENDS, "cudaHostUnregister")
def unpin(world: World, pick: Pick) -> Iterator[None]:
    """Pinned memory can be freed, and registered memory is pageable again, with its bytes."""
    buffer = pick.thing("buffer", world.all(HostBuffer))
    yield
    world.settle(buffer.memory.uses)
    world.drop(buffer)
    if buffer.memory.origin is Origin.PINNED:
        buffer.gpu.hipHostFree(buffer.value)
    else:
        world.switch(buffer.process, buffer.memory.device)
        buffer.gpu.hipHostUnregister(buffer.value)
        _expect_bytes(world, buffer)
        buffer.gpu.host_free(buffer.block)


@move(Purpose.USES, "cudaHostAlloc", weight=2)
def write_on_host(world: World, pick: Pick) -> Iterator[None]:
    """What the CPU writes to pinned memory is what the GPU's later work reads."""
    buffer = pick.thing("buffer", world.all(HostBuffer))
    cell = pick.way("cell", buffer.memory.cells)
    yield
    world.settle(buffer.memory.uses)
    buffer.gpu.host_fill(world.address(buffer, cell), CELL, world.byte)
    buffer.memory.bytes[cell] = world.byte


@move(Purpose.REVEALS, "cudaHostAlloc", weight=2)
def read_on_host(world: World, pick: Pick) -> Iterator[None]:
    """The CPU reads in pinned memory what the GPU's finished work has written."""
    buffer = pick.thing("buffer", [buffer for buffer in world.all(HostBuffer) if buffer.memory.bytes])
    yield
    world.settle(buffer.memory.uses)
    _expect_bytes(world, buffer)


@move(Purpose.USES, "cudaMemcpyAsync", weight=4, is_prompt=True)
def transfer(world: World, pick: Pick) -> Iterator[None]:
    """hipMemcpyAsync between pinned memory and a device copies in its stream's order, and does not wait."""
    buffer, is_upload = pick.thing("buffer", world.all(HostBuffer)), not pick.flag("to the host")
    view = pick.thing("view", world.all(View, buffer.process))
    devices = [device for device in view.devices(to_write=is_upload) if device in buffer.devices]
    stream = pick.way("stream", world.streams(buffer.process, devices))
    ends: list[View | HostBuffer] = [buffer, view]
    source, target = ends if is_upload else reversed(ends)
    origin, cell = pick.way("from", source.memory.bytes), pick.way("cell", target.memory.cells)
    yield
    with world.queueing(stream, source.memory.uses, target.memory.uses):
        buffer.gpu.hipMemcpyAsync(
            world.address(target, cell), world.address(source, origin), CELL, stream=stream.value
        )
    target.memory.bytes[cell] = source.memory.bytes[origin]


@move(Purpose.USES, "cudaHostGetDevicePointer", weight=2, is_prompt=True)
def write_from_device(world: World, pick: Pick) -> Iterator[None]:
    """A kernel or a memset writes mapped host memory through its device pointer, in its stream's order."""
    buffer = pick.thing("buffer", [buffer for buffer in world.all(HostBuffer) if buffer.is_mapped])
    stream = pick.way("stream", world.streams(buffer.process, buffer.devices))
    cell, by_fill = pick.way("cell", buffer.memory.cells), pick.flag("memset")
    yield
    if not by_fill:
        load_kernel(world, stream)
    with world.queueing(stream, buffer.memory.uses):
        address = world.cell_at(buffer.gpu.hipHostGetDevicePointer(buffer.value), buffer.memory, cell)
        if by_fill:
            buffer.gpu.hipMemsetAsync(address, world.byte, CELL, stream.value)
        else:
            launch_stamp(stream, address, world.byte)
    buffer.memory.bytes[cell] = world.byte


@move(Purpose.LOOKS, "cuPointerGetAttribute")
def ask_of_host_memory(world: World, pick: Pick) -> Iterator[None]:
    """Any address in pinned memory is known as the host's, and leads to its host and device pointers."""
    buffer = pick.thing("buffer", world.all(HostBuffer))
    cell, device = pick.way("cell", buffer.memory.cells), pick.way("device", buffer.devices)
    address = world.address(buffer, cell)
    answers = {"MEMORY_TYPE": MemoryType.hipMemoryTypeHost, "HOST_POINTER": address, "IS_MANAGED": 0}
    asked = pick.way("attribute", [*answers, "DEVICE_POINTER"] if buffer.is_mapped else answers)
    yield
    world.switch(buffer.process, device)
    if asked not in answers:
        answers[asked] = world.cell_at(buffer.gpu.hipHostGetDevicePointer(buffer.value), buffer.memory, cell)
    got = buffer.gpu.hipPointerGetAttribute(PointerAttribute[f"HIP_POINTER_ATTRIBUTE_{asked}"], address)
    expect(asked, got, equals=answers[asked])


@move(Purpose.LOOKS, "cudaHostGetFlags", weight=0.4)
def ask_flags(world: World, pick: Pick) -> Iterator[None]:
    """hipHostGetFlags gives the flags with which the memory was allocated."""
    only_if(world.limits.is_rocm)
    pinned = (buffer for buffer in world.all(HostBuffer) if buffer.memory.origin is Origin.PINNED)
    buffer = pick.thing("buffer", [buffer for buffer in pinned if buffer.flags])
    yield
    world.unlike_cuda = "CUDA may leave out that the memory is portable"
    world.switch(buffer.process, buffer.memory.device)
    expect("the flags", buffer.gpu.hipHostGetFlags(buffer.value) & int(buffer.flags), equals=buffer.flags)


@move(Purpose.USES, "hipMemCreate", weight=0.4)
def map_host_allocation(world: World, pick: Pick) -> Iterator[None]:
    """An allocation whose location is the host can be mapped, for both the CPU and a GPU to use."""
    process, device = pick_place(world, pick)
    yield
    gpu, size, on_host = process.gpu, Unit.HUGE_PAGE.value, LocationType.hipMemLocationTypeHost
    world.need_vmm(process)
    if world.limits.is_rocm:
        require(
            gpu.hipRuntimeGetVersion() >= _FIRST_WITH_HOST_LOCATION, "a location on the host needs HIP 7.2"
        )
    world.switch(process, device)
    handle, address = gpu.hipMemCreate(size, location=on_host), gpu.hipMemAddressReserve(size)
    gpu.hipMemMap(address, size, handle)
    gpu.hipMemSetAccess(address, size, **process.naming(device))
    gpu.hipMemSetAccess(address, size, location=on_host)
    gpu.hipMemsetAsync(address, world.byte, CELL)
    world.synchronize(world.null_stream(process, device))
    gpu.host_expect(address, CELL, world.byte)
    gpu.hipMemUnmap(address, size)
    gpu.hipMemRelease(handle)
    gpu.hipMemAddressFree(address, size)

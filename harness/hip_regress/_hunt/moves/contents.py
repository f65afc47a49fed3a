"""Copies and kernels: what is written through one view must be read through every other."""

from collections.abc import Iterator
from typing import Any

from hip_regress._hunt.move import Pick, Purpose, move
from hip_regress._hunt.things import CELL, Stream, Unit, View
from hip_regress._hunt.world import World, finish

_WORDS = CELL // 4


def writable(world: World) -> list[View]:
    return [view for view in world.all(View) if view.devices(to_write=True)]


def load_kernel(world: World, stream: Stream, name: str = "stamp") -> None:
    """Once for each process and device, since it is slow."""
    process = stream.process
    if (name, stream.device) not in process.at_hand:
        world.open_gate()
        world.switch(process, stream.device)
        process.at_hand[name, stream.device] = process.gpu.load_kernel(name)


def launch_stamp(stream: Stream, address: Any, byte: int) -> None:
    kernel = stream.process.at_hand["stamp", stream.device]
    stream.gpu.launch(kernel, 1, _WORDS, address, 1, byte * 0x01010101, stream=stream.value)


def _read_by_kernel(world: World, stream: Stream, address: Any, byte: int) -> None:
    load_kernel(world, stream, "gather_stamps")
    gpu, kernel = stream.gpu, stream.process.at_hand["gather_stamps", stream.device]
    copied = gpu.hipMalloc(CELL)
    gpu.write(copied, CELL, byte + 1)  # A kernel that does nothing must not pass.
    gpu.launch(kernel, 1, _WORDS, address, 1, copied)
    gpu.expect_bytes(copied, CELL, byte)
    gpu.hipFree(copied)


def _ready_for_null(world: World, view: View, device: int) -> Stream:
    stream = world.null_stream(view.process, device)
    world.prepare(stream, view.memory.uses)
    return stream


def _seen_by_host(view: View, stream: Stream) -> None:
    finish(stream.after)
    finish(view.memory.uses)


@move(Purpose.USES, "cudaMemcpy", weight=4)
def upload(world: World, pick: Pick) -> Iterator[None]:
    """A copy from the host writes device memory."""
    view = pick.thing("view", writable(world))
    cell, device = pick.way("cell", view.memory.cells), pick.way("device", view.devices(to_write=True))
    yield
    stream = _ready_for_null(world, view, device)
    view.gpu.write(world.address(view, cell), CELL, world.byte)
    _seen_by_host(view, stream)
    view.memory.bytes[cell] = world.byte


@move(Purpose.USES, "cudaMemsetAsync", weight=3, is_prompt=True)
def fill(world: World, pick: Pick) -> Iterator[None]:
    """hipMemsetAsync writes in its stream's order, and does not wait."""
    view = pick.thing("view", writable(world))
    memory, stream = view.memory, pick.way("stream", world.streams(view.process, view.devices(to_write=True)))
    cell = pick.way("cell", memory.cells)
    is_whole = memory.unit in (Unit.PAGE, Unit.ODD, Unit.GRANULE) and pick.flag("whole")
    yield
    with world.queueing(stream, memory.uses):
        start, size = (view.value, world.size(memory)) if is_whole else (world.address(view, cell), CELL)
        view.gpu.hipMemsetAsync(start, world.byte, size, stream.value)
    memory.bytes |= dict.fromkeys(memory.cells if is_whole else [cell], world.byte)


@move(Purpose.USES, "cudaMemset2DAsync", weight=0.7, is_prompt=True)
def fill_rows(world: World, pick: Pick) -> Iterator[None]:
    """hipMemset2DAsync writes each of its rows, in its stream's order, and does not wait."""
    view = pick.thing("view", writable(world))
    memory, stream = view.memory, pick.way("stream", world.streams(view.process, view.devices(to_write=True)))
    first = pick.way("cell", memory.cells[::2])
    yield
    with world.queueing(stream, memory.uses):
        pitch = world.span(memory.unit, 1) - CELL
        view.gpu.hipMemset2DAsync(world.address(view, first), pitch, world.byte, CELL, 2, stream.value)
    memory.bytes |= dict.fromkeys([first, first + 1], world.byte)


@move(Purpose.USES, "cuLaunchKernel", weight=2, is_prompt=True)
def stamp(world: World, pick: Pick) -> Iterator[None]:
    """A kernel writes in its stream's order, and its launch does not wait."""
    view = pick.thing("view", writable(world))
    stream = pick.way("stream", world.streams(view.process, view.devices(to_write=True)))
    cell = pick.way("cell", view.memory.cells)
    yield
    load_kernel(world, stream)
    with world.queueing(stream, view.memory.uses):
        launch_stamp(stream, world.address(view, cell), world.byte)
    view.memory.bytes[cell] = world.byte


@move(Purpose.USES, "cudaMemcpyAsync", weight=3, is_prompt=True)
def copy(world: World, pick: Pick) -> Iterator[None]:
    """hipMemcpyAsync between device buffers copies in its stream's order, and does not wait."""
    source = pick.thing("source", [view for view in world.all(View) if view.memory.bytes and view.devices()])
    near = (view for view in world.all(View, source.process) if view.memory is not source.memory)
    target = pick.thing("target", [view for view in near if {*view.devices(True)} & {*source.devices()}])
    devices = [device for device in target.devices(to_write=True) if device in source.devices()]
    stream = pick.way("stream", world.streams(source.process, devices))
    origin, cell = pick.way("from", source.memory.bytes), pick.way("cell", target.memory.cells)
    yield
    with world.queueing(stream, source.memory.uses, target.memory.uses):
        source.gpu.hipMemcpyAsync(
            world.address(target, cell), world.address(source, origin), CELL, stream=stream.value
        )
    target.memory.bytes[cell] = source.memory.bytes[origin]


@move(Purpose.REVEALS, "cudaMemcpy", weight=7)
def read(world: World, pick: Pick) -> Iterator[None]:
    """Every view of some memory, in every process, holds what was last written through any of them."""
    view = pick.thing("view", [view for view in world.all(View) if view.memory.bytes and view.devices()])
    known, device = view.memory.bytes, pick.way("device", view.devices())
    cell, is_all = pick.way("cell", known), pick.flag("all")
    by_kernel = pick.way("by", ["copy"] * 5 + ["kernel"]) == "kernel"
    yield
    others = [other for other in world.views(view.memory) if is_all and other is not view and other.devices()]
    for reader, where in [(view, device), *((source, source.devices()[0]) for source in others)]:
        stream = _ready_for_null(world, reader, where)
        for at in known if is_all else [cell]:
            if by_kernel and at == cell:
                _read_by_kernel(world, stream, world.address(reader, at), known[at])
            else:
                reader.gpu.expect_bytes(world.address(reader, at), CELL, known[at])
        _seen_by_host(reader, stream)

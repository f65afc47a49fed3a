"""Copies and kernels: what is written through one view must be read through every other."""

from collections.abc import Iterator

from hip_regress._hunt.move import Pick, Role, move
from hip_regress._hunt.things import CELL, Stream, Unit, View
from hip_regress._hunt.world import World, finish

_WORDS = CELL // 4


def writable(world: World) -> list[View]:
    return [each for each in world.all(View) if each.devices(to_write=True)]


def _ready_for_null(world: World, view: View, device: int) -> Stream:
    stream = world.null_stream(view.process, device)
    world.prepare(stream, view.memory.uses)
    return stream


def _seen_by_host(view: View, stream: Stream) -> None:
    finish(stream.after)
    finish(view.memory.uses)


@move(Role.USES, "cudaMemcpy", weight=4)
def upload(world: World, pick: Pick) -> Iterator[None]:
    """A copy from the host writes device memory."""
    view = pick.thing("view", writable(world))
    cell, device = pick.way("cell", view.memory.cells), pick.way("device", view.devices(to_write=True))
    yield
    stream = _ready_for_null(world, view, device)
    view.gpu.write(world.address(view, cell), CELL, world.byte)
    _seen_by_host(view, stream)
    view.memory.bytes[cell] = world.byte


@move(Role.USES, "cudaMemsetAsync", weight=3, is_prompt=True)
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


@move(Role.USES, "cuLaunchKernel", weight=2, is_prompt=True)
def stamp(world: World, pick: Pick) -> Iterator[None]:
    """A kernel writes in its stream's order, and its launch does not wait."""
    view = pick.thing("view", writable(world))
    stream = pick.way("stream", world.streams(view.process, view.devices(to_write=True)))
    cell, process = pick.way("cell", view.memory.cells), view.process
    yield
    if ("kernel", stream.device) not in process.at_hand:
        world.open_gate()
        world.switch(process, stream.device)
        process.at_hand["kernel", stream.device] = view.gpu.load_kernel("stamp")
    kernel, word = process.at_hand["kernel", stream.device], world.byte * 0x01010101
    with world.queueing(stream, view.memory.uses):
        view.gpu.launch(kernel, 1, _WORDS, world.address(view, cell), 1, word, stream=stream.value)
    view.memory.bytes[cell] = world.byte


@move(Role.USES, "cudaMemcpyAsync", weight=3, is_prompt=True)
def copy(world: World, pick: Pick) -> Iterator[None]:
    """hipMemcpyAsync between device buffers copies in its stream's order, and does not wait."""
    source = pick.thing("source", [each for each in world.all(View) if each.memory.bytes and each.devices()])
    near = (each for each in world.all(View, source.process) if each.memory is not source.memory)
    target = pick.thing("target", [each for each in near if {*each.devices(True)} & {*source.devices()}])
    devices = [each for each in target.devices(to_write=True) if each in source.devices()]
    stream = pick.way("stream", world.streams(source.process, devices))
    origin, cell = pick.way("from", source.memory.bytes), pick.way("cell", target.memory.cells)
    yield
    with world.queueing(stream, source.memory.uses, target.memory.uses):
        source.gpu.hipMemcpyAsync(
            world.address(target, cell), world.address(source, origin), CELL, stream=stream.value
        )
    target.memory.bytes[cell] = source.memory.bytes[origin]


@move(Role.REVEALS, "cudaMemcpy", weight=7)
def read(world: World, pick: Pick) -> Iterator[None]:
    """Every view of some memory, in every process, holds what was last written through any of them."""
    view = pick.thing("view", [each for each in world.all(View) if each.memory.bytes and each.devices()])
    known, device = view.memory.bytes, pick.way("device", view.devices())
    cell, is_all = pick.way("cell", known), pick.flag("all")
    by_kernel = pick.way("by", ["copy"] * 5 + ["kernel"]) == "kernel"
    yield
    others = [each for each in world.views(view.memory) if is_all and each is not view and each.devices()]
    for each, where in [(view, device), *((each, each.devices()[0]) for each in others)]:
        stream = _ready_for_null(world, each, where)
        for at in known if is_all else [cell]:
            check = each.gpu.expect_stamps if by_kernel and at == cell else each.gpu.expect_bytes
            check(world.address(each, at), CELL, known[at])
        _seen_by_host(each, stream)

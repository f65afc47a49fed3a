"""Graphs of memsets, kernels and copies, which are launched again and again, and updated."""

from collections.abc import Iterator
from typing import Any

from hip_regress._hunt.move import Pick, Purpose, move, only_if
from hip_regress._hunt.moves.contents import launch_stamp, load_kernel
from hip_regress._hunt.things import CELL, External, Origin, Replay, Stream, View, Work
from hip_regress._hunt.world import World

_ROW = 256  # in bytes, of a memset that has two dimensions
_CHAINS = ("memset", "kernel", "copy", "rows", "kernel, kernel", "memset, copy, kernel")


def _operands(world: World, stream: Stream) -> list[View]:
    return [
        view
        for view in world.all(View, stream.process)
        if view.memory.device == stream.device and stream.device in view.devices(to_write=True)
        if view.memory.origin is not Origin.GRAPH and not isinstance(view.handle, External)
    ]


def _alike(views: list[View], earlier: View | None) -> list[View]:
    """An update may give a node only memory of the same sort, from the same context."""
    if earlier is None:
        return views
    sort = earlier.memory.origin, earlier.memory.owner
    return [view for view in views if (view.memory.origin, view.memory.owner) == sort]


def _pick_operands(
    world: World, pick: Pick, stream: Stream, nodes: tuple[str, ...], earlier: Work | None = None
) -> tuple[View, int, View | None]:
    views = _operands(world, stream)
    target = pick.thing("target", _alike(views, earlier.target if earlier else None))
    cell, others = (
        pick.way("cell", target.memory.cells),
        [view for view in views if view.memory is not target.memory],
    )
    if "copy" not in nodes:
        return target, cell, None
    return target, cell, pick.thing("source", _alike(others, earlier.source if earlier else None))


def _writes(work: Work) -> Iterator[tuple[str, int]]:
    """Each node, with its cell."""
    return ((node, (work.cell + at) % len(work.target.memory.cells)) for at, node in enumerate(work.nodes))


def _capture(world: World, stream: Stream, work: Work) -> Any:
    if "kernel" in work.nodes:
        load_kernel(world, stream)
    world.switch(stream.process, stream.device)
    gpu = stream.gpu
    with world.promptly(stream.process):
        gpu.hipStreamBeginCapture(stream.value)
        for node, cell in _writes(work):
            address = world.address(work.target, cell)
            if node == "kernel":
                launch_stamp(stream, address, work.byte)
            elif node == "rows":
                gpu.hipMemset2DAsync(address, _ROW, work.byte, _ROW, CELL // _ROW, stream.value)
            elif node == "copy" and work.source:
                gpu.hipMemcpyAsync(address, work.source.value, CELL, stream=stream.value)
            else:
                gpu.hipMemsetAsync(address, work.byte, CELL, stream.value)
        return gpu.hipStreamEndCapture(stream.value)


@move(Purpose.MAKES, "cudaStreamBeginCapture", weight=2)
def capture_work(world: World, pick: Pick) -> Iterator[None]:
    """Work that is captured is not run, and its executable needs neither the graph nor the stream."""
    stream, nodes = pick.thing("stream", world.all(Stream)), tuple(pick.way("nodes", _CHAINS).split(", "))
    target, cell, source = _pick_operands(world, pick, stream, nodes)
    yield
    work = Work(nodes, target, cell, world.byte, source)
    graph = _capture(world, stream, work)
    world.add(Replay(stream.process, stream.gpu.hipGraphInstantiateWithFlags(graph), stream.device, work))
    stream.gpu.hipGraphDestroy(graph)


@move(Purpose.USES, "cudaGraphLaunch", weight=4, is_prompt=True)
def replay(world: World, pick: Pick) -> Iterator[None]:
    """An executable can be launched at any time, on any stream of its device. A launch does not wait."""
    executable = pick.thing("executable", world.all(Replay))
    work, stream = executable.work, pick.way("stream", world.streams(executable.process, [executable.device]))
    only_if({*work.views} <= {*_operands(world, stream)})
    times = pick.way("times", [1, 1, 2])
    pick.things += work.views
    yield
    for _ in range(times):
        with world.queueing(stream, *(view.memory.uses for view in work.views)):
            stream.gpu.hipGraphLaunch(executable.value, stream.value)
    known = work.target.memory.bytes
    for node, cell in _writes(work):
        byte = work.source.memory.bytes.get(0) if node == "copy" and work.source else work.byte
        if byte is None:
            known.pop(cell, None)
        else:
            known[cell] = byte


@move(Purpose.USES, "cudaGraphExecUpdate", weight=2, is_prompt=True)
def update(world: World, pick: Pick) -> Iterator[None]:
    """An update from a graph of the same shape changes later launches, and none that is already queued."""
    executable = pick.thing("executable", world.all(Replay))
    near = (stream for stream in world.all(Stream, executable.process) if stream.device == executable.device)
    stream, earlier = pick.thing("stream", near), executable.work
    target, cell, source = _pick_operands(world, pick, stream, earlier.nodes, earlier)
    yield
    executable.work = Work(earlier.nodes, target, cell, world.byte, source)
    graph = _capture(world, stream, executable.work)
    with world.promptly(stream.process):
        stream.gpu.hipGraphExecUpdate(executable.value, graph)
        stream.gpu.hipGraphDestroy(graph)


@move(Purpose.ENDS, "cudaGraphExecDestroy", weight=0.5)
def destroy_replay(world: World, pick: Pick) -> Iterator[None]:
    """An executable may be destroyed while it runs, and its launches are then still finished."""
    executable = pick.thing("executable", world.all(Replay))
    yield
    executable.gpu.hipGraphExecDestroy(executable.value)
    world.drop(executable)

"""Graphs that allocate memory."""

from collections.abc import Iterator

from hip_regress._calls.checks import expect
from hip_regress._calls.constants import GraphMemoryAttribute, InstantiateFlag
from hip_regress._hunt.move import Pick, Purpose, move, only_if
from hip_regress._hunt.moves.buffers import PLAIN_UNITS, own_buffers, pick_place, pick_size
from hip_regress._hunt.moves.pools import current_pool
from hip_regress._hunt.things import CELL, Executable, Graph, Origin, Stream, View
from hip_regress._hunt.world import World


@move(Purpose.MAKES, "cudaGraphAddMemAllocNode")
def build_graph(world: World, pick: Pick) -> Iterator[None]:
    """An allocation node's address is fixed when the node is made."""
    process, frees = pick.way("process", world.living), pick.flag("frees")
    unit, count = pick_size(world, pick, *PLAIN_UNITS)
    yield
    device = process.devices[0]
    world.switch(process, device)
    gpu, memory = process.gpu, world.new_memory(Origin.GRAPH, process, device, unit, count)
    graph = gpu.hipGraphCreate()
    node, pointer = gpu.hipGraphAddMemAllocNode(graph, [], size=world.size(memory))
    if frees:
        gpu.hipGraphAddMemFreeNode(graph, [node], pointer)
    world.add(Graph(process, graph, device, memory, pointer, frees))


@move(Purpose.MAKES, "cudaMallocAsync", weight=1.5)
def capture_graph(world: World, pick: Pick) -> Iterator[None]:
    """While a stream is captured, hipMallocAsync and hipFreeAsync make nodes, and nothing is run."""
    stream = pick.thing("stream", world.all(Stream))
    only_if(not current_pool(stream.process, stream.device).pool.is_shareable)  # a graph's memory is private
    unit, count = pick_size(world, pick, *PLAIN_UNITS)
    near = (buffer for buffer in own_buffers(world, Origin.MALLOC) if buffer.process is stream.process)
    target = pick.way("target", [None, *(view for view in near if view.memory.device == stream.device)])
    frees = pick.flag("frees")
    yield
    world.switch(stream.process, stream.device)
    gpu, memory = stream.gpu, world.new_memory(Origin.GRAPH, stream.process, stream.device, unit, count)
    gpu.hipStreamBeginCapture(stream.value)
    pointer = gpu.hipMallocAsync(world.size(memory), stream.value)
    gpu.hipMemsetAsync(pointer, world.byte, CELL, stream.value)
    if target:
        gpu.hipMemcpyAsync(target.value, pointer, CELL, stream=stream.value)
    if frees:
        gpu.hipFreeAsync(pointer, stream.value)
    graph = gpu.hipStreamEndCapture(stream.value)
    world.add(Graph(stream.process, graph, stream.device, memory, pointer, frees, world.byte, target))


@move(Purpose.MAKES, "cudaGraphInstantiateWithFlags", weight=3)
def instantiate(world: World, pick: Pick) -> Iterator[None]:
    """A graph that allocates can have one executable."""
    graph = pick.thing("graph", [graph for graph in world.all(Graph) if not graph.is_instantiated])
    only_if(graph.target is None or graph.target in world.things)
    frees = not graph.frees and pick.flag("free on launch")
    yield
    world.switch(graph.process, graph.device)
    flags = [InstantiateFlag.hipGraphInstantiateFlagAutoFreeOnLaunch] if frees else []
    world.add(
        Executable(graph.process, graph.gpu.hipGraphInstantiateWithFlags(graph.value, *flags), graph, frees)
    )
    graph.is_instantiated = True


@move(Purpose.USES, "cudaGraphAddMemAllocNode", weight=4)
def launch_graph(world: World, pick: Pick) -> Iterator[None]:
    """Each launch allocates at the node's address. What the graph does not free stays until it is freed."""
    executable = pick.thing("executable", world.all(Executable))
    graph = executable.content
    memory, target, left = graph.memory, graph.target, world.views(graph.memory)
    only_if((not left or executable.frees_on_launch) and (target is None or target in world.things))
    stream = pick.way("stream", world.streams(graph.process, [graph.device]))
    yield
    with world.queueing(stream, memory.uses, *([target.memory.uses] if target else [])):
        graph.gpu.hipGraphLaunch(executable.value, stream.value)
    memory.bytes = {} if graph.byte is None else {0: graph.byte}
    if target:
        target.memory.bytes |= memory.bytes
    if not (graph.frees or left):
        world.add(View(graph.process, graph.pointer, memory, {graph.device: True}))


@move(Purpose.ENDS, "cudaGraphDestroy", weight=0.7)
def destroy_graph(world: World, pick: Pick) -> Iterator[None]:
    """Destroying a graph harms neither its executable nor the memory that it has allocated."""
    graph = pick.thing("graph", world.all(Graph))
    yield
    graph.gpu.hipGraphDestroy(graph.value)
    world.drop(graph)


@move(Purpose.ENDS, "cudaGraphExecDestroy", weight=0.7)
def destroy_executable(world: World, pick: Pick) -> Iterator[None]:
    """Destroying an executable does not free the memory that it has allocated."""
    executable = pick.thing("executable", world.all(Executable))
    yield
    world.settle(executable.content.memory.uses)
    executable.gpu.hipGraphExecDestroy(executable.value)
    world.drop(executable)


@move(Purpose.USES, "cudaDeviceGraphMemTrim", weight=0.7)
def trim_graph_memory(world: World, pick: Pick) -> Iterator[None]:
    """A trim frees the memory of graphs that is not in use, and only that."""
    process, device = pick_place(world, pick)
    yield
    world.synchronize_device(process, device)
    process.gpu.hipDeviceGraphMemTrim(process.number(device))
    near = (buffer for buffer in own_buffers(world, Origin.GRAPH) if buffer.process is process)
    total = sum(world.size(view.memory) for view in near if view.memory.device == device)
    got = process.gpu.hipDeviceGetGraphMemAttribute(
        GraphMemoryAttribute.hipGraphMemAttrReservedMemCurrent, process.number(device)
    )
    expect(
        "graphs' reserved memory",
        got,
        **{"equals" if isinstance(total, int) and not total else "at_least": total},
    )

"""Dma-bufs of address ranges, and their import as external memory."""

from collections.abc import Iterator

from hip_regress._calls.checks import expect
from hip_regress._hunt.move import Pick, Purpose, move, only_if
from hip_regress._hunt.moves.buffers import own_buffers
from hip_regress._hunt.moves.vmm import importable, mappings
from hip_regress._hunt.things import CELL, Descriptor, External, Origin, Unit, View
from hip_regress._hunt.world import World, finish


def _unmapped(world: World) -> list[External]:
    """Two buffers of one import may have the same address, so each has one at a time."""
    mapped = [view.handle for view in world.all(View)]
    return [external for external in world.all(External) if external not in mapped]


@move(Purpose.MAKES, "hipMemGetHandleForAddressRange", weight=2)
def export_range(world: World, pick: Pick) -> Iterator[None]:
    """Whole pages from hipMalloc, or a mapping, give a dma-buf, which holds the memory until it is closed."""
    only_if(world.limits.is_rocm)
    buffers = own_buffers(world, Origin.MALLOC)
    sorts = {
        "large buffer": [view for view in buffers if view.memory.unit in (Unit.HUGE_PAGE, Unit.LARGE)],
        "small buffer": [view for view in buffers if view.memory.unit in (Unit.PAGE, Unit.MEBIBYTE)],
        "mapping": [view for view in mappings(world) if view.is_own and view.devices()],
    }
    view = pick.thing("view", sorts[pick.way("of", sorts)])
    yield
    world.unlike_cuda = "CUDA cannot import a dma-buf on a discrete GPU"
    value = view.gpu.hipMemGetHandleForAddressRange(view.value, world.size(view.memory))
    # If two were one, a close would later make the other stand for whatever took its number.
    for other in world.all(Descriptor, view.process):
        if other.content is view.memory:
            expect("the new descriptor", value, differs_from=other.value)
    world.add(Descriptor(view.process, value, view.memory, is_dma_buf=True))


@move(Purpose.MAKES, "cudaImportExternalMemory", weight=3)
def import_external(world: World, pick: Pick) -> Iterator[None]:
    """Any process that has a dma-buf can import it, and then leaves the descriptor alone."""
    offers = importable(world, as_dma_buf=True)
    descriptor = pick.thing("descriptor", offers)
    yield
    process, memory = descriptor.process, offers[descriptor]
    world.switch(process, memory.device)
    value = process.gpu.hipImportExternalMemory(descriptor.value, world.size(memory))
    world.drop(descriptor)
    world.add(External(process, value, memory, descriptor.value))


@move(Purpose.MAKES, "cudaExternalMemoryGetMappedBuffer", weight=3)
def map_external(world: World, pick: Pick) -> Iterator[None]:
    """A buffer that is mapped on external memory is one more view of that memory."""
    external = pick.thing(
        "external", [external for external in _unmapped(world) if not external.memory.is_orphan]
    )
    yield
    process, memory = external.process, external.memory
    world.switch(process, memory.device)
    pointer = process.gpu.hipExternalMemoryGetMappedBuffer(external.value, world.size(memory))
    world.add(View(process, pointer, memory, {memory.device: True}, handle=external))


@move(Purpose.LOOKS, "cudaExternalMemoryGetMappedBuffer", weight=1.5)
def read_at_an_offset(world: World, pick: Pick) -> Iterator[None]:
    """A buffer that is mapped at an offset in external memory starts at that offset."""
    external = pick.thing(
        "external", [external for external in _unmapped(world) if not external.memory.is_orphan]
    )
    process, memory = external.process, external.memory
    cell = pick.way("cell", [cell for cell in memory.bytes if cell > 1])
    yield
    stream = world.null_stream(process, memory.device)
    world.prepare(stream, memory.uses)
    size, offset = world.span(memory.unit, 1), world.span(memory.unit, cell // 2)
    pointer = process.gpu.hipExternalMemoryGetMappedBuffer(external.value, size, offset)
    process.gpu.expect_bytes(world.cell_at(pointer, memory, cell % 2), CELL, memory.bytes[cell])
    finish(stream.after)
    process.gpu.hipFree(pointer)


@move(Purpose.ENDS, "cudaExternalMemoryGetMappedBuffer")
def free_external_buffer(world: World, pick: Pick) -> Iterator[None]:
    """hipFree ends a mapped buffer, and leaves the memory to the import."""
    view = pick.thing("view", [view for view in world.all(View) if isinstance(view.handle, External)])
    yield
    world.settle(view.memory.uses)
    view.gpu.hipFree(view.value)
    world.drop(view)


@move(Purpose.ENDS, "cudaDestroyExternalMemory", weight=0.7)
def destroy_external(world: World, pick: Pick) -> Iterator[None]:
    """Destroying an import leaves the memory to its other holders, or else frees it."""
    external = pick.thing("external", _unmapped(world))
    yield
    with world.giving_up(external):
        external.gpu.hipDestroyExternalMemory(external.value)
        external.gpu.close(external.descriptor)  # HIP, unlike CUDA, leaves it to its caller

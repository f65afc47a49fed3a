"""Processes that end, and the checks that a program which has given everything back has left nothing."""

from collections.abc import Iterator

from hip_regress._hunt.move import Pick, Purpose, move, only_if
from hip_regress._hunt.moves.pools import default_pool
from hip_regress._hunt.moves.streams import retire
from hip_regress._hunt.things import Event, Held, Memory, Pool, Process, Signal, Ticket, View
from hip_regress._hunt.world import World, is_finished


def is_tidy(world: World) -> bool:
    return all(isinstance(thing, Pool) and thing.pool.is_default for thing in world.things)


def _used(world: World) -> list[Process]:
    names = {step.process for step in world.build.program if step.operation != "spawn"}
    return [process for process in world.living if process.label in names]


def come_to_rest(world: World, process: Process) -> None:
    streams = [
        *world.streams(process),
        *(stream for at in process.devices for stream in process.at_hand.get(("gone", at), ())),
    ]
    for device in sorted({stream.device for stream in streams if not is_finished(stream.after)}):
        world.synchronize_device(process, device)


@move(Purpose.USES, "cuMemRelease", weight=0.3)
def end_process(world: World, pick: Pick) -> Iterator[None]:
    """What a process held goes with it, however it ends. What others imported by descriptor stays good."""
    only_if(len(world.living) > 1)
    process = pick.thing("thing", [thing for thing in world.things if isinstance(thing, Held)]).process
    is_killed = pick.flag("killed")
    own = [thing for thing in world.things if isinstance(thing, Held) and thing.process is process]
    pick.things += own
    yield
    come_to_rest(world, process)
    for thing in world.things:
        if isinstance(thing, View) and thing.memory.owner is process:
            world.settle(thing.memory.uses)
        if isinstance(thing, Event) and thing.signal.owner is process:
            world.settle(thing.signal.uses)
    for thing in list(world.things):
        if isinstance(thing, Event) and thing.signal.owner is process:
            retire(world, thing.signal)
    for ticket in world.all(Ticket):
        if isinstance(ticket.content, Memory | Signal) and ticket.content.owner is process:
            world.drop(ticket)
    with world.giving_up(*own):
        process.gpu.kill() if is_killed else process.gpu.exit()
    process.is_alive = False


def _empty_caches(world: World, process: Process) -> None:
    come_to_rest(world, process)
    for number, device in enumerate(process.devices):
        named = [number] if number else []
        if "pools" in process.at_hand or "graphs" in process.at_hand:
            world.synchronize_device(process, device)
            pool = default_pool(process, device)
            process.gpu.hipMemPoolTrimTo(pool.value or process.gpu.hipDeviceGetDefaultMemPool(*named), 0)
        if "graphs" in process.at_hand:
            process.gpu.hipDeviceGraphMemTrim(*named)


@move(Purpose.AUDITS, "cudaFree")
def vram_returns(world: World, pick: Pick) -> Iterator[None]:
    """When all is freed, released, closed and trimmed, each device has its memory back."""
    only_if(is_tidy(world) and world.larges)
    yield
    used = _used(world)
    # The check allows an eighth of this, or half a large buffer, for what streams and kernels have taken.
    with world.build.vram.returns(4 * world.large):
        for process in used:
            _empty_caches(world, process)


@move(Purpose.AUDITS, "cuMemExportToShareableHandle")
def descriptors_return(world: World, pick: Pick) -> Iterator[None]:
    """Steps that give everything back take no more descriptors when they are taken a second time."""
    only_if(is_tidy(world) and len(world.living) == len(world.processes) and not world.larges)
    only_if(world.build.fullness < 0.4)  # There must be room for the second time.
    process = pick.way("process", _used(world))
    yield
    with world.build.resources.returns(process.gpu, "descriptors"):
        come_to_rest(world, process)


@move(Purpose.AUDITS, "cudaEventDestroy")
def files_go(world: World, pick: Pick) -> Iterator[None]:
    """When all is destroyed and the processes have exited, the runtime has left no file behind."""
    # CUDA does leave one, so this holds HIP to its own word that an event's resources are freed.
    only_if(is_tidy(world) and world.limits.is_rocm and len(world.living) == len(world.processes))
    used = _used(world)
    only_if(used)
    yield
    world.unlike_cuda = "CUDA leaves a file too"
    for process in used:
        process.gpu.exit()
    world.build.resources.expect_no_files()

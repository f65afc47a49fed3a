"""A device that is nearly full. All the other moves go on in the room that is left."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from hip_regress._calls.checks import expect, fails_with
from hip_regress._calls.constants import Code
from hip_regress._hunt.move import Pick, Purpose, move, only_if
from hip_regress._hunt.moves.endings import come_to_rest
from hip_regress._hunt.things import Ballast, Process
from hip_regress._hunt.world import World
from hip_regress._units import MiB

_MOST_FILLINGS = 2
_MOST_REFUSALS = 3
_MOST_DROUGHTS = 6
_STEP = 2 * MiB  # a multiple of every granule
_CALLS = ("hipMalloc", "hipMemCreate")
_UNDOING = {
    "hipMalloc": "hipFree",
    "hipMemCreate": "hipMemRelease",
    "hipMallocAsync": "hipFreeAsync",
    "hipHostMalloc": "hipHostFree",
    "hipStreamCreate": "hipStreamDestroy",
}


def _room(world: World) -> Any:
    """Twice what a program's large buffers can take, which leaves enough for its pools too."""
    return 8 * world.large


def _free_memory(process: Process, at_least: int) -> Any:
    """A size that is worked out from less would not be valid."""
    free, _ = process.gpu.hipMemGetInfo()
    expect("the room that is left", free, at_least=at_least)
    return free


def _pick_neighbour(world: World, pick: Pick) -> tuple[Process, int]:
    device = pick.thing("ballast", world.all(Ballast)).device
    return pick.way("process", [process for process in world.living if device in process.devices]), device


def _allocate(process: Process, device: int, call: str, size: Any) -> Any:
    return getattr(process.gpu, call)(size, **process.naming(device) if call == "hipMemCreate" else {})


@move(Purpose.MAKES, "hipMemGetInfo", weight=0.7)
def fill_device(world: World, pick: Pick) -> Iterator[None]:
    """Nearly all the memory that is said to be free can be allocated, where no other job takes any."""
    only_if(world.limits.is_virtual and world.spent["filling"] < _MOST_FILLINGS)
    process, full = pick.way("process", world.living), [ballast.device for ballast in world.all(Ballast)]
    device = pick.way("device", [device for device in process.devices if device not in full])
    yield
    world.spent["filling"] += 1
    world.unlike_cuda = "it fills the GPU's memory"
    world.switch(process, device)
    free = _free_memory(process, at_least=_room(world) + _STEP)
    world.add(Ballast(process, process.gpu.hipMalloc(free - _room(world)), device))


@move(Purpose.ENDS, "cudaFree", weight=0.1)
def free_ballast(world: World, pick: Pick) -> Iterator[None]:
    """A buffer that fills its device is freed like any other."""
    ballast = pick.thing("ballast", world.all(Ballast))
    yield
    ballast.gpu.hipFree(ballast.value)
    world.drop(ballast)


@move(Purpose.USES, "hipMemGetInfo", weight=0.5)
def reuse_the_room(world: World, pick: Pick) -> Iterator[None]:
    """Memory that was given back can be allocated again at once, though the device has no other."""
    process, device = _pick_neighbour(world, pick)
    calls = [pick.way("first", _CALLS), pick.way("second", _CALLS)]
    yield
    if "hipMemCreate" in calls:
        world.need_vmm(process)
    world.switch(process, device)
    free = _free_memory(process, at_least=4 * _STEP)
    for call in calls:
        taken = _allocate(process, device, call, free // (4 * _STEP) * (3 * _STEP))
        getattr(process.gpu, _UNDOING[call])(taken)


@move(Purpose.USES, "cudaMalloc", weight=0.7)
def run_dry(world: World, pick: Pick) -> Iterator[None]:
    """With no memory left, a call that makes something succeeds or says so, and all else stays as it was."""
    only_if(world.spent["drought"] < _MOST_DROUGHTS)
    process, device = _pick_neighbour(world, pick)
    call, left = pick.way("call", _UNDOING), pick.way("left", [0, _STEP, 16 * _STEP])
    size = pick.way("size", [_STEP, 32 * _STEP])
    yield
    world.spent["drought"] += 1
    if call == "hipMemCreate":
        world.need_vmm(process)
    for other in world.living:  # Its queued work might need memory.
        come_to_rest(world, other)
    world.synchronize_device(process, device)
    gpu = process.gpu
    free = _free_memory(process, at_least=left + _STEP)
    rest = gpu.hipMalloc(free // _STEP * _STEP - left)
    with fails_with(Code.hipSuccess, Code.hipErrorOutOfMemory):
        made = gpu.hipStreamCreate() if call == "hipStreamCreate" else _allocate(process, device, call, size)
        getattr(gpu, _UNDOING[call])(made)
    gpu.hipFree(rest)
    if call == "hipMallocAsync":
        process.at_hand["pools"] = True
        world.synchronize_device(process, device)


@move(Purpose.ERRS, "cudaMalloc", weight=0.7)
def ask_for_too_much(world: World, pick: Pick) -> Iterator[None]:
    """An allocation for which there is no room is refused as out of memory, and takes none."""
    only_if(world.spent["refusal"] < _MOST_REFUSALS)
    process, device = _pick_neighbour(world, pick)
    call = pick.way("call", [*_CALLS, "hipMallocAsync"])
    # A runtime that is short of memory may empty its caches, and that would spoil the reading.
    is_watched = not world.may_cache_large and pick.flag("watched")
    yield
    world.spent["refusal"] += 1
    if call == "hipMemCreate":
        world.need_vmm(process)
    world.synchronize_device(process, device)
    with world.build.vram.returns(_room(world)) if is_watched else nullcontext():
        with fails_with(Code.hipErrorOutOfMemory):
            # It would not fit even if all but the ballast were freed.
            _allocate(process, device, call, 3 * _room(world))
        world.synchronize_device(process, device)

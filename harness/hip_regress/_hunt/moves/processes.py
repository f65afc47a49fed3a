"""Processes that start late and see the machine in another way, and forks."""

from collections.abc import Iterator
from typing import Any

from hip_regress._calls.checks import expect
from hip_regress._hunt.move import Pick, Purpose, move, only_if
from hip_regress._hunt.things import Descriptor, HostBuffer, Process
from hip_regress._hunt.world import World
from hip_regress._units import KiB

_MOST_FORKS = 2
_SIZE = 256 * KiB
_PAGE = 4 * KiB


def _can_start(world: World) -> bool:
    """Starting is slow, so a program does it in one move at most."""
    return all(process.start is None for process in world.processes)


def _start(world: World, name: str, devices: list[int], **how: Any) -> Process:
    gpu = world.build.spawn(name, **how)
    world.processes.append(process := Process(name, gpu, devices, devices[0], start=world.serial))
    # Its first call must come at once, or VRAM checks would take others' memory for its own.
    expect("the number of GPUs", gpu.hipGetDeviceCount(), equals=len(devices))
    return process


@move(Purpose.USES, "hipGetDeviceCount", weight=3)
def start_process(world: World, pick: Pick) -> Iterator[None]:
    """A process sees the GPUs that HIP_VISIBLE_DEVICES names, and numbers them from 0 in that order."""
    only_if(_can_start(world))
    can_hide = world.limits.is_rocm and world.limits.gpus > 1
    visible = pick.way("sees", ["all", "1", "1", "1,0", "1,0", "0"] if can_hide else ["all"])
    yield
    if visible == "all":
        _start(world, "newcomer", world.devices)
    else:
        world.unlike_cuda = "CUDA ignores HIP_VISIBLE_DEVICES"
        _start(world, "newcomer", [*map(int, visible.split(","))], env={"HIP_VISIBLE_DEVICES": visible})


@move(Purpose.USES, "hipIpcOpenMemHandle")
def start_containers(world: World, pick: Pick) -> Iterator[None]:
    """A process in namespaces of its own is another process like any other, even if two have one PID."""
    only_if(_can_start(world) and world.limits.is_rocm)
    names = ["container", "twin"] if pick.flag("two") else ["container"]
    namespaces = pick.way("namespaces", ["pid", "pid", "pid", "pid,net"]).split(",")
    yield
    world.unlike_cuda = "CUDA's manual does not say what containers can share"
    for name in names:
        _start(world, name, world.devices, unshare=namespaces).is_offline = "net" in namespaces


@move(Purpose.USES, "hipInit", weight=0.4)
def fork(world: World, pick: Pick) -> Iterator[None]:
    """A forked child that makes no call of HIP has its parent's pageable memory, and does it no harm."""
    only_if(world.spent["fork"] < _MOST_FORKS)
    process, was_registered = pick.way("process", world.living), pick.flag("once registered")
    descriptors = world.all(Descriptor, process) if pick.flag("closes") else []
    pick.things += [*descriptors, *world.all(HostBuffer, process)]
    yield
    world.spent["fork"] += 1
    gpu, byte = process.gpu, world.byte
    buffer = gpu.host_buffer(_SIZE, byte)
    if was_registered:
        gpu.hipHostRegister(buffer + _PAGE, _SIZE - 2 * _PAGE)
        gpu.hipHostUnregister(buffer + _PAGE)

    def child(gpu: Any) -> None:
        gpu.host_expect(buffer, _SIZE, byte)
        for descriptor in descriptors:
            gpu.close(descriptor.value)

    gpu.fork(child)
    gpu.host_free(buffer)

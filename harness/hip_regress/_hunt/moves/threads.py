"""Threads that each work on memory of their own, side by side."""

from collections.abc import Callable, Iterator
from typing import Any

from hip_regress._calls.handles import NULL
from hip_regress._hunt.move import Pick, Purpose, move
from hip_regress._hunt.moves.pools import default_pool
from hip_regress._hunt.things import CELL
from hip_regress._hunt.world import World
from hip_regress._units import MiB

_SIZE = 2 * MiB
_ROUNDS = 25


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
    race.__name__[1:]: race for race in (_malloc, _null_stream, _own_stream, _map, _export, _event, _trim)
}


def _body(name: str, byte: int) -> Callable[[Any, Iterator[int]], None]:
    def body(gpu: Any, rounds: Iterator[int]) -> None:
        for _ in rounds:
            _CYCLES[name](gpu, byte)

    body.__name__ = f"use_{name}"
    return body


@move(Purpose.USES, "cudaSetDevice", weight=0.4)
def race(world: World, pick: Pick) -> Iterator[None]:
    """Any thread may call the runtime at any time, and starts on the first device."""
    process = pick.way(
        "process", [process for process in world.living if ("current pool", 0) not in process.at_hand]
    )
    names = [pick.way("first", _CYCLES), pick.way("second", _CYCLES), pick.way("third", [None, *_CYCLES])]
    yield
    if "map" in names:
        world.need_vmm(process)
    bodies = [_body(name, 1 + (world.byte + at) % 251) for at, name in enumerate(names) if name]
    process.gpu.race(*bodies, rounds=_ROUNDS)
    world.synchronize_device(process, 0)
    default_pool(process, 0).pool.kept = 0

"""The virtual GPU's speed, and its cost when it has nothing to do."""

import ctypes
import time
from collections.abc import Iterator

import psutil

from benchmarks.measure import Figure, side_by_side, timed, virtual_session
from hip_regress import MiB
from hip_regress._runtimes import PINNED

SIZE = 256 * MiB


def copy_speed() -> Iterator[Figure]:
    for release in PINNED:
        yield from _copy_speed(release)


def _copy_speed(release: str) -> Iterator[Figure]:
    source, target = (ctypes.create_string_buffer(b"x" * SIZE) for _ in range(2))
    with virtual_session(release) as session:
        worker = session.spawn("worker")
        device, host = worker.hipMalloc(SIZE), worker.host_buffer(SIZE, 1)
        for name, action, least in (
            ("upload", lambda: worker.hipMemcpy(device, host, SIZE), 1 / 2),
            ("hipMemset", lambda: (worker.hipMemset(device, 2, SIZE), worker.hipDeviceSynchronize()), 1 / 20),
        ):
            action()  # warms the pages
            a, b = side_by_side(
                lambda action=action: timed(action),
                lambda: timed(lambda: ctypes.memmove(target, source, SIZE)),
                turns=5,
            )
            speeds = f"{SIZE / a / 1e9:.2f} GB/s, {SIZE / b / 1e9:.2f} GB/s"
            yield Figure(f"{name} on {release} / memcpy, in speed", b / a, speeds, at_least=least)


def idle_cost() -> Iterator[Figure]:
    seconds = 10
    with virtual_session() as session:
        worker = session.spawn("worker")
        buffer = worker.hipMalloc(MiB)
        for _ in range(4):
            worker.hipMemsetAsync(buffer, 0, MiB, worker.hipStreamCreate())
        worker.hipDeviceSynchronize()
        share = psutil.Process(worker.pid).cpu_percent
        time.sleep(0.5)
        percent = share(interval=seconds)
    yield Figure("idle process with four streams, in % of a core", percent, f"over {seconds} s", at_most=3)

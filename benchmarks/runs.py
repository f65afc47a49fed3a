"""Whole runs of the command, watched from outside."""

import contextlib
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks.measure import COMMAND, Figure, side_by_side, timed
from hip_regress import GiB, MiB

RUN = [*COMMAND, "run", "--device", "virtual"]


def _watch(
    arguments: list[str], read: Callable[[psutil.Process], tuple[int, ...]], **settings
) -> list[tuple]:
    """Every reading of each quantity."""
    process = psutil.Popen([*RUN, *arguments], stdout=subprocess.DEVNULL, **settings)
    readings = []
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, OSError):
            readings.append(read(process))
        time.sleep(0.02)
    assert process.returncode == 0
    return list(zip(*readings, strict=True))


def footprint_at_30_gib() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:

        def resident(process: psutil.Process) -> tuple[int]:
            tree = sum(member.memory_info().rss for member in (process, *process.children(recursive=True)))
            return (tree + sum(path.lstat().st_blocks * 512 for path in Path(folder).rglob("*")),)

        arguments = ["IPC-001", "--runtime", "6.1.0", "--", "-k", "30"]
        peak = max(_watch(arguments, resident, env={**os.environ, "TMPDIR": folder})[0])
    yield Figure("IPC-001 at 30 GiB, in GiB resident", peak / GiB, "all processes and buffers", at_most=1)


def supervisor_growth() -> Iterator[Figure]:
    def usage(count: str) -> tuple[int, int]:
        memory, descriptors = _watch(
            ["IPC-003", "--repeat", count], lambda p: (p.memory_info().rss, p.num_fds())
        )
        # Starting a process opens a few for an instant, which a longer run is only likelier to catch.
        return max(memory), statistics.median_high(descriptors[len(descriptors) * 3 // 4 :])

    few, many = usage("20"), usage("200")
    memory = f"{many[0] / MiB:.1f} MiB, {few[0] / MiB:.1f} MiB"
    yield Figure("supervisor's memory, --repeat 200 / 20", many[0] / few[0], memory, at_most=1.1)
    yield Figure(
        "supervisor's descriptors, --repeat 200 / 20", many[1] / few[1], f"{many[1]}, {few[1]}", at_most=1.1
    )


def time_to_clear() -> Iterator[Figure]:
    def clear_after(signal_name: str, delay: float) -> float:
        process = psutil.Popen([*RUN, "-n", "2"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        time.sleep(delay)
        tree = [process, *process.children(recursive=True)]
        start = time.perf_counter()
        process.send_signal(signal.Signals[signal_name])
        while any(map(is_alive, tree)):
            time.sleep(0.01)
        return time.perf_counter() - start

    # A background job ignores SIGINT, and so would the command that it starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in ("SIGKILL", "SIGTERM", "SIGINT"):
        longest = max(clear_after(name, delay) for delay in (1.0, 2.3, 3.7, 5.1))
        yield Figure(f"{name} to no process left, in seconds", longest, "longest of 4, with -n 2", at_most=3)


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def parallel_speedup() -> Iterator[Figure]:
    def catalogue(*options: str) -> float:
        return timed(lambda: subprocess.run([*RUN, *options], capture_output=True, check=True))

    parallel, serial = side_by_side(lambda: catalogue("-n", "2"), catalogue, turns=3)
    yield Figure(
        "catalogue, -n 2 against serial", serial / parallel, f"{parallel:.0f} s, {serial:.0f} s", at_least=1.5
    )

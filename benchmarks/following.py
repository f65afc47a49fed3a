"""What following costs a program that does little but call HIP, and what checking its calls costs us."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import COMMAND, Figure, side_by_side
from hip_regress._units import KiB

_ROUNDS = 30_000
_LOOPS = {
    "query": "hipGetDevice",
    "buffers": "hipMalloc and hipFree",
    "pool": "hipMallocAsync and hipFreeAsync",
}
# A test under pytest is about 40 frames deep.
_IN_PYTHON = f"""
import ctypes, time
hip, buffer = ctypes.CDLL("libamdhip64.so"), ctypes.c_void_p()
def microseconds():
    return (time.monotonic_ns() - int(open("/proc/thread-self/schedstat").read().split()[1])) / 1e3
def rounds(count, depth=40):
    if depth:
        return rounds(count, depth - 1)
    start = microseconds()
    for _ in range(count):
        hip.hipMalloc(ctypes.byref(buffer), 4096), hip.hipFree(buffer)
    return microseconds() - start
hip.hipMalloc(ctypes.byref(ctypes.c_void_p()), 4096)
rounds(500)
print("microseconds:", rounds({_ROUNDS}) / {_ROUNDS})
"""
_FOLLOWED = [*COMMAND, "diagnose", "--device=virtual", "--"]


def call_heavy_program() -> Iterator[Figure]:
    """The first 500 rounds, whose frees wait for readings of VRAM use, are a figure of their own."""
    with _built() as program:
        for loop, name in _LOOPS.items():
            runs = [_microseconds([*_FOLLOWED, program, loop, str(_ROUNDS)]) for _ in range(3)]
            ours, bare, first = sorted(runs, key=lambda times: times[0] - times[1])[1]
            detail = f"{ours:.2f} us against {bare:.2f} us; the first 500 rounds took {first / 1e3:.0f} ms"
            yield Figure(f"{name}, us added", ours - bare, detail, at_most=5)
    script = [sys.executable, "-c", _IN_PYTHON]
    ours, bare = side_by_side(
        lambda: _microseconds([*_FOLLOWED, *script])[0],
        lambda: _microseconds([*COMMAND, "exec", "--", *script])[0],
        3,
    )
    yield Figure(
        "the same buffers in Python, us added", ours - bare, f"{ours:.2f} us against {bare:.2f} us", 5
    )


def million_calls() -> Iterator[Figure]:
    with _built() as program:
        (_, idle), (small, short), (large, long) = (
            _check(program, calls) for calls in (200, 100_000, 1_000_000)
        )
    each = (long - idle) / 1e6
    detail = f"{each * 1e6:.0f} us a call"
    yield Figure(
        "CPU time of a call among a million / among 100,000", each / (short - idle) * 1e5, detail, 1.2
    )
    detail = f"{large / KiB:.0f} MiB against {small / KiB:.0f} MiB"
    yield Figure("peak memory for a million calls / for 100,000", large / small, detail, at_most=1.1)


@contextmanager
def _built() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        program, source = os.path.join(folder, "loops"), Path(__file__).with_name("following.cpp")
        subprocess.run(["g++", "-O2", source, "-o", program, "-ldl"], check=True)
        yield program


def _check(program: str, calls: int) -> tuple[int, float]:
    """Our own peak memory in KiB, and the CPU time of the whole."""
    # The program's own peak has the journal's pages in it, so ours is read from within.
    script = '"$0" buffers "$1" && grep VmHWM /proc/$PPID/status'
    command = [*_FOLLOWED, "sh", "-c", script, program, str(calls // 2)]
    before = os.times()
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return int(re.findall(r"VmHWM:\s*(\d+)", output)[0]), seconds


def _microseconds(command: Sequence[str]) -> list[float]:
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return list(map(float, re.findall(r"^microseconds: (.*)", output, re.MULTILINE)[0].split()))

"""What a huge log costs `diagnose`."""

import os
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.measure import COMMAND, Figure
from hip_regress._units import GiB, MiB

_BUSY = """
from hip import hip
_, stream = hip.hipStreamCreate()
for _ in range(2000):
    _, buffer = hip.hipMallocAsync(65536, stream)
    hip.hipMemsetAsync(buffer, 0, 65536, stream)
    hip.hipFreeAsync(buffer, stream)
    hip.hipStreamSynchronize(stream)
"""


def huge_log() -> Iterator[Figure]:
    """A real log, written over and over into a pipe."""
    command = [*COMMAND, "exec", "--runtime", "6.1.0", "--", sys.executable, "-c", _BUSY]
    log = subprocess.run(
        command, env=os.environ | {"AMD_LOG_LEVEL": "3"}, capture_output=True, check=True
    ).stderr
    small, _ = _read_repeated(log, 32 * MiB)
    large, seconds = _read_repeated(log, 2 * GiB)
    detail = f"{large / MiB:.0f} MiB against {small / MiB:.0f} MiB; {2048 / seconds:.0f} MiB a CPU second"
    yield Figure("peak memory for a log of 2 GiB / one of 32 MiB", large / small, detail, at_most=1.1)


def _read_repeated(log: bytes, size: int) -> tuple[int, float]:
    """Its peak memory, and its CPU time."""
    reader = subprocess.Popen(
        [*COMMAND, "diagnose", "--log", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )
    assert reader.stdin
    with reader.stdin:
        for _ in range(size // len(log) + 1):
            reader.stdin.write(log)
    _, status, usage = os.wait4(reader.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime

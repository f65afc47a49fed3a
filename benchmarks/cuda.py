"""The catalogue on an NVIDIA GPU. It runs the harmful cases too, so use a GPU that nobody else does."""

import statistics
import subprocess
from collections.abc import Iterator

from benchmarks.measure import COMMAND, Figure, timed


def whole_catalogue() -> Iterator[Figure]:
    command = [*COMMAND, "run", "--device", "cuda", "--allow-harmful"]
    runs = [timed(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True)) for _ in range(3)]
    detail = ", ".join(f"{seconds:.1f} s" for seconds in runs)
    yield Figure("catalogue on CUDA, serial, in seconds", statistics.median(runs), detail, at_most=100)

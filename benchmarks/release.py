"""Side by side with the first release, which is taken from this checkout's history."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import COMMAND, Cost, Figure, cost_of

COMMIT = "9a3dc13"
BUILD = [sys.executable, "-c", "from hip_regress._devices.virtual.build import library; library()"]


@contextmanager
def installed_release() -> Iterator[tuple[dict[str, str], list[str]]]:
    """The environment in which `COMMAND` is that release, and its IDs."""
    with tempfile.TemporaryDirectory() as folder:
        source, site = Path(folder, "source"), Path(folder, "site")
        source.mkdir()
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=Path(__file__).parent.parent)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", "install"]
        subprocess.run([*pip, "--no-deps", "--no-build-isolation", "--target", site, source], check=True)
        cases = "".join(path.read_text() for path in source.glob("cases/*/test_*.py"))
        yield {**os.environ, "PYTHONPATH": str(site)}, re.findall(r'@reproducer\(\s*"(.+?)"', cases)


def released_ids() -> Iterator[Figure]:
    run = [*COMMAND, "run", "--device", "virtual", "--runtime", "6.3.3"]
    with installed_release() as (environment, ids):
        for variables in (os.environ, environment):  # builds the virtual GPU and the kernel
            cost_of([*run, "IPC-004"], variables)
        ours, theirs = (cost_of([*run, *ids], variables) for variables in (os.environ, environment))
    yield from _compared(f"the {len(ids)} released IDs", ours, theirs, at_most=0.6)


def first_build() -> Iterator[Figure]:
    two_cores = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
    with installed_release() as (environment, _), tempfile.TemporaryDirectory() as folder:
        ours, theirs = (
            cost_of([*two_cores, *BUILD], {**variables, "HIP_REGRESS_CACHE": f"{folder}/{name}"})
            for name, variables in (("ours", os.environ), ("theirs", environment))
        )
    yield from _compared("building the virtual GPU", ours, theirs, at_most=1)


def _compared(name: str, ours: Cost, theirs: Cost, at_most: float) -> Iterator[Figure]:
    for label, a, b, target in (
        (f"{name} / {COMMIT}", ours.seconds, theirs.seconds, at_most),
        ("the same in processor time", ours.processor_seconds, theirs.processor_seconds, None),
    ):
        yield Figure(label, a / b, f"{a:.1f} s, {b:.1f} s", at_most=target)

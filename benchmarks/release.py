"""Side by side with the last release, which is taken from this checkout's history."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.measure import COMMAND, Cost, Figure, cost_of, variants_of

COMMIT = "f4da704"
STACK = ["--device", "virtual", "--runtime", "7.2.4"]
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
    run = [*COMMAND, "run", *STACK]
    with installed_release() as (environment, ids):
        for variables in (os.environ, environment):  # builds the virtual GPU and the kernel
            cost_of([*run, "IPC-004"], variables)
        ours, theirs = (cost_of([*run, *ids], variables) for variables in (os.environ, environment))
    yield from _compared(f"the {len(ids)} released IDs", ours, theirs, at_most=0.6)


def hunts(minutes: int) -> Iterator[Figure]:
    """Each hunt has a new seed, so that nothing can be tuned to one."""
    with installed_release() as (environment, _), tempfile.TemporaryDirectory() as folder:
        ours, theirs = (
            _hunt(Path(folder, name), minutes, variables)
            for name, variables in (("ours", os.environ), ("theirs", environment))
        )
        known = [finding for finding in ours["findings"] if finding["known_as"]]
        alone = (
            _failing_alone(Path(folder, "ours"), [finding["id"] for finding in known])
            if minutes <= 3
            else None
        )
    rate, old_rate = (hunt["calls"] / hunt["seconds"] for hunt in (ours, theirs))
    detail = f"{rate:.0f}, {old_rate:.0f} a second; seeds {ours['seed']}, {theirs['seed']}"
    yield Figure(
        f"checked calls in a hunt of {minutes} minutes / {COMMIT}", rate / old_rate, detail, at_least=6
    )
    old_known = sum(bool(finding["known_as"]) for finding in theirs["findings"])
    yield Figure("known bugs that it named", len(known), f"{old_known} by {COMMIT}", at_least=25)
    steps = statistics.median(finding["steps"] for finding in known)
    yield Figure("steps of their median case", steps, "", at_most=8)
    if alone is not None:
        yield Figure("their cases that fail alone, with `run`", alone, f"of {len(known)}", at_least=25)


def _hunt(out: Path, minutes: int, environment: Mapping[str, str]) -> dict[str, Any]:
    cost_of([*COMMAND, "run", *STACK, "IPC-004"], environment)  # builds the virtual GPU and the kernel
    command = [*COMMAND, "hunt", *STACK, "--minutes", str(minutes), "--out", str(out)]
    subprocess.run(command, env=environment, capture_output=True, check=False)
    summary: dict[str, Any] = json.loads((out / "findings.json").read_text())
    return summary


def _failing_alone(out: Path, ids: list[str]) -> int:
    variants = variants_of([*COMMAND, "run", *ids, *STACK, "--cases", str(out / "cases"), "-n", "2"])
    return sum(variant["outcome"] == "regression" for variant in variants.values())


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

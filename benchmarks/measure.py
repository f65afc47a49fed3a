"""What every benchmark shares."""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from hip_regress._devices.base import Needs
from hip_regress._devices.choice import DeviceOptions
from hip_regress._session.session import Session
from hip_regress._session.stack import StackOptions, open_testbed

COMMAND = [sys.executable, "-m", "hip_regress"]


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    detail: str
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        if self.at_most is not None:
            target = f"<= {self.at_most:g} {'met' if self.value <= self.at_most else 'MISSED'}"
        elif self.at_least is not None:
            target = f">= {self.at_least:g} {'met' if self.value >= self.at_least else 'MISSED'}"
        else:
            target = ""
        return f"{self.name:<52} {self.value:8.3f}  {target:<15} {self.detail}"


@contextmanager
def virtual_session(release: str = "6.3.3") -> Iterator[Session]:
    with (
        open_testbed(StackOptions(DeviceOptions("virtual"), release)) as testbed,
        Session(testbed, Needs()) as session,
    ):
        yield session


def timed(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float  # which other load on the machine changes least


def cost_of(command: Sequence[str], environment: Mapping[str, str] | None = None) -> Cost:
    def processor_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, start = processor_seconds(), perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command, env=environment, cwd=folder, capture_output=True, text=True, check=False
        )
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}a command that was being timed failed")
    return Cost(perf_counter() - start, processor_seconds() - before)


def variants_of(command: Sequence[str], environment: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The results of a `run` command, by "ID [variant]"."""
    with tempfile.TemporaryDirectory() as folder:
        position = command.index("run") + 1
        words = [*command[:position], "--out", folder, *command[position:]]
        done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
        if done.returncode > 1:
            print(done.stdout + done.stderr, file=sys.stderr)
        results = json.loads(Path(folder, "results.json").read_text())["results"]
    return {f"{case['id']} [{variant['name']}]": variant for case in results for variant in case["variants"]}


def side_by_side(
    ours: Callable[[], float], reference: Callable[[], float], turns: int
) -> tuple[float, float]:
    """The median of each. They take turns, so that a change in the machine's load meets both."""
    pairs = [(ours(), reference()) for _ in range(turns)]
    return statistics.median(a for a, _ in pairs), statistics.median(b for _, b in pairs)

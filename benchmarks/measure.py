"""What every benchmark shares."""

import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter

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


def side_by_side(
    ours: Callable[[], float], reference: Callable[[], float], turns: int
) -> tuple[float, float]:
    """The median of each. They take turns, so that a change in the machine's load meets both."""
    pairs = [(ours(), reference()) for _ in range(turns)]
    return statistics.median(a for a, _ in pairs), statistics.median(b for _, b in pairs)

"""Where a call came from: the test that was running, and the lines of the user's code that led to it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple


class Place(NamedTuple):
    """Without debug information there is no line, and `where` names a function, or a file and an offset."""

    where: str  # such as "kv.py:37"
    path: Path | None = None  # absolute
    line: int | None = None


@dataclass(frozen=True, eq=False)
class Origin:
    """Calls with the same test and stack share one, and it is equal only to itself.

    Its lines are looked up when they are first asked for, which takes a while. Two stacks can lead through
    the same lines, so group findings by `test` and `where`.
    """

    test: str | None = None  # such as "test_kv.py::test_share"
    look_up: Callable[[], Iterable[Place]] = tuple

    @cached_property
    def places(self) -> tuple[Place, ...]:
        """The user's frames, the innermost first."""
        return tuple(self.look_up())

    @property
    def where(self) -> str | None:
        return self.places[0].where if self.places else None

    @property
    def path(self) -> Path | None:
        return self.places[0].path if self.places else None

    @property
    def line(self) -> int | None:
        return self.places[0].line if self.places else None

    @property
    def callers(self) -> tuple[Place, ...]:
        """These tell calls apart that all go through one wrapper."""
        return self.places[1:]


NOWHERE = Origin()

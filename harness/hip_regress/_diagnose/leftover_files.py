"""Finds the files that the runtime made for an event or a pool, and left behind once that was destroyed."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hip_regress._calls.call import Call
from hip_regress._calls.constants import EventFlag
from hip_regress._calls.functions import family_of
from hip_regress._wire.leftovers import dropped_files

_MOST_GIVERS = 16


@dataclass
class _Owners:
    """The objects of one sort that may have files."""

    names: str  # a pattern for those of their files
    files_each: int  # at most
    living: set[tuple[str, int]] = field(default_factory=set)  # by process and value
    givers: deque[Call] = field(default_factory=lambda: deque(maxlen=_MOST_GIVERS))

    def destroy(self, call: Call, value: int) -> None:
        if (call.process, value) in self.living:
            self.living.remove((call.process, value))
            self.givers.append(call)


@dataclass(frozen=True)
class Litter:
    count: int
    paths: list[str]  # of which the rest belong to objects that the program never destroyed
    givers: tuple[Call, ...]


class LeftoverFiles:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._events, self._pools = _Owners(r"hip_\w+|event\w+", 2), _Owners(r"0x[0-9a-f]+", 1)

    def add(self, call: Call) -> None:
        given, family = call.arguments, family_of(call.function)
        if call.code:
            return
        if family == "hipEventDestroy":
            self._events.destroy(call, given.get("event", 0))
        elif family == "hipMemPoolDestroy":
            self._pools.destroy(call, given.get("pool", 0))
        elif family == "hipMemPoolExportToShareableHandle":
            self._pools.living.add((call.process, given.get("pool", 0)))
        elif "event" in call.results and (
            family == "hipIpcOpenEventHandle" or given.get("flags", 0) & EventFlag.hipEventInterprocess
        ):
            self._events.living.add((call.process, call.results["event"]))

    def find(self) -> Iterator[Litter]:
        """Call it once the program has ended."""
        left = dropped_files(str(self._scratch))
        for owners in (self._events, self._pools):
            paths = [path for path in left if re.fullmatch(owners.names, Path(path).name)]
            if owners.givers and (count := len(paths) - owners.files_each * len(owners.living)) > 0:
                yield Litter(count, paths, tuple(owners.givers))

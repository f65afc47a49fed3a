"""Gives our numbers to the processes and threads of a program that are in other PID namespaces."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

import psutil

FIRST_FOREIGN = 1 << 22  # the follower adds this for each place that its namespace has on the board
_NUMBERS = re.compile(r"^NSpid:(.*)", re.MULTILINE)


class Namespaces:
    def __init__(self, inodes: Any) -> None:
        """`inodes` is the board's list of namespaces, which the follower adds to."""
        self._inodes = inodes
        self._found: dict[int, int] = {}
        self._stale: dict[int, int] = {}
        inodes[0] = os.stat("/proc/self/ns/pid").st_ino

    def ours(self, number: int) -> int:
        """One that has ended before we could look keeps its number, which no process has here."""
        if number >= FIRST_FOREIGN and number not in self._found:
            self._look_into(number // FIRST_FOREIGN)
            return self._found.setdefault(number, self._stale.get(number, number))
        return self._found.get(number, number)

    def forget(self) -> None:
        self._stale |= self._found
        self._found.clear()

    def _look_into(self, place: int) -> None:
        for pid in psutil.pids():
            with contextlib.suppress(OSError):
                if os.stat(f"/proc/{pid}/ns/pid").st_ino != self._inodes[place]:
                    continue
                for status in Path(f"/proc/{pid}/task").glob("*/status"):
                    if numbers := _NUMBERS.search(status.read_text(errors="replace")):
                        own = int(numbers[1].split()[-1])
                        self._found[place * FIRST_FOREIGN + own] = int(status.parent.name)

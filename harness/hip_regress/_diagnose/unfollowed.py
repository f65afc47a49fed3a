"""Finds the processes of a program that use a GPU without our follower, so that their calls go unseen."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

from hip_regress._diagnose.board import Board
from hip_regress._processes.family import describe
from hip_regress._runtimes.libraries import HIP, ROCR
from hip_regress._wire.leftovers import stat_of

# A linker maps these too, but not as code. A program that is linked statically shows only the driver.
_USES_GPU = re.compile(rf" r-xp .*/(?:{HIP}|{ROCR})[^/]*$| /dev/kfd$", re.MULTILINE)
_START_OF_STACK = 25  # among the fields of /proc/PID/stat; it changes when a process becomes another program


class Unfollowed:
    def __init__(self, board: Board) -> None:
        self.found: dict[int, str] = {}  # each in words
        self._board = board
        self._followed: set[tuple[int, bytes]] = set()
        self._doubtful: set[tuple[int, bytes]] = set()

    def look(self, pids: Iterable[int]) -> None:
        for pid in set(pids) - self.found.keys():
            with contextlib.suppress(OSError, IndexError):  # It has just ended.
                if (program := (pid, stat_of(pid)[_START_OF_STACK])) not in self._followed:
                    self._look_at(program, maps_of(pid))

    def _look_at(self, program: tuple[int, bytes], maps: str | None) -> None:
        if maps and str(self._board.path.resolve()) in maps:
            self._followed.add(program)
        elif maps is None or _USES_GPU.search(maps):
            # The follower opens the board a moment after HIP has been mapped.
            if maps and self._board.follower.name in maps and program not in self._doubtful:
                self._doubtful.add(program)
            else:
                self.found[program[0]] = describe([program[0]])


def maps_of(pid: int) -> str | None:
    """None if we may not read them, as with a setuid program. Empty if the process has ended."""
    try:
        return Path(f"/proc/{pid}/maps").read_text(errors="replace")
    except PermissionError:
        return None
    except OSError:
        return ""

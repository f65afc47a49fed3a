"""Finds the processes of a program that use a GPU without our follower, so that their calls go unseen."""

import contextlib
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from time import monotonic, thread_time

from hip_regress._follow.board import Board
from hip_regress._processes.family import describe
from hip_regress._runtimes.libraries import HIP, ROCR
from hip_regress._wire.leftovers import stat_of

INTERVAL = 0.01  # seconds between looks; HIP takes several times as long to start
_TRUST_SECONDS = 0.2
# A linker maps these too, but not as code. A program that is linked statically shows only the driver.
_USES_GPU = re.compile(rf" r-xp .*/(?:{HIP}|{ROCR})[^/]*$| /dev/kfd$", re.MULTILINE)
_START_OF_STACK = 25  # among the fields of /proc/PID/stat; it changes when a process becomes another program


class Unfollowed:
    def __init__(self, board: Board) -> None:
        self.found: dict[int, str] = {}  # each in words
        self._board = board
        self._board_path = str(board.path.resolve())
        self._next_look = 0.0
        self._trusted_until: dict[tuple[int, bytes], float] = {}
        self._doubtful: set[tuple[int, bytes]] = set()

    def look(self, living: Callable[[], Iterable[int]]) -> None:
        """Call it often. It looks as often as a twentieth of a core allows."""
        if monotonic() < self._next_look:
            return
        start = thread_time()
        for pid in set(living()) - self.found.keys():
            with contextlib.suppress(OSError, IndexError):  # It has just ended.
                program = pid, stat_of(pid)[_START_OF_STACK]
                if monotonic() >= self._trusted_until.get(program, 0):
                    self._look_at(program, maps_of(pid))
        self._next_look = monotonic() + 20 * (thread_time() - start)

    def _look_at(self, program: tuple[int, bytes], maps: str | None) -> None:
        has_follower = self._board.follower.name in (maps or "")
        uses_gpu = maps is None or _USES_GPU.search(maps)
        if maps and self._board_path in maps:
            self._trusted_until[program] = math.inf
        elif uses_gpu and (program in self._doubtful or not has_follower):
            self.found[program[0]] = describe([program[0]])
        elif has_follower:
            # It opens the board a moment after HIP has been mapped, unless it cannot reach it.
            self._trusted_until[program] = monotonic() + _TRUST_SECONDS
            self._doubtful |= {program} if uses_gpu else set()


def maps_of(pid: int) -> str | None:
    """None if we may not read them, as with a setuid program. Empty if the process has ended."""
    try:
        return Path(f"/proc/{pid}/maps").read_text(errors="replace")
    except PermissionError:
        return None
    except OSError:
        return ""

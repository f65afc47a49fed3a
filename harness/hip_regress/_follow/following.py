"""One program's calls as they come, with a name for each of its processes."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from hip_regress._calls.call import Call
from hip_regress._follow.board import Board, Posting, Topic
from hip_regress._follow.descriptors import Descriptors
from hip_regress._follow.roles import ROLES, Role
from hip_regress._processes import family


class Caller(NamedTuple):
    """A thread, and the call that it is in, or else its last."""

    pid: int
    call: Call
    sequence: int = 0  # it changes with each call
    answers: int = 0  # and this with each that returns anything but "not ready"

    @property
    def thread(self) -> int:
        return self.call.thread


class Following:
    """Start the program with `board.environment()`. At some calls it waits for `board.answer`."""

    def __init__(self, folder: Path) -> None:
        self.board = Board(folder)
        self.family: Collection[int] = ()  # all the program's processes, which its owner keeps up to date
        self._taken: list[str] = []  # the names that processes have had
        self._names: dict[int, str] = {}
        self._descriptors = Descriptors(self.name_of)

    def name_of(self, pid: int) -> str:
        return self._names.get(pid) or f"process {pid}"

    def admit(self, pid: int) -> str:
        """Gives the process a name that no other has had."""
        name = family.name_of(pid)
        namesakes = sum(name in (other, other.rpartition("-")[0]) for other in self._taken)
        self._names[pid] = f"{name}-{namesakes + 1}" if namesakes else name
        self._taken.append(self._names[pid])
        return self._names[pid]

    def read(self) -> Iterator[Call | Posting]:
        """The calls since the last reading, and other postings. `admit` a process at its first call."""
        for entry in self.board.journal():
            if entry.event == Topic.GPU:
                yield Call(
                    "see", self.name_of(entry.pid), 0, {"device": entry.code, "gpu": entry.text.lower()}
                )
            elif entry.event != Topic.CALL:
                yield entry
            elif ROLES.get(entry.function, 0) & Role.SHARES and entry.code == 0:
                yield from self._descriptors.around(
                    entry.call(self.name_of(entry.pid)), entry.pid, self.family
                )
            else:
                yield entry.call(self.name_of(entry.pid))

    def look_at_descriptors(self) -> Iterator[Call]:
        """What the program has done with its exported descriptors since the last look."""
        return self._descriptors.look({*self.family, *self._names}) if self._descriptors else iter(())

    def callers(self) -> list[Caller]:
        return [
            Caller(
                entry.pid,
                entry.call(self.name_of(entry.pid), entry.sequence % 2 == 0),
                entry.sequence,
                entry.answers,
            )
            for entry in self.board.threads()
        ]

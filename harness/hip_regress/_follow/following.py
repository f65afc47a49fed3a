"""One program's calls as they come, with a name for each of its processes."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from hip_regress._calls.call import Call
from hip_regress._calls.origin import Origin
from hip_regress._follow.board import Board, Posting, Topic
from hip_regress._follow.decoding import DECODERS
from hip_regress._follow.descriptors import Descriptors
from hip_regress._follow.origins import Origins
from hip_regress._follow.roles import ROLES, Role
from hip_regress._follow.tests import PYTEST_VARIABLE, Tests
from hip_regress._processes import family

_SHARING = {name for name, roles in ROLES.items() if roles & Role.SHARES}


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
    """Start the program with `environment()`. At some calls it waits for `board.answer`."""

    def __init__(self, folder: Path, avoids_reuse: bool = False) -> None:
        """`avoids_reuse` keeps new buffers off freed addresses, and so makes VRAM readings meaningless."""
        self.board = Board(folder)
        self.board.header.avoids_reuse = avoids_reuse
        self.family: Collection[int] = ()  # all the program's processes, which its owner keeps up to date
        self._taken: list[str] = []  # the names that processes have had
        self._names: dict[int, str] = {}
        self._living: set[int] = set()
        self._descriptors = Descriptors(self.name_of)
        self._origins = Origins(Path.cwd())
        self.tests = Tests(folder)

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """What must be added to the variables that the program is `given`."""
        return self.board.environment(given.get("LD_AUDIT", "")) | self.tests.environment(given)

    def name_of(self, pid: int) -> str:
        return self._names.get(pid) or f"process {pid}"

    def admit(self, pid: int) -> str:
        """Gives the process a name that no other has had."""
        self._living.add(pid)
        self.tests.admit(pid)
        name = family.name_of(pid)
        namesakes = sum(name in (other, other.rpartition("-")[0]) for other in self._taken)
        self._names[pid] = f"{name}-{namesakes + 1}" if namesakes else name
        self._taken.append(self._names[pid])
        return self._names[pid]

    def dismiss(self, pid: int) -> None:
        """The process has ended, and its calls have been read."""
        self._living.discard(pid)
        self._origins.forget(pid)

    def read(self, only_some: bool = False) -> Iterator[Call | Posting]:
        """The calls since the last reading, and other postings. `admit` a process at its first call."""
        for entry in self.board.journal(only_some):
            if not entry.event:
                if entry.function in _SHARING:
                    yield from self._descriptors.around(self._call(entry), entry.pid, self.family)
                else:
                    yield self._call(entry)
            elif entry.event == Topic.STACK:
                self._origins.add_stack(entry)
            elif entry.event == Topic.FILE:
                self._origins.add_file(entry)
            elif entry.event in (Topic.PYTEST, Topic.GOOGLETEST, Topic.CTEST):
                self.tests.add(entry)
            elif entry.event == Topic.CTEST_CHILD:
                self.tests.add(entry, self.board.namespaces.ours(entry.words[0]))
            elif entry.event == Topic.GPU:
                seen = {"device": entry.code, "gpu": entry.text.lower()}
                yield Call("see", self.name_of(entry.pid), 0, seen)
            elif entry.event == Topic.VARIABLE and entry.text.startswith(f"{PYTEST_VARIABLE}="):
                self.tests.inherit(entry.pid, entry.text.partition("=")[2])
            else:
                yield entry

    def origin_of(self, entry: Posting) -> Origin:
        """Of a call or a crash."""
        return self._origins.of(entry, self.tests.current(entry.pid))

    def look_at_descriptors(self) -> Iterator[Call]:
        """What the program has done with its exported descriptors since the last look."""
        return self._descriptors.look({*self.family, *self._living}) if self._descriptors else iter(())

    def glance_at_descriptors(self) -> Iterator[Call]:
        """Quicker, and as exact about what memory they hold, but it may be late to see a new holder."""
        return self._descriptors.glance({*self.family, *self._living}) if self._descriptors else iter(())

    def callers(self) -> list[Caller]:
        return [
            Caller(entry.pid, self._call(entry, entry.sequence % 2 == 0), entry.sequence, entry.answers)
            for entry in self.board.threads()
        ]

    def _call(self, entry: Posting, is_over: bool = True) -> Call:
        function, pid, thread, start_ns, end_ns, code, _, _, copied, data, _, _ = entry
        decoder = DECODERS.get(function)
        arguments, results = decoder.values(data, copied) if decoder else ({}, {})
        if code or not is_over:
            results = {}
        process, origin = self.name_of(pid), self.origin_of(entry)
        return Call(
            function, process, thread, arguments, results, code if is_over else None, start_ns, end_ns, origin
        )

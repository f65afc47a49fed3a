"""Tells where exported descriptors go. Closing and passing one are no HIP calls, so this looks in /proc."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator
from itertools import count
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from hip_regress._calls.call import Call

_File = tuple[int, int]  # device and inode
_LOOK_SECONDS = 0.5  # after which a new holder is noticed, even if no other has let go
_WAITING = re.compile(r"scm_fds: [1-9]")


class _Open(NamedTuple):
    process: str
    file: _File


class Descriptors:
    """Its methods give the calls that the program must have made, for the state to stay true."""

    def __init__(self, name_of: Callable[[int], str]) -> None:
        self._name_of = name_of
        self._open: dict[tuple[int, int], _Open] = {}  # by process and number
        self._runtimes: set[tuple[int, int, _File]] = (
            set()
        )  # the runtime's own, which are no hold of the program's
        self._in_flight: dict[_File, int] = {}  # the message that may still have each
        self._messages = count(1)
        self._next_look = 0.0

    def __bool__(self) -> bool:
        return bool(self._open or self._in_flight)

    def around(self, call: Call, pid: int, family: Collection[int]) -> Iterator[Call]:
        """With that export or import, whose process waits meanwhile."""
        fd, files = {**call.arguments, **call.results}.get("fd", -1), _files_of(pid)
        file, earlier = files.pop(fd, None), self._open.get((pid, fd))
        if file and all(known != _Open(call.process, file) for known in self._open.values()):
            self._runtimes |= {(pid, number, file) for number in files if files[number] == file}
        if earlier and earlier != (call.process, file):  # the number was closed, and is in use again
            yield from self.look({pid, *family}, but=(pid, fd))
        if file and "fd" in call.results:
            self._open[pid, fd] = _Open(call.process, file)
        elif file and (pid, fd) not in self._open:
            yield from self._arrive(pid, fd, file)
        yield call

    def glance(self, pids: Collection[int]) -> Iterator[Call]:
        """While each known descriptor is open, its memory is held whoever else has one, so we look seldom."""
        is_unchanged = not self._in_flight and all(
            known == (self._name_of(pid), _file_of(f"/proc/{pid}/fd/{fd}"))
            for (pid, fd), known in self._open.items()
        )
        return iter(()) if is_unchanged and monotonic() < self._next_look else self.look(pids)

    def look(self, pids: Collection[int], but: tuple[int, int] | None = None) -> Iterator[Call]:
        self._next_look = monotonic() + _LOOK_SECONDS
        was_in_flight = any(map(_has_descriptors_in_flight, pids))
        found = {(pid, fd): file for pid in pids for fd, file in _files_of(pid).items()}
        self._runtimes &= {(*place, file) for place, file in found.items()}
        gone = {
            place: known
            for place, known in self._open.items()
            if known != (self._name_of(place[0]), found.get(place)) or place == but
        }
        # Whatever was closed stays in a message until its next holder is known.
        for (pid, fd), (process, file) in gone.items():
            if file not in self._in_flight:
                yield self._send(process, fd, file)
            del self._open[pid, fd]
            yield Call("close", process, pid, {"fd": fd})
        followed = {*self._in_flight, *(known.file for known in self._open.values())}
        for (pid, fd), file in found.items():
            is_new = (
                (pid, fd) not in self._open and (pid, fd) != but and (pid, fd, file) not in self._runtimes
            )
            if is_new and file in followed:
                yield from self._arrive(pid, fd, file)
        if self._in_flight and not was_in_flight and not any(map(_has_descriptors_in_flight, pids)):
            while self._in_flight:
                yield Call("discard", arguments={"message": self._in_flight.popitem()[1]})

    def _send(self, process: str, fd: int, file: _File) -> Call:
        self._in_flight[file] = next(self._messages)
        return Call("send", process, 0, {"fd": fd}, {"message": self._in_flight[file]})

    def _arrive(self, pid: int, fd: int, file: _File) -> Iterator[Call]:
        holders = ((known.process, number) for (_, number), known in self._open.items() if known.file == file)
        if file not in self._in_flight and (holder := next(holders, None)):
            yield self._send(*holder, file)
        if file in self._in_flight:
            self._open[pid, fd] = _Open(self._name_of(pid), file)
            yield Call("receive", self._name_of(pid), pid, {"message": self._in_flight.pop(file)}, {"fd": fd})


def _files_of(pid: int) -> dict[int, _File]:
    """psutil lists neither a descriptor's inode nor one that is no regular file."""
    found = {}
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            if file := _file_of(entry.path):
                found[int(entry.name)] = file
    return found


def _file_of(link: str) -> _File | None:
    try:
        status = os.stat(link)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _has_descriptors_in_flight(pid: int) -> bool:
    """From Linux 5.6 on, a Unix socket tells how many wait in its queue."""
    for link in Path(f"/proc/{pid}/fd").glob("*"):
        with contextlib.suppress(OSError):
            if link.is_socket() and _WAITING.search(Path(f"/proc/{pid}/fdinfo/{link.name}").read_text()):
                return True
    return False

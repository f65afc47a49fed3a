"""Looks addresses up in a binary's debug information, with binutils' addr2line."""

import contextlib
import os
import re
import subprocess
import weakref
from pathlib import Path
from typing import NamedTuple

_MOST_KEPT_OPEN = 256
_SECONDS = 120
_ANSWER = re.compile(r"^0x([0-9a-f]+)$", re.MULTILINE)
_LINE = re.compile(r"(.*):([1-9]\d*)(?: \(discriminator \d+\))?")

_kept_open: "weakref.WeakSet[Binary]" = weakref.WeakSet()


class Source(NamedTuple):
    function: str | None
    path: Path | None = None
    line: int | None = None


class Binary:
    """It is kept open, since a test may build a program, run it and remove it."""

    def __init__(self, path: Path, modified_ns: int) -> None:
        self.path = path
        self._modified_ns = modified_ns
        self._names = [str(path)]
        self._wanted: set[int] = set()
        self._sources: dict[int, list[Source]] = {}
        if len(_kept_open) < _MOST_KEPT_OPEN:
            with contextlib.suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY)
                weakref.finalize(self, os.close, descriptor)
                self._names.append(f"/proc/{os.getpid()}/fd/{descriptor}")
                _kept_open.add(self)

    def expect(self, offset: int) -> None:
        """One run of addr2line answers for all the offsets that are expected by then."""
        if offset not in self._sources:
            self._wanted.add(offset)

    def sources(self, offset: int) -> list[Source]:
        """The function there, and those into which it is inlined."""
        if offset not in self._sources:
            offsets, self._wanted = {offset, *self._wanted}, set()
            self._sources |= {wanted: [Source(None)] for wanted in offsets}
            _, *parts = _ANSWER.split(self._ask(offsets))
            for address, answer in zip(parts[::2], parts[1::2], strict=True):
                lines = answer.strip("\n").split("\n")
                self._sources[int(address, 16)] = list(map(_source, lines[::2], lines[1::2]))
        return self._sources[offset]

    def _ask(self, offsets: set[int]) -> str:
        """Empty if the file has been built anew, so that its lines would be wrong."""
        for name in self._names:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                if os.stat(name).st_mtime_ns == self._modified_ns:
                    command = [
                        "addr2line",
                        "--addresses",
                        "--functions",
                        "--inlines",
                        "--demangle",
                        "-e",
                        name,
                    ]
                    question = " \n".join(map(hex, offsets)).encode() + b"\n"
                    done = subprocess.run(command, input=question, capture_output=True, timeout=_SECONDS)
                    return os.fsdecode(done.stdout)
        return ""


def _source(function: str, place: str) -> Source:
    name, found = None if function == "??" else function, _LINE.fullmatch(place)
    return Source(name, Path(os.path.normpath(found[1])), int(found[2])) if found else Source(name)

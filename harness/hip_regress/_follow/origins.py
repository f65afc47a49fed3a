"""Turns the stacks that the follower tells of into the lines of the user's code."""

import linecache
import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from hip_regress._calls.origin import NOWHERE, Origin, Place
from hip_regress._follow.binaries import Binary
from hip_regress._follow.board import Posting
from hip_regress._follow.ownership import is_installed, may_be_own

_SEEN_SLOTS = 1 << 16  # as in board.h
_MOST_PLACES, _DEEPEST_WRAPPER = 6, 4
_A_CALL = re.compile(r"\bhip\.?[A-Z]|\bhsa_|<<<")
_MOST_NATIVE_FRAMES = 24  # most may turn out to be in the standard library's headers
_MOST_ORIGINS = 1 << 14  # that are kept for the calls to come
_PYTHONS_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}  # by the size of a character
_GLUE = re.compile(r"__device_stub__|^_start$")  # which compilers add

_Stack = tuple[tuple[Binary | Path, int], ...]  # offsets in binaries, and lines in Python's files


@dataclass(slots=True)
class _Known:
    id: int
    stack: _Stack
    origin: Origin | None = None  # the last, which is right until the test changes


class Origins:
    def __init__(self, working_folder: Path) -> None:
        self._folder = working_folder
        self._files: dict[int, Binary | Path | None] = {}  # None for one that is not the user's
        # As in the follower, a stack takes the slot of an earlier one, so there is a limit to them.
        self._stacks: defaultdict[int, dict[int, _Known]] = defaultdict(dict)
        self._origin = lru_cache(_MOST_ORIGINS)(self._new_origin)

    def add_file(self, posting: Posting) -> None:
        key, modified_ns = posting.words
        if key in self._files:
            return
        encoding = _PYTHONS_ENCODINGS.get(posting.code)
        name = posting.tail.decode(encoding, "surrogatepass") if encoding else posting.text
        if not name or name.startswith("<") or "\0" in name:
            self._files[key] = None
        elif encoding:
            self._files[key] = None if is_installed(path := self._whole(name)) else path
        else:
            self._files[key] = Binary(path, modified_ns) if may_be_own(path := Path(name)) else None

    def add_stack(self, posting: Posting) -> None:
        frames = [(self._files.get(key), place) for key, place in struct.iter_unpack("QQ", posting.tail)]
        native = [(file, offset) for file, offset in frames if isinstance(file, Binary)][:_MOST_NATIVE_FRAMES]
        python = [(file, line) for file, line in frames if isinstance(file, Path)][:_MOST_PLACES]
        for binary, offset in native:
            binary.expect(offset)
        self._stacks[posting.pid][posting.stack % _SEEN_SLOTS] = _Known(posting.stack, (*native, *python))

    def forget(self, pid: int) -> None:
        self._stacks.pop(pid, None)

    def of(self, posting: Posting, test: str | None) -> Origin:
        known = self._stacks[posting.pid].get(posting.stack % _SEEN_SLOTS)
        if not known or known.id != posting.stack:
            return self._origin(test, ())
        if not known.origin or known.origin.test != test:
            known.origin = self._origin(test, known.stack)
        return known.origin

    def _new_origin(self, test: str | None, stack: _Stack) -> Origin:
        return Origin(test, partial(self._places, stack)) if test or stack else NOWHERE

    def _places(self, stack: _Stack) -> list[Place]:
        """Those without a line count only if none has one. A wrapper for any call is left out."""
        places: list[Place] = []
        for file, number in stack:
            places += self._native(file, number) if isinstance(file, Binary) else [self._line(file, number)]
        places = [place for place in places if place.line] or places
        first = next(
            (depth for depth, place in enumerate(places[:_DEEPEST_WRAPPER]) if _names_a_call(place)), 0
        )
        return places[first : first + _MOST_PLACES]

    def _native(self, binary: Binary, offset: int) -> Iterator[Place]:
        """An installed binary is the user's only where its source lies in the working folder."""
        is_own = not is_installed(binary.path)
        for function, path, line in binary.sources(offset):
            if _GLUE.search(function or "") or (path and is_installed(self._whole(path))):
                continue
            if path and line and (self._is_here(self._whole(path)) or (is_own and path.is_absolute())):
                yield self._line(self._whole(path), line)
            elif is_own:
                yield Place(function or f"{binary.path.name}+{offset:#x}")

    def _whole(self, name: str | Path) -> Path:
        """A compiler may have known the working folder by a link."""
        path = Path(os.path.normpath(self._folder / name))
        if not path.is_relative_to(self._folder) and self._is_here(real := Path(os.path.realpath(path))):
            return real
        return path

    def _is_here(self, path: Path) -> bool:
        return path.is_relative_to(self._folder) and os.path.exists(path)

    def _line(self, path: Path, line: int) -> Place:
        shown = path.relative_to(self._folder) if path.is_relative_to(self._folder) else path
        return Place(f"{shown}:{line}", path, line)


def _names_a_call(place: Place) -> bool:
    return bool(place.path and place.line and _A_CALL.search(linecache.getline(str(place.path), place.line)))

"""Turns the stacks that the follower tells of into the lines of the user's code."""

import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

from hip_regress._calls.origin import NOWHERE, Origin, Place
from hip_regress._follow.binaries import Binary
from hip_regress._follow.board import Posting
from hip_regress._follow.ownership import is_installed, may_be_own

_SEEN_SLOTS = 1 << 16  # as in board.h
_MOST_PLACES = 6
_MOST_ORIGINS = 1 << 14  # that are kept for the calls to come
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_GLUE = re.compile(r"__device_stub__|^_start$")  # which compilers add

_Stack = tuple[tuple[Binary | Path, int], ...]  # offsets in binaries, and lines in Python's files


class Origins:
    def __init__(self, working_folder: Path) -> None:
        self._folder = working_folder
        self._files: dict[int, Binary | Path | None] = {}  # None for one that is not the user's
        # As in the follower, a stack takes the slot of an earlier one, so there is a limit to them.
        self._stacks: defaultdict[int, dict[int, tuple[int, _Stack]]] = defaultdict(dict)
        self._origin = lru_cache(_MOST_ORIGINS)(self._new_origin)

    def add_file(self, posting: Posting) -> None:
        key, modified_ns = posting.words
        if key in self._files:
            return
        name = (
            posting.tail.decode(_ENCODINGS[posting.code], "surrogatepass") if posting.code else posting.text
        )
        path = Path(os.path.normpath(self._folder / name))
        if not name or name.startswith("<"):
            self._files[key] = None
        elif posting.code:
            self._files[key] = None if is_installed(path) else path
        else:
            self._files[key] = Binary(path, modified_ns) if may_be_own(path) else None

    def add_stack(self, posting: Posting) -> None:
        frames = ((self._files.get(key), place) for key, place in struct.iter_unpack("QQ", posting.tail))
        stack = tuple((file, place) for file, place in frames if file)
        for file, place in stack:
            if isinstance(file, Binary):
                file.expect(place)
        self._stacks[posting.pid][posting.stack % _SEEN_SLOTS] = posting.stack, stack

    def forget(self, pid: int) -> None:
        self._stacks.pop(pid, None)

    def of(self, posting: Posting, test: str | None) -> Origin:
        id, stack = self._stacks[posting.pid].get(posting.stack % _SEEN_SLOTS, (0, ()))
        return self._origin(test, stack if id == posting.stack else ())

    def _new_origin(self, test: str | None, stack: _Stack) -> Origin:
        return Origin(test, partial(self._places, stack)) if test or stack else NOWHERE

    def _places(self, stack: _Stack) -> list[Place]:
        """Native frames are inside Python's. Those without a line count only if no frame has one."""
        native = [place for file, at in stack if isinstance(file, Binary) for place in self._native(file, at)]
        python = [self._line(file, line) for file, line in stack if isinstance(file, Path)]
        with_lines = [place for place in (*native, *python) if place.line]
        return list(islice(with_lines or native, _MOST_PLACES))

    def _native(self, binary: Binary, offset: int) -> Iterator[Place]:
        is_elsewhere = is_installed(binary.path)
        for function, path, line in binary.sources(offset):
            if function and _GLUE.search(function):
                continue
            if path and line:
                whole = Path(os.path.normpath(self._folder / path))
                # A relative path is from a build elsewhere, unless the file is here.
                is_here = whole.is_relative_to(self._folder) and whole.exists()
                if (is_here or (path.is_absolute() and not is_elsewhere)) and not is_installed(whole):
                    yield self._line(whole, line)
                elif not path.is_absolute() and not is_elsewhere and function:
                    yield Place(function)
            elif not is_elsewhere:
                yield Place(function or f"{binary.path.name}+{offset:#x}")

    def _line(self, path: Path, line: int) -> Place:
        shown = path.relative_to(self._folder) if path.is_relative_to(self._folder) else path
        return Place(f"{shown}:{line}", path, line)

"""Follows a case's own Python while it is recorded, for what the stand-in fixtures cannot see.

It stops the case before a call into any library that could act on the machine.
"""

import ast
import gc
import inspect
import linecache
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from hip_regress._package import CASES

# What only computes. Anything else acts on the machine, and would be missing from the program.
_PURE_MODULES = {"builtins", "collections", "contextlib", "dataclasses", "enum", "functools", "hip_regress"}
_PURE_MODULES |= {"itertools", "math", "operator", "pathlib", "typing"}
_IMPURE_BUILTINS = ("input", "exec", "eval", "breakpoint")
_PURE_PATH_METHODS = ("parent", "parents", "joinpath", "with_name", "with_suffix", "resolve", "name", "stem")
_CATCHERS = ("suppress", "raises")


class Unrecordable(BaseException):
    """What the case does, as "it ...". It is no Exception, so that the case's handlers let it through."""


class Tracer:
    def __init__(self, case_file: str) -> None:
        self._case_file = case_file
        self._frames: list[FrameType] = []  # the case's own, while they run
        self._users_code: dict[CodeType, bool] = {}
        self._repeats = 0
        self.location = ""

    @contextmanager
    def tracing(self, learn_names: Callable[[Mapping[str, Any]], None]) -> Iterator[None]:
        def look(frame: FrameType, event: str, callee: Any) -> None:
            caller = self._frames[-1] if self._frames else None
            if event == "call" and self._is_users(frame):
                if frame.f_code.co_name == "__exit__":
                    raise Unrecordable("it has a context manager of its own, which may catch failures")
                if caller:
                    learn_names(caller.f_locals)
                self._frames.append(frame)
            elif caller is not None and (frame is caller or (event == "call" and frame.f_back is caller)):
                self.location = f"{caller.f_code.co_filename.rpartition('/')[2]}:{caller.f_lineno}"
                learn_names(caller.f_locals)
                if event == "return":
                    if frame.f_code.co_flags & inspect.CO_GENERATOR:  # its handlers outlast a yield
                        self.check_handlers()
                    self._frames.pop()
                elif event == "call":
                    self._check_pure(_package_of(frame.f_globals), frame.f_code.co_name)
                elif event == "c_call":
                    owner = callee.__module__ or type(callee.__self__).__module__
                    self._check_pure(owner.lstrip("_"), callee.__name__)

        previous, collects = sys.getprofile(), gc.isenabled()
        gc.disable()  # A collection runs others' code at any line, which would pass for the case's own call.
        sys.setprofile(look)
        try:
            yield
        finally:
            sys.setprofile(previous)
            if collects:
                gc.enable()

    @contextmanager
    def repeating(self) -> Iterator[None]:
        """Around steps that stand for many rounds or threads."""
        self._repeats += 1
        yield
        self._repeats -= 1

    def check_handlers(self) -> None:
        """No call fails while we record, so what a handler does about a failure would be lost."""
        if any(_catches(node) for frame in self._frames for node in _blocks_around(frame)):
            raise Unrecordable("it catches failures in Python; use fails_with()")

    def check_own(self, function: Any) -> None:
        """We call the functions that a case gives to a worker, and a library's would not be followed."""
        plain = getattr(function, "func", function)  # of a partial
        code = getattr(plain, "__code__", None)
        if code is None or (code.co_filename != self._case_file and is_library(code, plain.__globals__)):
            raise Unrecordable("it gives a worker something other than a function of its own to run")

    def check_plain_loop(self) -> None:
        line = self._frames[-1].f_lineno
        for node in _blocks_around(self._frames[-1]):
            if isinstance(node, ast.For) and line < node.body[0].lineno + (node.lineno == node.end_lineno):
                source = node.iter
                if isinstance(source, ast.Name) or ast.unparse(source).split("(")[0].endswith("rounds"):
                    return
        raise Unrecordable("it uses rounds other than in a plain `for` statement")

    def variables(self) -> list[dict[str, Any]]:
        """Those of each of the case's functions that is running."""
        return [dict(frame.f_locals) for frame in self._frames]

    def _is_users(self, frame: FrameType) -> bool:
        if (known := self._users_code.get(frame.f_code)) is None:
            known = frame.f_code.co_filename == self._case_file or not is_library(
                frame.f_code, frame.f_globals
            )
            self._users_code[frame.f_code] = known
        return known

    def _check_pure(self, module: str, name: str) -> None:
        touches_files = module == "pathlib" and not name.startswith("__") and name not in _PURE_PATH_METHODS
        # An iterator's state cannot be seen, and may make a later round differ.
        is_impure = module == "builtins" and (name in _IMPURE_BUILTINS or (name == "next" and self._repeats))
        if module not in _PURE_MODULES or touches_files or is_impure:
            raise Unrecordable(f"it calls Python's {module}.{name}")


def is_library(code: CodeType, its_globals: Mapping[str, Any]) -> bool:
    if code.co_filename.startswith(str(CASES)):  # which a wheel installs among the libraries
        return False
    package = _package_of(its_globals)
    return package == "hip_regress" or package in sys.stdlib_module_names or "-packages/" in code.co_filename


def _package_of(its_globals: Mapping[str, Any]) -> str:
    return str(its_globals.get("__name__")).partition(".")[0]


def _blocks_around(frame: FrameType) -> list[ast.Try | ast.With | ast.For]:
    blocks = _blocks_in("".join(linecache.getlines(frame.f_code.co_filename)))
    return [node for node in blocks if node.lineno <= frame.f_lineno <= (node.end_lineno or 0)]


@lru_cache(maxsize=16)
def _blocks_in(source: str) -> list[ast.Try | ast.With | ast.For]:
    with untraced():
        return [
            node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Try | ast.With | ast.For)
        ]


@lru_cache(maxsize=256)
def _catches(node: ast.Try | ast.With | ast.For) -> bool:
    if isinstance(node, ast.With):
        return any(f"{name}(" in ast.unparse(item) for name in _CATCHERS for item in node.items)
    return isinstance(node, ast.Try) and bool(node.handlers)


@contextmanager
def untraced() -> Iterator[None]:
    """Around our own work, which tracing would make several times slower."""
    look = sys.getprofile()
    sys.setprofile(None)
    try:
        yield
    finally:
        sys.setprofile(look)

"""Watches a case's Python while it is recorded, for what the stand-in fixtures cannot see."""

import ast
import inspect
import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from hip_regress._export.refusal import Refusal

# What only computes. Anything else acts on the machine, and would be missing from the program.
_PURE_MODULES = {"builtins", "collections", "contextlib", "dataclasses", "enum", "functools", "hip_regress"}
_PURE_MODULES |= {"itertools", "math", "operator", "pathlib", "typing"}
_IMPURE_BUILTINS = ("input", "next", "exec", "eval")
_PURE_PATH_METHODS = ("parent", "joinpath", "with_name", "with_suffix", "resolve", "name", "stem")
_CATCHERS = ("suppress", "raises")


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


class Onlooker:
    def __init__(self, case_file: str) -> None:
        self._case_file = case_file
        self._frames: list[FrameType] = []  # the case's own, while they run
        self._trees: dict[str, list[ast.AST]] = {}
        self.location = ""

    @contextmanager
    def watching(self, learn_names: Callable[[dict[str, Any]], None]) -> Iterator[None]:
        def look(frame: FrameType, event: str, callee: Any) -> None:
            caller = self._frames[-1] if self._frames else None
            if event == "call" and self._is_users(frame):
                if frame.f_code.co_name == "__exit__":
                    raise Refusal("it has a context manager of its own, which may catch failures")
                if caller:
                    learn_names(caller.f_locals)
                self._frames.append(frame)
            elif caller is not None and caller in (frame, frame.f_back):
                self.location = f"{caller.f_code.co_filename.rpartition('/')[2]}:{caller.f_lineno}"
                learn_names(caller.f_locals)
                if event == "return" and frame is caller:
                    if frame.f_code.co_flags & inspect.CO_GENERATOR:  # its handlers outlast a yield
                        self.check_handlers()
                    self._frames.pop()
                elif event == "call":
                    _check_pure(_package_of(frame), frame.f_code.co_name)
                elif event == "c_call" and frame is caller:
                    owner = callee.__module__ or type(callee.__self__).__module__
                    _check_pure(owner.lstrip("_"), callee.__name__)

        previous = sys.getprofile()
        sys.setprofile(look)
        try:
            yield
        finally:
            sys.setprofile(previous)

    def check_handlers(self) -> None:
        """No call fails while we record, so what a handler does about a failure would be lost."""
        for node in self._nodes_around(self._frames):
            catches = isinstance(node, ast.Try) and node.handlers
            managers = [ast.unparse(item) for item in node.items] if isinstance(node, ast.With) else []
            if catches or any(f"{name}(" in manager for name in _CATCHERS for manager in managers):
                raise Refusal("it catches failures in Python; use fails_with()")

    def check_plain_loop(self) -> None:
        line = self._frames[-1].f_lineno
        for node in self._nodes_around(self._frames[-1:]):
            if isinstance(node, ast.For) and line < node.body[0].lineno + (node.lineno == node.end_lineno):
                source = node.iter
                if isinstance(source, ast.Name) or ast.unparse(source).split("(")[0].endswith("rounds"):
                    return
        raise Refusal("it uses rounds other than in a plain `for` statement")

    def python_state(self) -> list[object]:
        return [_plain(dict(frame.f_locals)) for frame in self._frames]

    def _is_users(self, frame: FrameType) -> bool:
        file, package = frame.f_code.co_filename, _package_of(frame)
        in_library = package in ("hip_regress", *sys.stdlib_module_names) or "-packages/" in file
        return file == self._case_file or not in_library

    def _nodes_around(self, frames: list[FrameType]) -> Iterator[ast.Try | ast.With | ast.For]:
        for frame in frames:
            file = frame.f_code.co_filename
            if file not in self._trees:
                self._trees[file] = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
            for node in self._trees[file]:
                is_block = isinstance(node, ast.Try | ast.With | ast.For)
                if is_block and node.lineno <= frame.f_lineno <= node.end_lineno:  # type: ignore[attr-defined]
                    yield node  # type: ignore[misc]


def _check_pure(module: str, name: str) -> None:
    touches_files = module == "pathlib" and not name.startswith("__") and name not in _PURE_PATH_METHODS
    if module not in _PURE_MODULES or touches_files or (module == "builtins" and name in _IMPURE_BUILTINS):
        raise Refusal(f"it calls Python's {module}.{name}")


def _plain(value: object, depth: int = 4) -> object:
    """What Python alone holds in `value`. Stand-ins count only by their presence."""
    if isinstance(value, dict) and depth:
        return [(key, _plain(each, depth - 1)) for key, each in value.items()]
    if isinstance(value, list | tuple | set) and depth:
        return [_plain(each, depth - 1) for each in value]
    return value if isinstance(value, int | float | str | bytes) else None

"""All reproducers: ours, and those in the user's folders."""

import contextlib
import importlib.util
import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType

from hip_regress._catalogue.entry import OWN_GROUPS, Entry, defined_by, entry_of
from hip_regress._errors import UsageError
from hip_regress._package import CASES

_TEST_FILE = re.compile(r"test_.*\.py|[^.].*_test\.py")  # as pytest has it


class Catalogue:
    """Loads its files on first use."""

    def __init__(self, folders: Iterable[Path] = ()) -> None:
        self.folders = tuple(folders)

    @cached_property
    def _index(self) -> "_Index":
        index = _Index()
        for folder in (CASES, *self.folders):
            modules = _own_modules(folder) if folder is CASES else map(import_file, _files_in(folder))
            if not [entry for module in modules for entry in index.add_module(module)]:
                raise UsageError(f"--cases {folder} holds no reproducer; put each in a file named test_*.py")
        index.check_dependencies()
        return index

    def __iter__(self) -> Iterator[Entry]:
        """Without the cases that run real software, which have no record and run only on request."""
        return (entry for entry in self.with_real() if not entry.real_of)

    def with_real(self) -> list[Entry]:
        return sorted(self._index.entries.values(), key=lambda entry: id_order(entry.id))

    def get(self, id: str) -> Entry | None:
        return self._index.entries.get(id)

    def files_of(self, id: str) -> list[Path]:
        """The test files that define this ID, or import it."""
        return self._index.files.get(id, [])

    def may_block(self, entry: Entry) -> list[Entry]:
        """Those that `entry` names in `blocked_by`, and those with a bug that can stop any case."""
        ids = {*self._index.blocking, *entry.blocked_by}
        return [self._index.entries[id] for id in sorted(ids, key=id_order) if id in self._index.entries]

    def add(self, entry: Entry) -> None:
        self._index.add(entry)

    def add_module(self, module: ModuleType) -> list[Entry]:
        """Returns every reproducer that it defines or imports, whether or not pytest can find it."""
        return self._index.add_module(module)


class _Index:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.files: dict[str, list[Path]] = {}
        self.blocking: set[str] = set()
        self._defining_file: dict[str, Path] = {}

    def add(self, entry: Entry) -> None:
        if entry.group in OWN_GROUPS and not entry.is_ours:
            raise UsageError(f"{entry.path}: the prefix of {entry.id} is ours; use your own, as in ACME-001")
        other = self.entries.setdefault(entry.id, entry)
        same_name = other.function.__name__ == entry.function.__name__
        if not same_name or not (other.path == entry.path or entry.is_ours):
            raise _duplicate(entry.id, entry.path, other.path)
        labels = {label for variant in entry.variants for label in variant.labels}
        for bug in entry.known:
            if bug.variant is not None and bug.variant not in labels:
                raise UsageError(f"{entry.path}: {entry.id} has no variant {bug.variant!r}; check its name")
            if bug.blocks:
                self.blocking.add(entry.id)
        if entry.workload:
            self._check_name(entry, entry.workload.name)

    def _check_name(self, replay: Entry, name: str) -> None:
        for other in self.entries.values():
            if other.workload and other.workload.name == name and other.id != replay.id:
                raise UsageError(f"{replay.path}: {other.id} has a workload {name} too; choose another name")

    def check_dependencies(self) -> None:
        for entry in self.entries.values():
            for id in entry.workload.depends_on if entry.workload and not entry.is_ours else ():
                if id not in self.entries:
                    raise UsageError(
                        f"{entry.path}: its workload depends on {id!r}, which no case has; "
                        "write the ID as `hip-regress list` does, or name its folder with --cases"
                    )

    def add_module(self, module: ModuleType) -> list[Entry]:
        path = Path(inspect.getfile(module))
        real_path = path.resolve()
        defined: dict[str, Entry] = {}
        for entry in defined_by(module):
            other = real_path if entry.is_ours else self._defining_file.setdefault(entry.id, real_path)
            if defined.setdefault(entry.id, entry) is not entry or other != real_path:
                raise _duplicate(entry.id, path, other)
        # Those that have a name come first: `case_notes` may have been given a wrapper.
        found: dict[str, Entry] = {}
        for entry in (*filter(None, map(entry_behind, _members(module))), *defined.values()):
            self.add(entry)
            found.setdefault(entry.id, entry)
        for id in found:
            self.files.setdefault(id, []).append(path)
        return list(found.values())


def id_order(id: str) -> tuple[int, str, int]:
    group, _, number = id.partition("-")
    rank = OWN_GROUPS.index(group) if group in OWN_GROUPS else len(OWN_GROUPS)
    return rank, group, int(number) if number.isdigit() else 0


def entry_behind(function: object) -> Entry | None:
    """Also looks through decorators that do not use `functools.wraps`."""
    waiting, seen = [function], set()
    for member in waiting:
        if entry := entry_of(member):
            return entry
        if id(member) not in seen:
            seen.add(id(member))
            waiting += [
                held for held in _held_by(member) if isinstance(held, partial) or inspect.isfunction(held)
            ]
    return None


def _held_by(function: object) -> Iterator[object]:
    if isinstance(function, partial):
        yield from (function.func, *function.args, *function.keywords.values())
    elif isinstance(function, staticmethod | classmethod):
        yield function.__func__
    elif inspect.isfunction(function):
        yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # it is empty
                yield cell.cell_contents


def _members(module: ModuleType) -> Iterator[object]:
    for name, value in list(vars(module).items()):
        yield value
        if name.startswith("Test") and inspect.isclass(value):
            yield from (member for base in value.__mro__ for member in vars(base).values())


def _duplicate(id: str, path: Path, other: Path) -> UsageError:
    return UsageError(f"{path}: duplicate ID {id}, which {other} has; choose another")


def _files_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UsageError(f"--cases {folder} is not a folder; name the one that holds your test_*.py")
    folder = folder.resolve()
    if folder != CASES and str(folder) not in sys.path:
        sys.path.append(str(folder))  # for the modules that its cases share
    files, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "site-packages")
        if (real := os.path.realpath(parent)) in visited:  # by way of a link
            folders.clear()
        else:
            visited.add(real)
            files += [Path(parent, name) for name in names if _TEST_FILE.fullmatch(name)]
    return sorted(files)


@cache
def _own_modules(folder: Path) -> list[ModuleType]:
    """Unlike a user's, they do not change while a command runs, and it may make many catalogues."""
    return [*map(import_file, _files_in(folder))]


def import_file(path: Path) -> ModuleType:
    """Runs a user's file as a module of its own. Whatever it raises is a mistake in that file."""
    name = f"_hip_regress_file_{abs(hash(path))}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit and pytest.skip too
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        cause = error if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
        raise UsageError(f"{path}{f':{lines[-1]}' if lines else ''}: {cause}") from error
    return module

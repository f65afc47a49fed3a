"""All reproducers: ours, and those in the user's folders."""

import importlib.util
import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from hip_regress._catalogue.entry import Entry, entry_of
from hip_regress._errors import UsageError
from hip_regress._package import CASES

OWN_GROUPS = ("IPC", "EVENT", "VMM", "POOL")


class Catalogue:
    """Loads its files on first use."""

    def __init__(self, folders: Iterable[Path] = ()) -> None:
        self._folders = tuple(folders)

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for folder in (CASES, *self._folders):
            for entry in _load_folder(folder):
                _add(entries, entry)
        return entries

    def __iter__(self) -> Iterator[Entry]:
        return iter(sorted(self._entries.values(), key=lambda entry: id_order(entry.id)))

    def get(self, id: str) -> Entry | None:
        return self._entries.get(id)

    def add(self, entry: Entry) -> None:
        _add(self._entries, entry)


def id_order(id: str) -> tuple[int, str, int]:
    group, _, number = id.partition("-")
    rank = OWN_GROUPS.index(group) if group in OWN_GROUPS else len(OWN_GROUPS)
    return rank, group, int(number) if number.isdigit() else 0


def _add(entries: dict[str, Entry], entry: Entry) -> None:
    name = entry.function.__name__
    other = entries.setdefault(entry.id, entry)
    # A checkout's cases may be run by an installed copy of the package, which has the same files.
    is_ours = entry.group in OWN_GROUPS and (CASES / entry.path.parent.name / entry.path.name).exists()
    if other.function.__name__ != name or not (other.path == entry.path or is_ours):
        raise UsageError(f"{entry.path}: duplicate ID {entry.id}, which {other.path} has; choose another")
    if entry.group in OWN_GROUPS and not is_ours:
        raise UsageError(f"{entry.path}: the prefix of {entry.id} is ours; use your own, as in ACME-001")
    if not name.startswith("test"):
        raise UsageError(f"{entry.path}: pytest would not find {name}; begin its name with test_")
    labels = {label for variant in entry.variants for label in variant.labels}
    for bug in entry.known:
        if bug.variant is not None and bug.variant not in labels:
            raise UsageError(f"{entry.path}: {entry.id} has no variant {bug.variant!r}; check its name")


def _load_folder(folder: Path) -> list[Entry]:
    if not folder.is_dir():
        raise UsageError(f"--cases {folder} is not a folder; name the one that holds your test_*.py")
    folder = folder.resolve()
    if folder != CASES and str(folder) not in sys.path:
        sys.path.append(str(folder))  # for the modules that its cases share
    files = (path for path in sorted(folder.rglob("test_*.py")) if not _is_hidden(path.relative_to(folder)))
    entries = [entry for path in files for value in _import(path).values() if (entry := entry_of(value))]
    if not entries:
        raise UsageError(f"--cases {folder} holds no reproducer; put each in a file named test_*.py")
    return entries


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") or part == "site-packages" for part in path.parts)


def _import(path: Path) -> dict[str, object]:
    name = f"_hip_regress_case_{abs(hash(path))}"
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
    return vars(module)

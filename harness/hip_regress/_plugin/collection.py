"""Turns reproducers into pytest items, one a variant, and keeps those that were asked for."""

import importlib.util
import re
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from hip_regress._catalogue.catalogue import Catalogue, id_order
from hip_regress._catalogue.entry import ID_PATTERN, Entry, entry_of
from hip_regress._catalogue.select import select
from hip_regress._catalogue.variants import Variant
from hip_regress._errors import UsageError
from hip_regress._results.model import Slot
from hip_regress._session.options import Options

_POSITION = "_hip_regress_variant"
# pytest-timeout's limit on one run of a case. Every wait has its own, far shorter, deadline.
_BACKSTOP_SECONDS = 1800


@dataclass(frozen=True)
class Planned:
    entry: Entry
    position: int
    siblings: int

    @property
    def variant(self) -> Variant:
        return self.entry.variants[self.position]


PLANNED = pytest.StashKey[Planned]()


def load_conftests(config: pytest.Config, folders: tuple[Path, ...]) -> None:
    """Those in the --cases folders alone. pytest would add those of any project around them, or around us."""
    files = (path for folder in folders for path in sorted(folder.rglob("conftest.py")))
    for number, path in enumerate(path for path in files if "site-packages" not in path.parts):
        spec = importlib.util.spec_from_file_location(f"_hip_regress_conftest_{number}", path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # sys.exit and pytest.skip too
            raise UsageError(f"{path}: {type(error).__name__}: {error}") from error
        config.pluginmanager.register(module)


def parametrize(metafunc: pytest.Metafunc, entry: Entry) -> None:
    names = list(entry.variants[0].arguments)
    metafunc.fixturenames.append(_POSITION)
    metafunc.parametrize(
        [_POSITION, *names],
        [(position, *variant.arguments.values()) for position, variant in enumerate(entry.variants)],
        ids=[f"{entry.id} {variant.name}".strip() for variant in entry.variants],
    )


def id_in(nodeid: str) -> str | None:
    match = re.search(rf"\[({ID_PATTERN})[ \]]", nodeid)
    return match[1] if match else None


def entry_of_item(item: pytest.Item) -> Entry | None:
    return entry_of(getattr(item, "function", None))


def keep_chosen(
    config: pytest.Config, items: list[pytest.Item], catalogue: Catalogue, options: Options, done: list[Slot]
) -> None:
    """Also puts the reproducers in the order of their IDs, after any other tests."""
    found = {item: entry for item in items if (entry := entry_of_item(item))}
    for item, entry in found.items():
        catalogue.add(entry)
        assert isinstance(item, pytest.Function)
        if set(item.callspec.params) - {_POSITION, *entry.variants[0].arguments}:
            raise UsageError(f"{entry.path}: {entry.id} is parametrized by pytest; use @variants instead")
    chosen = {entry.id for entry in chosen_entries(catalogue, options)}
    finished = {(slot.id, slot.variant) for slot in done}
    kept = [
        item
        for item, entry in sorted(found.items(), key=lambda pair: id_order(pair[1].id))
        if entry.id in chosen and (entry.id, entry.variants[_position(item)].name) not in finished
    ]
    if not options.id:
        kept = [item for item in items if item not in found] + kept
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


def _position(item: pytest.Item) -> int:
    assert isinstance(item, pytest.Function)
    return int(str(item.callspec.params[_POSITION]))


def chosen_entries(catalogue: Catalogue, options: Options) -> list[Entry]:
    """What is required also runs."""
    wanted = select(catalogue, [*options.id, *options.require])
    return wanted if options.id else list(catalogue)


def plan(items: list[pytest.Item], options: Options) -> None:
    found = {item: entry for item in items if (entry := entry_of_item(item))}
    counts = Counter(entry.id for entry in found.values())
    for item, entry in found.items():
        item.stash[PLANNED] = Planned(entry, _position(item), counts[entry.id])
        if item.config.pluginmanager.hasplugin("timeout") and not item.get_closest_marker("timeout"):
            seconds = _BACKSTOP_SECONDS * options.timeout_scale * options.repeat
            item.add_marker(pytest.mark.timeout(item.config.getoption("timeout") or seconds))

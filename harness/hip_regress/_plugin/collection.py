"""Turns reproducers into pytest items, one a variant, and keeps those that were asked for.

No case is lost on the way. One that pytest cannot run as it is written still gets an item, whose result is an
error that names the cure. Only a selection, such as -k or a plugin's, takes a case out of the run.
"""

import contextlib
import inspect
import os
import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest
from _pytest.mark import deselect_by_keyword, deselect_by_mark

from hip_regress._calls.symptoms import KINDS
from hip_regress._catalogue.catalogue import entry_behind, id_order
from hip_regress._catalogue.entry import OWN_GROUPS, Entry, defined_by
from hip_regress._catalogue.select import Choice, normal_id, replays_named
from hip_regress._catalogue.variants import Variant
from hip_regress._errors import HipRegressError
from hip_regress._plugin.message import Agenda
from hip_regress._results.model import WorkloadResult
from hip_regress._results.workloads import unjudged
from hip_regress._session.job import Job

_POSITION = "_hip_regress_variant"
# pytest-timeout's limit on one run of a case. Every wait has its own, far shorter, deadline.
_BACKSTOP_SECONDS = 1800
_NOT_COLLECTED = (
    "pytest does not collect it from {file}; it needs a name of its own that begins with test_, in a file "
    "that pytest is given or in a Test class there, with no `__test__ = False`"
)
_DROPPED = "a conftest.py or a plugin took it out of the run; to leave it out, use --exclude or a skip mark"


@dataclass
class Planned:
    entry: Entry
    position: int
    refusal: str | None = None  # why it cannot be run
    siblings: int = 1  # how many variants of its ID this run has

    @property
    def variant(self) -> Variant:
        return self.entry.variants[self.position]


PLANNED = pytest.StashKey[Planned]()


class _Uncollected(pytest.Item):
    """Stands in for a variant that pytest did not find."""

    def runtest(self) -> None:
        raise AssertionError("the runner gives it its result")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class Collection:
    def __init__(self, config: pytest.Config, job: Job, modules: list[pytest.Module]) -> None:
        self._config = config
        self._job = job
        self._modules = modules
        self._offered: list[pytest.Item] = []  # to -k, conftest.py and the like
        self._deselected_by_user: set[pytest.Item] = set()
        self._deselected_by_plugin: set[pytest.Item] = set()
        self._required: list[Entry] = []
        self._excluded: list[str] = []
        self._workloads: list[WorkloadResult] = []
        self._spared: list[list[str]] = []

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """We name folders, since pytest would list a whole folder again for each file that it is given."""
        if self._job.covers_catalogue and any(map(collection_path.is_relative_to, self._folders)):
            return collection_path not in self._paths_to_collect
        return None

    @cached_property
    def _folders(self) -> list[Path]:
        return self._job.folders()

    @cached_property
    def _paths_to_collect(self) -> set[Path]:
        with contextlib.suppress(HipRegressError):  # `choose` meets it again, where it can be reported
            return {path for file in self._job.files() for path in (file, *file.parents)}
        return set()

    def choose(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        """Also puts the reproducers in the order of their IDs, after any other tests."""
        job = self._job
        modules = [module for module in self._modules if defined_by(module.obj)]
        in_modules = [(module.path, job.catalogue.add_module(module.obj)) for module in modules]
        collected = self._one_for_each_variant(items)
        if not (collected or in_modules or job.options.id or job.options.require or job.covers_catalogue):
            return
        choice = job.choice()
        expected = self._expected(choice, in_modules)
        entries = {entry.id: entry for entry in job.catalogue.with_real() if entry.id in expected}
        entries |= {id: item.stash[PLANNED].entry for (id, _), item in collected.items()}
        self._required = [entries[entry.id] for entry in choice.required]
        self._excluded = [entry.id for entry in choice.excluded if entry.id in entries]
        self._workloads = [
            unjudged(job.catalogue, edition, required=edition.name in choice.required_workloads)
            for edition in choice.workloads
            if edition.case.id in entries
        ]
        self._spared = sorted(map(list, choice.spared))
        chosen = {entry.id for entry in choice.chosen}
        done = {(slot.id, slot.variant) for slot in job.done}
        for id in sorted(chosen & entries.keys(), key=id_order):
            for position, variant in enumerate(entries[id].variants):
                item = collected.get((id, position))
                if (id, variant.name) not in done and (item or id in expected):
                    self._offered.append(item or _uncollected(session, entries[id], position))
        self._mark(self._offered)
        others = [] if job.options.id else [item for item in items if not _entry_of(item)]
        kept = {*others, *self._offered}
        self._config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = [*others, *self._offered]

    def _one_for_each_variant(self, items: list[pytest.Item]) -> dict[tuple[str, int], pytest.Item]:
        """A case that another file imports is run once, from its own file."""
        found = [(item, entry) for item in items if (entry := _entry_of(item))]
        kept: dict[tuple[str, int], pytest.Item] = {}
        for item, entry in sorted(found, key=lambda pair: pair[0].path.name != pair[1].path.name):
            self._job.catalogue.add(entry)
            planned = item.stash[PLANNED] = Planned(entry, _parameters(item).get(_POSITION, 0))
            first = kept.setdefault((entry.id, planned.position), item)
            first.stash[PLANNED].refusal = first.stash[PLANNED].refusal or _refusal(item, entry, first)
        return kept

    def _expected(self, choice: Choice, in_modules: list[tuple[Path, list[Entry]]]) -> set[str]:
        """The IDs that must have an item for each variant, unless they are left out on purpose."""
        job = self._job
        if job.covers_catalogue:
            return {entry.id for entry in job.catalogue.with_real()}
        named = set(map(normal_id, job.options.id))
        replays = {entry.id for text in job.options.id for entry in replays_named(job.catalogue, text)}
        whole = (entries for path, entries in in_modules if self._is_collected_whole(path))
        return {
            *(entry.id for entries in whole for entry in entries),
            *(entry.id for entry in choice.chosen if normal_id(entry.id) in named),
            *(entry.id for entry in choice.chosen if replays & {entry.id, entry.real_of}),
            *(entry.id for entry in choice.required),
        }

    def _is_collected_whole(self, file: Path) -> bool:
        """With `FILE::NAME` or --last-failed, pytest makes items of only some of a file's tests."""
        if self._config.getoption("lf", False):
            return False
        return self._whole_paths is None or not self._whole_paths.isdisjoint((file, *file.parents))

    @cached_property
    def _whole_paths(self) -> set[Path] | None:
        """None if no argument names a single test."""
        whole = [word for word in self._config.args if "::" not in word]
        if len(whole) == len(self._config.args):
            return None
        return {Path(os.path.abspath(self._config.invocation_params.dir / word)) for word in whole}

    def _mark(self, items: list[pytest.Item]) -> None:
        groups = {item.stash[PLANNED].entry.group for item in items}
        usable = {group for group in groups if _register(self._config, group.lower(), _about_group(group))}
        for item in items:
            entry = item.stash[PLANNED].entry
            if entry.group in usable:
                item.add_marker(entry.group.lower())
            for kind in sorted({symptom.kind for bug in entry.known for symptom in bug.symptoms}):
                item.add_marker(kind)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        """A plugin that says what it leaves out is selecting for the user, as pytest does for -k."""
        frames = traceback.walk_stack(inspect.currentframe())
        modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
        caller = next(name for name in modules if not name.startswith((__name__, "pluggy")))
        # `hip-regress run` hides pytest's count of them, so there each gets a result.
        is_shown = caller.startswith("_pytest.") or not self._job.covers_catalogue
        (self._deselected_by_user if is_shown else self._deselected_by_plugin).update(items)

    def restore_dropped(self, items: list[pytest.Item]) -> None:
        accounted_for = {*items, *self._deselected_by_user}
        dropped = [item for item in self._offered if item not in accounted_for]
        # They were gone before the user's selection was applied.
        deselect_by_keyword(dropped, self._config)
        deselect_by_mark(dropped, self._config)
        for item in dropped:
            if item in self._deselected_by_plugin:
                item.add_marker(pytest.mark.skip(reason="a conftest.py or a plugin deselected it"))
            else:
                item.stash[PLANNED].refusal = item.stash[PLANNED].refusal or _DROPPED
        items += dropped

    def agenda(self, items: list[pytest.Item]) -> Agenda:
        """Also makes the items ready to run."""
        ours = {item: item.stash[PLANNED] for item in items if PLANNED in item.stash}
        counts = Counter(planned.entry.id for planned in ours.values())
        options = self._job.options
        for item, planned in ours.items():
            planned.siblings = counts[planned.entry.id]
            if self._config.pluginmanager.hasplugin("timeout") and not item.get_closest_marker("timeout"):
                seconds = _BACKSTOP_SECONDS * options.timeout_scale * options.repeat
                item.add_marker(pytest.mark.timeout(self._config.getoption("timeout") or seconds))
        return Agenda(
            slots={item.nodeid: [planned.entry.id, planned.variant.name] for item, planned in ours.items()},
            required={entry.id: [variant.name for variant in entry.variants] for entry in self._required},
            excluded=self._excluded,
            workloads=[workload.to_json() for workload in self._workloads],
            spared=self._spared,
        )


def parametrize(metafunc: pytest.Metafunc) -> None:
    if entry := entry_behind(metafunc.function):
        metafunc.fixturenames.append(_POSITION)
        metafunc.parametrize(
            [_POSITION, *entry.variants[0].arguments],
            [(position, *variant.arguments.values()) for position, variant in enumerate(entry.variants)],
            ids=[_label(entry, variant) for variant in entry.variants],
        )


def register_markers(config: pytest.Config) -> None:
    for group in OWN_GROUPS:
        _register(config, group.lower(), _about_group(group))
    for kind in KINDS:
        _register(config, kind, f"a reproducer with a known bug whose symptom is {kind.title()}")


def _register(config: pytest.Config, name: str, meaning: str) -> bool:
    """Whether the name is ours to use. A marker that takes arguments, like skip(reason), does something."""
    declared = [line.partition(":")[0].strip() for line in config.getini("markers")]
    if any(line.startswith(f"{name}(") for line in declared):
        return False
    if name not in declared:
        config.addinivalue_line("markers", f"{name}: {meaning}")
    return True


def _about_group(group: str) -> str:
    return f"a reproducer whose ID begins with {group}"


def _entry_of(item: pytest.Item) -> Entry | None:
    return entry_behind(item.function) if isinstance(item, pytest.Function) else None


def _parameters(item: pytest.Item) -> dict[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def _refusal(item: pytest.Item, entry: Entry, first: pytest.Item) -> str | None:
    """`first` is the first item of the same variant."""
    if _POSITION not in _parameters(item):
        return "it is a unittest method, which takes no fixtures; make it a function"
    if foreign := _parameters(item).keys() - {_POSITION, *entry.variants[0].arguments}:
        return (
            f"pytest parametrizes its `{min(foreign)}`, and such runs have no names in the results; "
            f"write @variants({min(foreign)}=[...]) instead"
        )
    if _identity(item) != _identity(first):
        return (
            f"pytest collects it both as {_identity(first)} and as {_identity(item)}; "
            "give each its own ID, or use @variants"
        )
    return None


def _identity(item: pytest.Item) -> str:
    """Its class and name, which are the same in every file that imports it."""
    return item.nodeid.partition("::")[2].partition("[")[0]


def _label(entry: Entry, variant: Variant) -> str:
    return f"{entry.id} {variant.name}".strip()


def _uncollected(session: pytest.Session, entry: Entry, position: int) -> pytest.Item:
    name = f"{entry.function.__name__}[{_label(entry, entry.variants[position])}]"
    item = _Uncollected.from_parent(session, name=name, nodeid=f"{entry.path.name}::{name}", path=entry.path)
    item.stash[PLANNED] = Planned(entry, position, _NOT_COLLECTED.format(file=entry.path.name))
    return item

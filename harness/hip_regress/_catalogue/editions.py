"""A workload at one version of its software: the variants that replay it, and the IDs that it depends on."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.version import InvalidVersion, Version

from hip_regress import _installed
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._catalogue.workload import Workload
from hip_regress._errors import UsageError

NAMED, INSTALLED, NEWEST = "named", "installed", "newest"  # where a version comes from
# Written by `python -m tools generate`: for each variant of our replays, the bugs whose triggers it meets.
MET_BUGS = Path(__file__).with_name("met_bugs.json")

Span = tuple[str | None, str | None]  # a bug's `since` and `fixed_in`


@dataclass(frozen=True)
class Edition:
    replay: Entry
    version: str | None = None
    version_from: str | None = None
    real: Entry | None = None  # the case that runs the software itself, if that gives the verdict

    @property
    def case(self) -> Entry:
        return self.real or self.replay

    @property
    def workload(self) -> Workload:
        assert self.replay.workload is not None
        return self.replay.workload

    @property
    def name(self) -> str:
        return f"{self.workload.name}@{self.version}" if self.version_from == NAMED else self.workload.name

    @property
    def variants(self) -> tuple[Variant, ...]:
        """Empty for a version that is older than any whose calls were read."""
        if self.version is None:
            return self.replay.variants
        label = _label_at(self.workload, self.version)
        return tuple(variant for variant in self.replay.variants if label in variant.labels)

    @property
    def dependencies(self) -> dict[str, tuple[Span, ...]]:
        """By ID, the ranges of those of its bugs that count. Where there is none, all of them count."""
        if self.workload.depends_on or not self.replay.is_ours:
            return dict.fromkeys(self.workload.depends_on, ())
        met = _met_bugs().get(self.workload.name, {})
        found: dict[str, tuple[Span, ...]] = {}
        for variant in self.variants:
            for id, spans in met.get(variant.name, {}).items():
                found[id] = tuple(
                    dict.fromkeys([*found.get(id, ()), *((since, end) for since, end in spans)])
                )
        return found


def newest_edition(replay: Entry) -> Edition:
    newest = Edition(replay).workload.newest
    return Edition(replay, newest, newest and NEWEST)


def default_edition(replay: Entry) -> Edition:
    """What a workload's plain name means."""
    workload = Edition(replay).workload
    installed = workload.package and workload.versions and _installed.package(workload.package)
    return Edition(replay, installed.version, INSTALLED) if installed else newest_edition(replay)


def named_edition(replay: Entry, version: str) -> Edition:
    workload = Edition(replay).workload
    if not workload.versions:
        raise UsageError(
            f"{workload.name} has one replay for every version of {workload.software}; drop @{version}"
        )
    try:
        edition = Edition(replay, str(Version(version)), NAMED)
    except InvalidVersion:
        raise UsageError(
            f"{version!r} is not a version; write it as in {workload.name}@{workload.newest}"
        ) from None
    if not edition.variants:
        first = next(iter(workload.versions))
        raise UsageError(f"{workload.name} is known from {workload.software} {first} on; name a later one")
    return edition


def editions_of(replay: Entry) -> list[Edition]:
    """One for each version at which the software's calls have changed, the oldest first."""
    return [named_edition(replay, version) for version in Edition(replay).workload.versions]


def versions_with(workload: Workload, labels: Collection[str]) -> str:
    """The versions that these variants replay, as pip would write them: ">=0.19.0,<0.21.0 or >=0.25.0"."""
    ranges, is_inside = [], False
    for version, label in workload.versions.items():
        if label in labels and not is_inside:
            ranges.append(f">={version}")
        elif label not in labels and is_inside:
            ranges[-1] += f",<{version}"
        is_inside = label in labels
    return " or ".join(ranges)


def is_newer_than_read(workload: Workload, version: str) -> bool:
    return bool(workload.newest) and _release(version) > _release(str(workload.newest))


def _label_at(workload: Workload, version: str) -> str | None:
    reached = [label for first, label in workload.versions.items() if _release(first) <= _release(version)]
    return reached[-1] if reached else None


def _release(version: str) -> Version:
    """A candidate or a local build makes its release's calls. What is no version is older than all."""
    try:
        return Version(Version(version).base_version)
    except InvalidVersion:
        return Version("0")


@cache
def _met_bugs() -> dict[str, dict[str, dict[str, list[list[str | None]]]]]:
    return dict(json.loads(MET_BUGS.read_bytes()))

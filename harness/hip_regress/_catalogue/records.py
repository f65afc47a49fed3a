"""What runs of our cases saw: one generated file a stack, in `measured/`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import Bug, StackTraits, applies, bugs_of
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._errors import Reason
from hip_regress._release import Release
from hip_regress._words import DeviceKind, IpcMode

# Written by `python -m tools record`, never by hand.
FOLDER = Path(__file__).with_name("measured")


@dataclass(frozen=True)
class Measured:
    """One variant on one stack."""

    runs: int = 0  # that reached a verdict
    failures: int = 0
    symptoms: tuple[Symptom, ...] = ()
    blocked_by: str | None = None  # the ID that stopped the other runs
    unsupported: str | None = None  # in words, if something other than a bug stopped them
    reason: Reason | None = None  # for that
    date: str | None = None  # of its last run, where that is not the record's date

    def shows(self, bug: Bug) -> bool:
        return any(map(bug.shows_as, self.symptoms))

    def to_json(self) -> dict[str, Any]:
        data = vars(self) | {"symptoms": [symptom.to_json() for symptom in self.symptoms]}
        return {name: value for name, value in data.items() if value}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Measured":
        symptoms = tuple(map(Symptom.from_json, data.get("symptoms", ())))
        return replace(cls(**data), symptoms=symptoms, reason=data.get("reason") and Reason(data["reason"]))


# The points in AMD's history at which we build its source.
SOURCE_KINDS = {
    "tag": "the release's tag",
    "branch-point": "the release's branch point",
    "nightly": "a nightly",
}


@dataclass(frozen=True)
class Source:
    """What a runtime was made from, where that is our own build of AMD's source and not AMD's release."""

    kind: str  # one of SOURCE_KINDS
    commit: str  # of ROCm/rocm-systems

    def __str__(self) -> str:
        where = f"{SOURCE_KINDS[self.kind]} (rocm-systems {self.commit[:10]})"
        return f"our build of AMD's source at {where}, not AMD's release"


@dataclass(frozen=True)
class Record:
    stack: Mapping[str, Any]  # a part of the results' environment, and the date
    results: Mapping[str, Measured]  # by `key`

    @cached_property
    def traits(self) -> StackTraits:
        return StackTraits.of(self.stack)

    @property
    def release(self) -> Release:
        return self.traits.release or Release(0, 0)  # CUDA has none

    @property
    def source(self) -> Source | None:
        return Source(**self.stack["source"]) if "source" in self.stack else None

    @property
    def dates(self) -> str:
        """When it was measured: a day, or the first and the last."""
        first, *later = sorted({result.date or self.stack["date"] for result in self.results.values()})
        return f"{first} to {later[-1]}" if later else str(first)

    def of(self, entry: Entry, variant: Variant) -> Measured | None:
        return self.results.get(key(entry.id, variant.name)) if entry.is_ours else None

    def trials(self, entry: Entry, bug: Bug) -> list[Measured]:
        """The variants that reached a verdict here, and in which the bug could have shown."""
        if not applies(bug, entry.runs_on(self.traits)):
            return []
        found = (
            self.of(entry, variant) for variant in entry.variants if bug in bugs_of(entry.known, variant)
        )
        return [measured for measured in found if measured and measured.runs]

    def shows(self, entry: Entry, bug: Bug) -> bool:
        """A pre-release may have a bug or one that comes after it. What fits both counts for the later."""
        later = [
            other for other in entry.known if other.since and bug.fixed_in and other.since >= bug.fixed_in
        ]
        return any(
            bug.shows_as(symptom)
            and not any(other.shows_as(symptom) and trial in self.trials(entry, other) for other in later)
            for trial in self.trials(entry, bug)
            for symptom in trial.symptoms
        )

    def text(self) -> str:
        """JSON, with a line for each variant."""
        lines = [
            f"  {json.dumps(name)}: {json.dumps(result.to_json())}" for name, result in self.results.items()
        ]
        head = json.dumps({"stack": self.stack}, indent=1).removesuffix("\n}")
        return "\n".join([f"{head},", ' "results": {', ",\n".join(lines), " }", "}\n"])

    @classmethod
    def read(cls, path: Path) -> "Record":
        data = json.loads(path.read_bytes())
        return cls(
            data["stack"], {name: Measured.from_json(result) for name, result in data["results"].items()}
        )


def key(id: str, variant: str) -> str:
    return f"{id} [{variant}]" if variant else id


def records(*devices: str) -> list[Record]:
    """Those made on these kinds of device, the oldest release first."""
    return [record for record in read_folder(FOLDER) if record.traits.device in devices]


@cache
def read_folder(folder: Path) -> list[Record]:
    found = map(Record.read, sorted(folder.glob("*.json"), key=lambda path: path.stem))
    return sorted(found, key=lambda record: (record.release, record.traits.ipc_mode != IpcMode.LEGACY))


def record_of(stack: StackTraits) -> Record | None:
    """The record that speaks for this very stack. One of our own builds does not speak for AMD's."""
    record = record_named_like(stack)
    return None if record is None or record.source else record


def record_named_like(stack: StackTraits) -> Record | None:
    """There is one record for CUDA, whatever the GPU."""
    return next(
        (r for r in records(stack.device) if stack.device == DeviceKind.CUDA or r.traits == stack), None
    )


def our_builds() -> dict[Release, Source]:
    """The releases that the virtual GPU ran only as our own builds of AMD's source."""
    return {record.release: record.source for record in records(DeviceKind.VIRTUAL) if record.source}


def seen_on(device: DeviceKind, entry: Entry, bug: Bug) -> list[Release]:
    """The releases with which the bug was seen on this kind of device: by a record, or by the case's word."""
    stated = bug.seen_virtual if device == DeviceKind.VIRTUAL else bug.seen_hardware
    return sorted({*stated, *(record.release for record in records(device) if record.shows(entry, bug))})


def seen_gone(entry: Entry, bug: Bug) -> Release | None:
    """The next recorded release after the last that showed it, if its variants passed there."""
    ours = records(DeviceKind.VIRTUAL, DeviceKind.AMD)
    failing = [record for record in ours if record.shows(entry, bug)]
    if not bug.fixed_in or not failing:
        return None
    variants = [variant for variant in entry.variants if bug in bugs_of(entry.known, variant)]
    for record in (record for record in ours if record.release > failing[-1].release):
        if applies(bug, replace(entry.runs_on(record.traits), release=failing[-1].release)):
            found = [record.of(entry, variant) for variant in variants]
            has_passed = all(measured and measured.runs and not measured.failures for measured in found)
            if has_passed and record.release.includes(bug.fixed_in) is not False:
                return record.release
    return None


def last_checked(entry: Entry, bug: Bug) -> Release | None:
    """The newest release on which a run, a report or the source was looked at for this bug."""
    tried = (
        record.release for record in records(DeviceKind.VIRTUAL, DeviceKind.AMD) if record.trials(entry, bug)
    )
    return max((*tried, *bug.stated_releases), default=bug.since)

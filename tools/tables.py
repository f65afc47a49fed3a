"""Markdown tables of what the measured records say, by ID or by workload."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import Edition, editions_of, newest_edition
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import SOURCE_KINDS, Record, records
from hip_regress._catalogue.status import hardware_name, on_cuda, status_of
from hip_regress._comparison.outlook import default_ipc_mode
from hip_regress._comparison.remedies import missing_feature, on_record
from hip_regress._reports.markdown import plain, table
from hip_regress._results.model import WorkloadResult, WorkloadVerdict
from hip_regress._results.stacks import departures
from hip_regress._runtimes.pinned import origin_of
from hip_regress._words import DeviceKind

_OTHER_MODELS = {"mi300x": "MI300X", "mi355x": "MI355X"}
_DEPARTURES = _OTHER_MODELS | {"mainline": "mainline driver"}
_BUILT = "†"
_STAGES = {"branch-point": "branch", "nightly": "nightly"}

# By heading. A column holds one record for each IPC mode.
Columns = dict[str, list[Record]]


def by_release(machine: Iterable[str] = ()) -> Columns:
    """The virtual GPU's records with these departures from the default."""
    columns: Columns = {}
    for record in records(DeviceKind.VIRTUAL):
        if departures(record.stack) == list(machine):
            columns.setdefault(_heading(record), []).append(record)
    return columns


def in_default_mode() -> Columns:
    return {
        heading: [record for record in column if record.traits.ipc_mode == default_ipc_mode(record.release)]
        or column
        for heading, column in by_release().items()
    }


def _heading(record: Record) -> str:
    if not record.source:
        return str(record.release)
    stage = _STAGES.get(record.source.kind)
    return (
        f"{record.release.major}.{record.release.minor} {stage}{_BUILT}"
        if stage
        else f"{record.release}{_BUILT}"
    )


def with_sources(text: str, columns: Columns) -> str:
    """The text, and under it the commit of each of our own builds."""
    commits = {
        _heading(record).removesuffix(_BUILT): record.source.commit[:10]
        for record in chain(*columns.values())
        if record.source
    }
    listed = ", ".join(f"{name} at {commit}" for name, commit in commits.items())
    note = f"{_BUILT} Our build of AMD's source (ROCm/rocm-systems), not AMD's release: {listed}."
    return f"{text}\n\n{note}" if commits else text


def releases_table(catalogue: Catalogue) -> str:
    """What was run as each release, and how many IDs showed a bug there."""

    def row(heading: str, record: Record) -> list[str]:
        if source := record.source:
            ran = f"Our build at {SOURCE_KINDS[source.kind]}, {source.commit[:10]}"
        else:
            ran = f"{origin_of(str(record.release))}'s packages"
        statuses = [status_of(entry, record) for entry in catalogue]
        bugs = sum(status.is_bug for status in statuses)
        correct = sum(status.words in ("ok", "not reproduced") for status in statuses)
        counts = bugs, correct, len(statuses) - bugs - correct
        return [heading, ran, str(record.traits.ipc_mode), *map(str, counts)]

    rows = (row(heading, column[0]) for heading, column in in_default_mode().items())
    return table(["ROCm", "What ran", "Default IPC", "Showed a bug", "Passed", "Other"], rows)


def _linked(entry: Entry, here: Path) -> str:
    return f"[{entry.id}]({os.path.relpath(entry.path, here)})"


def matrix(entries: Iterable[Entry], columns: Columns, here: Path) -> str:
    def row(entry: Entry) -> list[str]:
        cells = [_by_mode(column, partial(_status, entry)) for column in columns.values()]
        return [_linked(entry, here), plain(entry.title), *cells, cuda_cell(entry)]

    return table(["ID", "Correct behaviour", *columns, "CUDA"], map(row, entries))


def workload_matrix(catalogue: Catalogue, columns: Columns, here: Path) -> str:
    """It has a row for each version at which the software's calls change."""

    def verdict(edition: Edition, record: Record) -> str:
        if not (result := _judged(catalogue, edition, record)):
            return "not measured"
        if missing := missing_feature(edition.replay, record):
            return f"**{result.verdict}** ({plain(missing)})"
        blamed = f" ({', '.join(result.because)})" if result.because else ""
        host = ", depends on the host" if edition.workload.host_matters_on(record.release) else ""
        return f"{_verdict(result)}{blamed}{host}"

    rows = (
        [
            f"`{edition.name}`",
            _linked(entry, here),
            *(_by_mode(column, partial(verdict, edition)) for column in columns.values()),
        ]
        for entry in catalogue
        if entry.workload
        for edition in (newest_edition(entry), *editions_of(entry)[-2::-1])
    )
    return table(["Workload", "Replay", *columns], rows)


def workloads_in_brief(catalogue: Catalogue, columns: Columns) -> str:
    """Only the verdicts, for each software's newest version."""

    def verdict(edition: Edition, record: Record) -> str:
        return _verdict(result) if (result := _judged(catalogue, edition, record)) else "not measured"

    rows = (
        [f"`{edition.name}`", *(_by_mode(column, partial(verdict, edition)) for column in columns.values())]
        for edition in (newest_edition(entry) for entry in catalogue if entry.workload)
    )
    return table(["Workload", *columns], rows)


def _judged(catalogue: Catalogue, edition: Edition, record: Record) -> WorkloadResult | None:
    is_measured = any(record.of(edition.replay, variant) for variant in edition.variants)
    return on_record(catalogue, edition, record) if is_measured else None


def _verdict(result: WorkloadResult) -> str:
    is_broken = result.verdict is WorkloadVerdict.BROKEN
    return f"**{result.verdict}**{', wrong data' * result.wrong_data}" if is_broken else result.verdict


def on_other_stacks(entries: list[Entry], here: Path) -> Iterator[str]:
    """A section for each other virtual machine, and one for AMD hardware if any is on record."""
    machines = {tuple(departures(record.stack)) for record in records(DeviceKind.VIRTUAL)} - {()}
    for machine in sorted(machines, reverse=True):
        yield from _differences(entries, machine, here)
    if own := records(DeviceKind.AMD):
        rows = ([_linked(entry, here), *(_status(entry, record) for record in own)] for entry in entries)
        yield "## On AMD hardware"
        yield table(["ID", *(plain(f"{hardware_name(record)}, {record.dates}") for record in own)], rows)


def _differences(entries: list[Entry], machine: tuple[str, ...], here: Path) -> Iterator[str]:
    usual = {(r.traits.release, r.traits.ipc_mode): r for rs in by_release().values() for r in rs}
    own = [record for column in by_release(machine).values() for record in column]
    headings = [f"{_heading(record)} {record.traits.ipc_mode}" for record in own]

    def cell(entry: Entry, record: Record) -> str:
        other = usual.get((record.traits.release, record.traits.ipc_mode))
        is_same = other and status_of(entry, other).words == status_of(entry, record).words
        return "" if is_same else _status(entry, record)

    rows = [
        [_linked(entry, here), *cells] for entry in entries if any(cells := [cell(entry, r) for r in own])
    ]
    yield f"## What differs with the {' and the '.join(_DEPARTURES.get(word, word) for word in machine)}"
    rest = "is as above, for the same release and IPC mode."
    yield f"This was measured on the virtual GPU with {', '.join(headings)}. " + (
        f"An empty cell, and an ID that is left out, {rest}" if rows else f"Every cell {rest}"
    )
    yield table(["ID", *headings], rows) if rows else ""


def _words(entry: Entry, record: Record) -> str:
    status = status_of(entry, record)
    return f"**{status.words}**" if status.is_bug else status.words


def _status(entry: Entry, record: Record) -> str:
    return str(replace(status_of(entry, record), words=_words(entry, record)))


def _by_mode(column: list[Record], text: Callable[[Record], str]) -> str:
    modes = {record.traits.ipc_mode: text(record) for record in column}
    if len(texts := set(modes.values())) == 1:
        return texts.pop()
    return "<br>".join(f"{mode}: {words}" for mode, words in modes.items())


def cuda_cell(entry: Entry) -> str:
    if entry.no_cuda_reference:
        return "no reference"
    seen = on_cuda(entry)
    return "not run" if seen is None else "n/a" if seen["reason"] else "ok"

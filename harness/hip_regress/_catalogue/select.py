"""Finds reproducers by what people type: an ID in any spelling, a group, a workload, or a report."""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from hip_regress._catalogue.editions import Edition, default_edition, named_edition
from hip_regress._catalogue.entry import Entry
from hip_regress._errors import UsageError
from hip_regress._spelling import closest, did_you_mean


def select(entries: Iterable[Entry], wanted: Iterable[str]) -> list[Entry]:
    """The entries that any of `wanted` names, in catalogue order; all of them if none is given.

    A workload's name stands for its replay and all that it depends on.
    """
    everything = list(entries)
    chosen: set[str] = set()
    for text in wanted:
        chosen.update(entry.id for entry in find(everything, text))
        for edition in editions_named(everything, text):
            chosen.update(edition.dependencies)
    return [entry for entry in everything if not chosen or entry.id in chosen]


class Choice(NamedTuple):
    chosen: list[Entry]
    required: list[Entry]  # these must behave correctly
    excluded: list[Entry]  # of those that would have been chosen
    workloads: list[Edition]  # those that get a verdict
    required_workloads: set[str]  # by name
    spared: set[tuple[str, str]]  # as in `Policy`


def choose(
    entries: Iterable[Entry],
    wanted: Sequence[str],
    required: Sequence[str],
    excluded: Sequence[str],
    real: bool = False,
) -> Choice:
    """What a run covers. What is required also runs.

    With `real`, a workload's name stands for the software itself, which also runs beside any chosen replay.
    """
    everything = list(entries)
    twins = {entry.real_of: entry for entry in everything if entry.real_of}

    def editions(texts: Iterable[str]) -> list[Edition]:
        found = (edition for text in texts for edition in editions_named(everything, text))
        return [replace(edition, real=twins.get(edition.replay.id) if real else None) for edition in found]

    def plainly_named(texts: Iterable[str]) -> list[Entry]:
        plain = (text for text in texts if not replays_named(everything, text))
        return [entry for text in plain for entry in find(everything, text)]

    def with_twins(found: Iterable[Entry]) -> set[str]:
        ids = {entry.id for entry in found}
        return ids | {twins[id].id for id in ids & twins.keys() if real}

    def needs(found: Iterable[Edition]) -> set[str]:
        return {id for edition in found for id in (edition.case.id, *edition.dependencies)}

    named, demanded, demanded_ids = (
        editions([*wanted, *required]),
        editions(required),
        plainly_named(required),
    )
    must_pass = {*(entry.id for entry in demanded_ids), *(edition.case.id for edition in demanded)}
    unnamed = [] if wanted else [entry for entry in everything if not entry.real_of]
    candidates = with_twins([*unnamed, *plainly_named(wanted)]) | needs(named) | must_pass
    left_out = with_twins(entry for text in excluded for entry in find(everything, text))
    if both := [entry.id for entry in everything if entry.id in left_out & (must_pass | needs(demanded))]:
        raise UsageError(
            f"--exclude leaves out {', '.join(both)}, which --require needs; drop one of the two"
        )
    if not (chosen := candidates - left_out):
        raise UsageError("--exclude leaves no reproducer to run; exclude fewer")
    workloads = []
    for replay in (entry for entry in everything if entry.workload):
        twin = twins[replay.id] if replay.id in twins and twins[replay.id].id in chosen else None
        own = [edition for edition in named if edition.replay is replay]
        if (twin or replay.id in chosen) and not (own and wanted):
            own.insert(0, replace(default_edition(replay), real=twin))
        workloads += [edition for edition in own if edition.case.id in chosen]
    return Choice(
        [entry for entry in everything if entry.id in chosen],
        [entry for entry in everything if entry.id in must_pass],
        [entry for entry in everything if entry.id in candidates & left_out],
        list({edition.name: edition for edition in workloads}.values()),
        {edition.name for edition in demanded},
        _spared(demanded, demanded_ids),
    )


def _spared(demanded: list[Edition], whole: list[Entry]) -> set[tuple[str, str]]:
    needed = {(edition.case.id, variant.name) for edition in demanded for variant in edition.variants}
    needed |= {(entry.id, variant.name) for entry in whole for variant in entry.variants}
    cases = (edition.case for edition in demanded)
    return {(case.id, variant.name) for case in cases for variant in case.variants} - needed


def select_one(entries: Iterable[Entry], text: str) -> Entry:
    first, *others = found = find(list(entries), text)
    if others:
        names = (f"{entry.id} ({entry.workload.name})" if entry.workload else entry.id for entry in found)
        raise UsageError(f"{text!r} names several reproducers; choose one: {', '.join(names)}")
    return first


@functools.cache
def normal_id(text: str) -> str:
    """IPC-001 for "ipc-1", "IPC001" or "ipc_001". Other text is only put in capitals."""
    upper = text.strip().upper()
    match = re.fullmatch(r"([A-Z][A-Z0-9]*?)[-_ \u2010-\u2015]?([0-9]{1,9})", upper)
    return f"{match[1]}-{int(match[2]):03d}" if match else upper


def editions_named(entries: Iterable[Entry], text: str) -> list[Edition]:
    """As in `vllm-sleep@0.21.0`. In `vllm@0.21.0`, the version is for those workloads that know several."""
    found = [default_edition(replay) for replay in replays_named(entries, text)]
    _, at, version = _bare(text).partition("@")
    takers = [edition for edition in found if edition.workload.versions] or found
    return [
        named_edition(edition.replay, version) if at and edition in takers else edition for edition in found
    ]


def replays_named(entries: Iterable[Entry], text: str) -> list[Entry]:
    """Those of the workload with this name, or else of all whose software or first words it is.

    A user's group keeps its meaning, even if it is called VLLM.
    """
    everything, text = list(entries), _bare(text).partition("@")[0]
    if any(_is_id_or_group(entry, text) for entry in everything):
        return []
    name = _normal_name(text)
    replays = [(entry, entry.workload) for entry in everything if entry.workload]
    return [entry for entry, workload in replays if workload.name == name] or [
        entry
        for entry, workload in replays
        if workload.name.startswith(f"{name}-") or name == _normal_name(workload.software)
    ]


def _normal_name(text: str) -> str:
    return re.sub(r"[-_. \u2010-\u2015]+", "-", text.casefold())


def _bare(text: str) -> str:
    """Without what is copied with it out of a log or a sentence."""
    return text.strip().strip("<>()[]`'\",.:;")


def _is_id_or_group(entry: Entry, text: str) -> bool:
    return normal_id(text) == normal_id(entry.id) or (text.upper() == entry.group and not entry.real_of)


def find(entries: list[Entry], text: str) -> list[Entry]:
    """What `text` itself names. For a workload, that is its replay alone."""
    typed, text = text, _bare(text)
    report = _report_key(f"#{text}" if text.isdecimal() and len(text) > 2 else text)
    found = [edition.replay for edition in editions_named(entries, text)] or [
        entry
        for entry in entries
        if _is_id_or_group(entry, text)
        or (report and any(_same_report(report, _report_key(url)) for url in _sources(entry)))
    ]
    if not found:
        raise UsageError(_misplaced(typed) or _not_found(entries, text, is_report=bool(report)))
    return found


def _sources(entry: Entry) -> list[str]:
    commits = (commit for bug in entry.known for commit in (bug.introduced_by, bug.fix) if commit)
    return [*entry.reports, *commits]


def _report_key(text: str) -> str:
    """ "rocm/hip#3580" for that issue's URL, however it was copied. Other URLs stand for themselves."""
    text = text.lower().removeprefix("https://").removeprefix("http://").removeprefix("www.")
    # Older links name the organisations that ROCm's repositories have since left.
    text = re.sub(r"\b(?:radeonopencompute|rocm-developer-tools)/", "rocm/", text)
    if match := re.match(r"github\.com/([^/]+/[^/]+)/(?:issues|pull)/([0-9]+)", text):
        return f"{match[1]}#{match[2]}"
    if match := re.match(r"github\.com/([^/]+/[^/]+)/commit/([0-9a-f]{7})", text):
        return f"{match[1]}@{match[2]}"
    if match := re.fullmatch(r"([\w./-]+@[0-9a-f]{7})[0-9a-f]*", text):
        return match[1]
    if text.startswith("github.com/"):
        text = re.split(r"[#?]", text)[0]
    return text.rstrip("/") if re.search(r"[/#]", text) else ""


def _same_report(typed: str, recorded: str) -> bool:
    return typed == recorded or recorded.endswith(typed if typed.startswith("#") else f"/{typed}")


def _misplaced(text: str) -> str:
    """The cure for a word that means something, but is no reproducer."""
    is_release = re.fullmatch(r"[0-9]+(\.[0-9]+)+", text) or (len(text) > 4 and closest(text, ["latest"]))
    cures = {
        "a release, such as 7.2.4 or latest, goes after --runtime": is_release,
        "add a folder of your own reproducers with --cases DIR": "/" in text and os.path.exists(text),
        f"search for a call with `hip-regress list --call {text}`": re.fullmatch(
            r"hip(?!Error)[A-Z]\w+", text
        ),
        "for every reproducer, name none": text.lower() in ("all", "everything"),
    }
    return next((f"{text!r} is no ID, group or workload; {cure}" for cure, fits in cures.items() if fits), "")


def _not_found(entries: list[Entry], text: str, is_report: bool) -> str:
    cure = "`hip-regress list` shows them all"
    if is_report:
        return f"no reproducer cites {text}; {cure}"
    return f"unknown ID, group or workload {text!r:.80}; {_suggestion(entries, text)}{cure}"


def _suggestion(entries: list[Entry], text: str) -> str:
    groups, ids = [entry.group for entry in entries], [entry.id for entry in entries]
    if numbered := re.fullmatch(r"([A-Z0-9]+)(-[0-9]+)", normal_id(text)):
        # The number is more often right than the prefix. Another number would be another bug.
        group = closest(numbered[1], groups)
        if f"{group}{numbered[2]}" in ids:
            return f"did you mean {group}{numbered[2]}? "
        if own := [entry.id for entry in entries if entry.group == group]:
            return f"the last of the group {group} is {own[-1]}; "
    workloads = [entry.workload for entry in entries if entry.workload]
    # The software's name stands for all of its workloads.
    software = [workload.name.partition("-")[0] for workload in workloads]
    names = [*groups, *software, *(workload.name for workload in workloads), *ids]
    name, at, version = text.partition("@")
    return did_you_mean(name, names).replace("?", f"{at}{version}?")

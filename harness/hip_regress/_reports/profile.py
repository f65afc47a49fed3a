"""All that is on record of one reproducer or workload: as a page for the terminal, and as JSON."""

import shlex
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from hip_regress._catalogue.bug import Bug, bugs_of
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import Edition, versions_with
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import Record, records, seen_on
from hip_regress._catalogue.status import describe_on_cuda, hardware_name, on_cuda, sighting_kinds, status_of
from hip_regress._catalogue.steps import calls_of
from hip_regress._catalogue.wording import (
    describe_blocking,
    describe_cure,
    describe_fix,
    describe_range,
    describe_sightings,
    describe_sources,
    describe_symptoms,
    describe_trigger,
)
from hip_regress._comparison.remedies import missing_feature, on_record
from hip_regress._export import steps_of
from hip_regress._release import Release
from hip_regress._reports.workloads import CAVEAT, brief_verdict
from hip_regress._results.stacks import departures
from hip_regress._runtimes import PINNED
from hip_regress._units import format_bytes
from hip_regress._verdicts.expectation import blockers
from hip_regress._words import DeviceKind, IpcMode

_LABEL = 12


def page(entry: Entry, extra_flags: list[str], width: int) -> str:
    """`extra_flags` are what a command needs to find this entry."""
    section = partial(_section, width)
    variants = [f"{v.name} (control)" if v.is_control else v.name for v in entry.variants if v.name]
    sections = [
        f"{entry.id}  {entry.title}",
        *_story(entry, width),
        section("Workload", [f"It is the replay of {entry.workload.name}."] if entry.workload else []),
        section("Workload", [f"With --real, it stands in for {entry.real_of}."] if entry.real_of else []),
        section("Steps", [str(entry.path), "", *steps_of(entry).splitlines()], fill=False),
        section("Variants", variants),
        section("Needs", _needs(entry)),
        *(section("Difference" if bug.is_difference else "Bug", _bug(entry, bug)) for bug in entry.known),
        section("Bug", [] if entry.known else ["none is on record"]),
        section("Measured", _by_stack(entry, partial(status_of, entry)), fill=False),
        section("Builds", _sources(entry)),
        section("CUDA", [describe_on_cuda(entry)]),
        section("Workaround", [entry.workaround] if entry.workaround else []),
        section("Sources", entry.reports, fill=False),
        section("Run", _commands(entry, extra_flags), fill=False),
    ]
    return "\n\n".join(filter(None, sections))


def workload_page(catalogue: Catalogue, edition: Edition, extra_flags: list[str], width: int) -> str:
    section, replay, workload = partial(_section, width), edition.replay, edition.workload
    commit = f", as read at commit {workload.commit}" if workload.commit else ""
    dependencies = {id: catalogue.get(id) for id in edition.dependencies}
    twins = [entry for entry in catalogue.with_real() if entry.real_of == replay.id]
    untried = [f"Not tried: {workaround}" for workaround in workload.workarounds]
    bugs = dict.fromkeys(bug for variant in edition.variants for bug in bugs_of(replay.known, variant))
    sections = [
        f"{edition.name}  {replay.title}",
        *_story(replay, width),
        section("Software", filter(None, [workload.software + commit, workload.source])),
        section("Versions", _versions(edition)),
        section("Replay", [f"{replay.id}; {CAVEAT}"]),
        section("Real", (f"With --real, {twin.id} runs {twin.software} itself." for twin in twins)),
        section(
            "Depends on",
            (f"{id:<9}  {dependency.title if dependency else ''}" for id, dependency in dependencies.items()),
        ),
        section("But not on", (f"{id:<9}  {why}" for id, why in workload.unaffected_by.items())),
        section("Measured", _by_stack(replay, partial(_recorded_verdict, catalogue, edition))),
        section("Builds", _sources(replay)),
        *(section("Difference" if bug.is_difference else "Bug", _bug(replay, bug)) for bug in bugs),
        section("Host", filter(None, [workload.depends_on_host])),
        section("Workaround", filter(None, [replay.workaround, *untried])),
        section("Leak less", filter(None, [workload.to_leak_less])),
        section("Turn off", filter(None, [workload.turn_off])),
        section("Run", [shlex.join(["hip-regress", "run", edition.name, *extra_flags])], fill=False),
    ]
    return "\n\n".join(filter(None, sections))


def _versions(edition: Edition) -> Iterator[str]:
    workload = edition.workload
    if workload.versions:
        yield f"This page is about {edition.version}. The calls were read up to {workload.newest}:"
    for label in dict.fromkeys(workload.versions.values()):
        yield f"{versions_with(workload, [label])}: the variant {label!r}"


def _recorded_verdict(catalogue: Catalogue, edition: Edition, record: Record) -> str:
    result, missing = on_record(catalogue, edition, record), missing_feature(edition.replay, record)
    return f"{result.verdict} ({missing})" if missing else brief_verdict(result)


def _section(width: int, label: str, paragraphs: Iterable[str], fill: bool = True) -> str:
    lines = [line for text in paragraphs for line in (_fill(text, width - _LABEL) if fill else [text])]
    return "\n".join(f"{'' if i else label:<{_LABEL}}{line}".rstrip() for i, line in enumerate(lines))


def _story(entry: Entry, width: int) -> list[str]:
    return ["\n".join(_fill(paragraph, width)) for paragraph in entry.story.split("\n\n")]


def to_json(catalogue: Catalogue, entry: Entry) -> dict[str, Any]:
    calls = calls_of(entry)
    reaching = (
        blocker.entry.id
        for blocker in blockers(catalogue, entry)
        if {getattr(blocker.symptom, "call", None), *blocker.after}.intersection(calls)
    )
    return {
        "id": entry.id,
        "group": entry.group,
        "title": entry.title,
        "story": entry.story,
        "file": str(entry.path),
        "reports": list(entry.reports),
        "calls": calls,
        "variants": [
            {"name": variant.name, "control": variant.is_control}
            for variant in entry.variants
            if variant.name
        ],
        "known": [_bug_json(entry, bug) for bug in entry.known],
        "blocked_by": list(dict.fromkeys([*entry.blocked_by, *reaching])),
        "workaround": entry.workaround,
        "workload": entry.workload
        and asdict(entry.workload) | {"depends_on": [*Edition(entry).dependencies]},
        "needs": {
            "gpus": entry.gpus,
            "driver": entry.driver,
            "drm_before": entry.drm_before and str(entry.drm_before),
            "ipc_mode": entry.ipc_mode,
            "vram": entry.vram,
        },
        "harmful": entry.harmful,
        "measured": [
            _measured_json(entry, record) for record in _records(entry, DeviceKind.VIRTUAL, DeviceKind.AMD)
        ],
        "cuda": on_cuda(entry),
        "no_cuda_reference": entry.no_cuda_reference,
    }


def _measured_json(entry: Entry, record: Record) -> dict[str, Any]:
    fields = ("device", "gpu", "target", "rocm_version", "ipc_mode", "driver", "build", "date", "source")
    found = {variant.name: record.of(entry, variant) for variant in entry.variants}
    return {
        **{name: record.stack.get(name) for name in fields},
        "summary": str(status_of(entry, record)),
        "variants": {name: measured.to_json() for name, measured in found.items() if measured},
    }


def _records(entry: Entry, *devices: str) -> list[Record]:
    """Those that have the case, the default virtual machine's first."""
    found = (record for record in records(*devices) if any(record.of(entry, v) for v in entry.variants))
    return sorted(found, key=lambda record: departures(record.stack))


def _bug_json(entry: Entry, bug: Bug) -> dict[str, Any]:
    history = ("title", "introduced_by", "fix", "fix_promised", "cause", "where")
    plain = ("ipc_mode", "driver", "variant", "build", "blocks_from_size")
    flags = ("intermittent", "depends_on_driver", "deliberate", "unpromised")
    return {
        "symptoms": [symptom.to_json() for symptom in bug.symptoms],
        "since": bug.since and str(bug.since),
        "fixed_in": bug.fixed_in and str(bug.fixed_in),
        "drm_before": bug.drm_before and str(bug.drm_before),
        "evidence": sighting_kinds(entry, bug),
        "seen_virtual": list(map(str, seen_on(DeviceKind.VIRTUAL, entry, bug))),
        "seen_hardware": list(map(str, seen_on(DeviceKind.AMD, entry, bug))),
        "reported_on": list(map(str, bug.reported_on)),
        "checked_to": bug.checked_to and str(bug.checked_to),
        "target": list(bug.target),
        "blocks": [symptom.to_json() for symptom in bug.blocks],
        "blocks_after": list(bug.blocks_after),
        "due_to": list(bug.due_to),
        "triggers": list(map(str, bug.triggers)),
        "after_effects": [symptom.to_json() for symptom in bug.after_effects],
        **{name: getattr(bug, name) for name in (*history, *plain, *flags)},
    }


def _fill(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def _bug(entry: Entry, bug: Bug) -> Iterator[str]:
    yield f"{describe_range(bug)}: {describe_symptoms(bug)}"
    yield f"Evidence: {describe_sightings(entry, bug)}"
    if bug.due_to:
        yield f"Due to: {', '.join(bug.due_to)}"
    if bug.cause:
        yield f"Cause: {bug.cause}"
    if bug.where:
        yield f"Where: {bug.where}"
    if bug.introduced_by:
        yield f"First bad commit: {bug.introduced_by}"
    if bug.triggers:
        yield f"Trigger: {describe_trigger(bug)}"
    if bug.blocks:
        yield f"It also stops other cases: {describe_blocking(bug)}"
    yield f"Status: {describe_fix(bug)}" + (f", {bug.fix}" if bug.fix else "")
    if cure := describe_cure(entry, bug):
        yield f"Its end: {cure}"


def _needs(entry: Entry) -> Iterator[str]:
    if entry.gpus > 1:
        yield f"{entry.gpus} GPUs"
    if entry.needed_driver:
        yield entry.needed_driver
    if entry.ipc_mode:
        yield f"{entry.ipc_mode} IPC"
    if entry.vram:
        yield f"a whole card, whose virtual one has {format_bytes(entry.vram)}"
    if entry.harmful:
        before = f" with ROCm before {entry.harmful_before}" if entry.harmful_before else ""
        yield f"--allow-harmful on a real GPU{before}: {entry.harmful}"


def _by_stack(entry: Entry, words: Callable[[Record], object]) -> Iterator[str]:
    if virtual := _records(entry, DeviceKind.VIRTUAL):
        yield "on the virtual GPU, which is not hardware:"
        names = [" ".join([str(r.release), r.stack["ipc_mode"], *departures(r.stack)]) for r in virtual]
        for name, record in zip(names, virtual, strict=True):
            yield f"ROCm {name:<{max(map(len, names))}}  {words(record)}"
    if hardware := _records(entry, DeviceKind.AMD):
        yield "on hardware:"
        yield from (f"{hardware_name(record)}: {words(record)}" for record in hardware)


def _sources(entry: Entry) -> list[str]:
    return describe_sources(record.release for record in _records(entry, DeviceKind.VIRTUAL))


def _commands(entry: Entry, extra_flags: list[str]) -> Iterator[str]:
    run = ["hip-regress", "run", entry.id, *extra_flags]
    yield shlex.join([*run, *(["--ipc-mode", entry.ipc_mode] if entry.ipc_mode else [])])
    if sightings := [(bug, *sighting) for bug in entry.known for sighting in _sightings(entry, bug)]:
        bug, release, mode, machine = max(
            sightings,
            key=lambda row: (not row[0].intermittent, not row[3], row[1], row[2] == IpcMode.LEGACY),
        )
        flags = ["--device", "virtual", "--runtime", str(release), *machine]
        flags += ["--ipc-mode", mode] if mode else []
        yield "or, to see what is on record, without a GPU:"
        yield shlex.join([*run, *flags, *(["--repeat", "10"] if bug.intermittent else [])])


def _sightings(entry: Entry, bug: Bug) -> Iterator[tuple[Release, str | None, list[str]]]:
    """Where the virtual GPU shows it: the release, the IPC mode if that matters, and the machine's flags."""
    mode = bug.ipc_mode or entry.ipc_mode
    yield from ((release, mode, []) for release in bug.seen_virtual if str(release) in PINNED)
    for record in records(DeviceKind.VIRTUAL):
        if record.shows(entry, bug) and not record.source:
            own = [name for name in ("model", "driver") if record.stack[name] in departures(record.stack)]
            flags = [word for name in own for word in (f"--{name}", record.stack[name])]
            others = (
                r
                for r in records(DeviceKind.VIRTUAL)
                if r.release == record.release and not departures(r.stack)
            )
            matters = not all(other.shows(entry, bug) for other in others)
            yield record.release, record.stack["ipc_mode"] if matters else None, flags

"""All that is on record of one reproducer: as a page for the terminal, and as JSON."""

import shlex
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from hip_regress._catalogue.bug import Bug
from hip_regress._catalogue.catalogue import OWN_GROUPS, Catalogue
from hip_regress._catalogue.cuda_record import describe_on_cuda, read_record
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.wording import describe_evidence, describe_fix, describe_range, describe_symptoms
from hip_regress._runtimes import PINNED
from hip_regress._triage.standing import STACKS, evidence_kinds, stack_name, standing
from hip_regress._triage.steps import calls_of, steps_of
from hip_regress._units import format_bytes

_LABEL = 12


def page(catalogue: Catalogue, entry: Entry, extra_flags: list[str], width: int) -> str:
    """`extra_flags` are what a command needs to find this entry."""

    def section(label: str, paragraphs: Iterable[str], fill: bool = True) -> str:
        lines = [line for text in paragraphs for line in (_fill(text, width - _LABEL) if fill else [text])]
        return "\n".join(f"{'' if i else label:<{_LABEL}}{line}".rstrip() for i, line in enumerate(lines))

    variants = [each.name + " (control)" * each.is_control for each in entry.variants if each.name]
    story = ["\n".join(_fill(paragraph, width)) for paragraph in entry.story.split("\n\n")]
    sections = [
        f"{entry.id}  {entry.title}",
        *story,
        section("Steps", [str(entry.path), "", *steps_of(entry).splitlines()], fill=False),
        section("Variants", variants),
        section("Needs", _needs(entry)),
        *(section("Difference" if bug.deliberate else "Bug", _bug(entry, bug)) for bug in entry.known),
        section("Bug", [] if entry.known else ["none is on record"]),
        section("Measured", _measured(catalogue, entry), fill=False),
        section("CUDA", [describe_on_cuda(entry)]),
        section("Workaround", [entry.workaround] if entry.workaround else []),
        section("Sources", entry.reports, fill=False),
        section("Run", _commands(entry, extra_flags), fill=False),
    ]
    return "\n\n".join(filter(None, sections))


def to_json(entry: Entry) -> dict[str, Any]:
    on_cuda = read_record().get(entry.id)
    return {
        "id": entry.id,
        "group": entry.group,
        "title": entry.title,
        "story": entry.story,
        "file": str(entry.path),
        "reports": list(entry.reports),
        "calls": calls_of(entry),
        "variants": [{"name": each.name, "control": each.is_control} for each in entry.variants if each.name],
        "known": [_bug_json(bug) for bug in entry.known],
        "blocked_by": list(entry.blocked_by),
        "workaround": entry.workaround,
        "needs": {"gpus": entry.gpus, "driver": entry.driver, "ipc_mode": entry.ipc_mode, "vram": entry.vram},
        "harmful": entry.harmful,
        "cuda": on_cuda and asdict(on_cuda),
        "no_cuda_reference": entry.no_cuda_reference,
    }


def _bug_json(bug: Bug) -> dict[str, Any]:
    plain = ("fix", "fix_promised", "cause", "ipc_mode", "driver", "variant")
    flags = ("intermittent", "depends_on_driver", "deliberate")
    return {
        "symptoms": [symptom.to_json() for symptom in bug.symptoms],
        "since": bug.since and str(bug.since),
        "fixed_in": bug.fixed_in and str(bug.fixed_in),
        "evidence": evidence_kinds(bug),
        "seen_virtual": list(map(str, bug.seen_virtual)),
        "seen_hardware": list(map(str, bug.seen_hardware)),
        "reported_on": list(map(str, bug.reported_on)),
        **{name: getattr(bug, name) for name in (*plain, *flags)},
    }


def _fill(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def _bug(entry: Entry, bug: Bug) -> Iterator[str]:
    yield f"{describe_range(bug)}: {describe_symptoms(bug)}"
    yield f"Evidence: {describe_evidence(entry, bug)}"
    if bug.cause:
        yield f"Cause: {bug.cause}"
    yield f"Status: {describe_fix(bug)}" + (f", {bug.fix}" if bug.fix else "")


def _needs(entry: Entry) -> Iterator[str]:
    if entry.gpus > 1:
        yield f"{entry.gpus} GPUs"
    if entry.driver:
        yield f"the {entry.driver} driver"
    if entry.ipc_mode:
        yield f"{entry.ipc_mode} IPC"
    if entry.vram:
        yield f"a whole card, whose virtual one has {format_bytes(entry.vram)}"
    if entry.harmful:
        yield f"--allow-harmful on a real GPU: {entry.harmful}"


def _measured(catalogue: Catalogue, entry: Entry) -> Iterator[str]:
    if entry.group in OWN_GROUPS:
        yield "on the virtual GPU, which is not hardware:"
        for stack in STACKS:
            yield f"ROCm {stack_name(*stack):<14}{standing(catalogue, entry, *stack).words}"


def _commands(entry: Entry, extra_flags: list[str]) -> Iterator[str]:
    run = ["hip-regress", "run", entry.id, *extra_flags]
    yield shlex.join([*run, *(["--ipc-mode", entry.ipc_mode] if entry.ipc_mode else [])])
    sightings = [
        (not bug.intermittent, release, bug)
        for bug in entry.known
        for release in bug.seen_virtual
        if str(release) in PINNED
    ]
    if sightings:
        _, release, bug = max(sightings, key=lambda each: each[:2])
        flags = ["--device", "virtual", "--runtime", str(release)]
        flags += ["--ipc-mode", "dmabuf"] * ("dmabuf" in (bug.ipc_mode, entry.ipc_mode))
        flags += ["--repeat", "10"] * bug.intermittent
        yield "or, to see what is on record, without a GPU:"
        yield shlex.join([*run, *flags])

"""Packs one failure for an upstream report.

Every member is written anew from cleaned data, so nothing that merely lies in the results folder gets in.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._comparison.sought import sought_in_case
from hip_regress._errors import UsageError
from hip_regress._privacy import WITHHELD, Anonymiser, private_names, private_places, public_variables
from hip_regress._reports.evidence import evidence_files
from hip_regress._reports.issue import Subject, issue_text
from hip_regress._reports.issue_facts import bugs_behind
from hip_regress._reports.markdown import plain
from hip_regress._reports.outcomes import case_summary
from hip_regress._reports.packed_case import (
    absent_entry,
    checked,
    cleaned_files,
    is_as_it_ran,
    merged,
    naming_as_packed,
    portable_command,
    portable_sought,
)
from hip_regress._reports.packed_source import exports_of
from hip_regress._reports.rerun_script import rerun_files
from hip_regress._results.migrations import case_that_gave
from hip_regress._results.model import CaseResult, Run, VariantResult
from hip_regress._results.sources import TOP, sources_of
from hip_regress._results.stacks import device_of
from hip_regress._results.stored import TooLargeError, read_json
from hip_regress._variables import gpu_variables
from hip_regress._verdicts.observation import Evidence, Observed, Sources

ISSUE = "issue.md"
_TO_ADD_SOURCE = (
    "To add the C++ file, remove this archive or give another -o, and name the case's folder with --cases."
)


@dataclass(frozen=True)
class Bundle:
    files: dict[str, str]
    refusal: str  # why it has no C++ file
    device: str
    notes: Sequence[str] = ()  # what its sender should know


def failures_of(case: CaseResult) -> list[VariantResult]:
    """Those that can be packed."""
    return [result for result in case.variants if result.observed is Observed.FAILED and result.evidence]


def make_bundle(folder: Path, run: Run, id: str, catalogue: Catalogue) -> Bundle:
    """If the case has changed or gone since the run, the copy in the evidence is packed."""
    case = run.cases[id]
    failed = sorted(failures_of(case), key=lambda result: (result.control, -result.outcome.severity))
    if not failed:
        reason = f" ({summary})" if (summary := case_summary(case)) else ""
        raise UsageError(f"{id} has no failure to report in {folder}: it is {case.outcome}{reason}")
    # In a run on several machines, the report is about one.
    machine = failed[0].machine
    failed = [result for result in failed if result.machine == machine]
    found = {result.name: _read_evidence(folder, result) for result in failed}
    entry, sources, notes = _case_as_it_ran(case, catalogue, list(found.values()))
    names = names_to_hide(folder, list(found.values()), sources)
    # What the packed files spell out is sent with them, and its sender is told so.
    spelled_out = "\n".join(sources["files"].values() if sources else ())
    given = [
        word for evidence in found.values() for word in evidence.pop("given", ()) if word not in spelled_out
    ]
    hidden = dict.fromkeys(given, WITHHELD) | names
    anonymiser = Anonymiser(hidden)
    stored = run.machines.get(machine, run.environment)
    # The device is told before the cleaning, which could change the words that tell it.
    environment = anonymiser.data(gpu_only(stored)) | {"device": device_of(stored)}
    cleaned = {name: _portable(evidence, id, sources, anonymiser) for name, evidence in found.items()}
    packed, kept = cleaned_files(sources, names) if sources else ({}, [])
    as_packed = naming_as_packed(entry, packed, anonymiser)

    files: dict[str, str] = {}
    for number, variant in enumerate(failed):
        place = f"evidence/variant-{case.variants.index(variant) + 1}" if number else "evidence"
        sought = portable_sought(sought_in_case(entry, variant, stored), as_packed)
        own = evidence_files(cleaned[variant.name], environment)
        own |= rerun_files(cleaned[variant.name], sought, "../.." if number else "..")
        files |= {f"{place}/{name}": text for name, text in own.items()}
    exports = exports_of(entry, id, failed[0], environment, anonymiser)
    files |= exports.files
    told = CaseResult(
        case.id,
        anonymiser.text(case.title),
        [_cleaned(result, anonymiser) for result in case.variants if result.machine == machine],
    )
    subject = Subject(
        entry or absent_entry(case),
        told,
        _cleaned(failed[0], anonymiser),
        cleaned[failed[0].name],
        environment,
        *bugs_behind(catalogue, entry, failed[0], stored),
        is_at_hand=entry is not None,
        lacks=sources["lacks"] if sources else (),
    )
    files["result.json"] = json.dumps(told.to_json(), indent=1) + "\n"
    # Only a private case's own words are not clean yet, and Markdown's backslashes may split a name in them.
    escaped = {plain(name): stand_in for name, stand_in in hidden.items()}
    clean = str if entry and entry.is_ours else Anonymiser(escaped | hidden).text
    issue = issue_text(subject, exports, clean)
    files = {anonymiser.text(name): text for name, text in {ISSUE: issue, **files}.items()}
    if sources:
        files |= {name: text for name, text in packed.items() if name not in files}
        notes.insert(0, f"It holds your files {', '.join(packed)}.")
        notes += [f"It lacks {', '.join(subject.lacks)}, which the case uses."] if subject.lacks else []
        notes += [f"Your files keep the name {name}, since their code has it too." for name in kept]
    return Bundle(files, exports.refusal, device_of(stored), notes)


def _case_as_it_ran(
    case: CaseResult, catalogue: Catalogue, found: list[Evidence]
) -> tuple[Entry | None, Sources | None, list[str]]:
    """Its entry, unless that has changed or gone; its files, if it is private; and words about them."""
    entry = case_that_gave(catalogue, case.id, case.title)
    copies = [evidence.pop("sources") for evidence in found if "sources" in evidence]
    kernels = [Path(path) for evidence in found for path in evidence.pop("kernels", ())]
    if entry is None or (copies and entry.is_ours):
        if not copies:
            raise UsageError(f"{case.id} is not one of our reproducers; name its folder with --cases")
        return None, merged(copies), [_TO_ADD_SOURCE]
    if not copies:
        return entry, None if entry.is_ours else sources_of(entry, catalogue, kernels), []
    if is_as_it_ran(entry, catalogue, sources := merged(copies)):
        return entry, sources, []
    return None, sources, ["They have changed since the run, and are packed as they were then."]


def names_to_hide(folder: Path, found: list[Evidence], sources: Sources | None) -> dict[str, str]:
    """The names and folders of this machine and of the one that ran the case, with their stand-ins."""
    names = {str(folder.resolve()): "RESULTS"} | private_places() | private_names()
    for evidence in found:
        names = dict.fromkeys(_folders_with_spaces(evidence), "...") | names | evidence.pop("private", {})
        if runtime := evidence["variables"].get("ROCM_PATH", "").rstrip("/"):
            names[runtime] = "ROCM"
    return names | dict.fromkeys(sources["folders"] if sources else (), TOP)


def _folders_with_spaces(evidence: Evidence) -> Iterator[str]:
    """In free text a path ends at a space, but those of libraries and frames are known whole."""
    for process in evidence["processes"]:
        paths = [*process["libraries"], *re.findall(r"(?:\(Python\) | \()(/.*):[0-9]+", process["stacks"])]
        yield from (folder for folder in map(os.path.dirname, paths) if " " in folder)


def _portable(evidence: Evidence, id: str, sources: Sources | None, anonymiser: Anonymiser) -> Evidence:
    record = gpu_only(evidence)
    cleaned: Evidence = anonymiser.data(record)
    cleaned["command"] = portable_command(evidence["command"], id, sources)
    # A variable that named a local path would now name none.
    inherited = record.get("inherited", {}).items()
    cleaned["inherited"] = {name: value for name, value in inherited if value == cleaned["inherited"][name]}
    return cleaned


def _read_evidence(folder: Path, variant: VariantResult) -> Evidence:
    path = folder / str(variant.evidence) / "evidence.json"
    if not path.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{path} is outside {folder}; run the case again with --out")
    try:
        evidence: Evidence = read_json(path)
        evidence_files(evidence, {})  # reads every part of it
        portable_command(
            evidence["command"], "", checked(evidence["sources"]) if "sources" in evidence else None
        )
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; run the case again with --out") from error
    except TooLargeError as error:
        raise UsageError(f"cannot read {path}: {error}; run the case again with --out") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} is damaged ({error!r}); run the case again with --out") from error
    return evidence


def gpu_only(record: Any) -> dict[str, Any]:
    cleaned = {
        key: public_variables(gpu_variables(record[key]))
        for key in ("variables", "inherited")
        if key in record
    }
    if "inherited" in cleaned:  # The command that runs it again sets these.
        cleaned["inherited"] = {
            name: value for name, value in cleaned["inherited"].items() if value != WITHHELD
        }
    return {**record, **cleaned}


def _cleaned(variant: VariantResult, anonymiser: Anonymiser) -> VariantResult:
    def clean(symptom: Symptom) -> Symptom:
        return Symptom.from_json(anonymiser.data(symptom.to_json()) | {"kind": symptom.kind})

    return replace(
        variant,
        name=anonymiser.text(variant.name),
        note=anonymiser.text(variant.note),
        waiver=variant.waiver and anonymiser.text(variant.waiver),
        symptom=variant.symptom and clean(variant.symptom),
        other_symptoms=tuple(map(clean, variant.other_symptoms)),
        software=anonymiser.text(variant.software),
        evidence=None,
        machine="",
    )

"""Packs one failure for an upstream report.

Every member is written anew from cleaned data, so nothing that merely lies in the results folder gets in.
"""

import io
import json
import tarfile
import time
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.entry import Entry
from hip_regress._errors import UsageError
from hip_regress._export import NotExportableError, export_source
from hip_regress._privacy import Anonymiser, private_names
from hip_regress._reports.evidence import evidence_files
from hip_regress._reports.issue import Subject, issue_text
from hip_regress._reports.outcomes import case_summary
from hip_regress._results.model import CaseResult, Run, VariantResult
from hip_regress._results.observation import Evidence, Observed
from hip_regress._results.stacks import device_of
from hip_regress._results.stored import TooLargeError, read_json
from hip_regress._session.evidence import gpu_variables

ISSUE = "issue.md"


@dataclass(frozen=True)
class Bundle:
    files: dict[str, str]
    refusal: str  # why it has no C++ file
    device: str


def make_bundle(folder: Path, run: Run, entry: Entry) -> Bundle:
    case = run.cases[entry.id]
    failed = sorted(
        (each for each in case.variants if each.observed is Observed.FAILED and each.evidence),
        key=lambda each: (each.control, -each.outcome.severity),
    )
    if not failed:
        reason = f" ({summary})" if (summary := case_summary(case)) else ""
        raise UsageError(f"{entry.id} has no failure to report in {folder}: it is {case.outcome}{reason}")
    # In a run on several machines, the report is about one.
    machine = failed[0].machine
    failed = [each for each in failed if each.machine == machine]
    found = {each.name: _read_evidence(folder, each) for each in failed}
    names = private_names()
    for evidence in found.values():
        names |= evidence.pop("private", {})
    anonymiser = Anonymiser(names)
    stored = run.machines.get(machine, run.environment)
    # The device is told before the cleaning, which could change the words that tell it.
    environment = anonymiser.data(_gpu_only(stored)) | {"device": device_of(stored)}
    cleaned = {name: anonymiser.data(_gpu_only(evidence)) for name, evidence in found.items()}

    files: dict[str, str] = {}
    for number, variant in enumerate(failed):
        place = f"evidence/variant-{case.variants.index(variant) + 1}" if number else "evidence"
        files |= {
            f"{place}/{k}": text for k, text in evidence_files(cleaned[variant.name], environment).items()
        }
    source_name, refusal = f"{entry.id.lower().replace('-', '_')}.cpp", ""
    try:
        source = export_source(entry, failed[0].name or None)
        # Ours are public text, in which a user called "worker" would only break the code.
        files[source_name] = source if entry.is_ours else anonymiser.text(source)
    except NotExportableError as error:
        refusal = str(error)
    # Cleaned before it is escaped too: Markdown's backslashes could split a name.
    told = CaseResult(
        case.id,
        anonymiser.text(case.title),
        [_cleaned(each, anonymiser) for each in case.variants if each.machine == machine],
    )
    subject = Subject(entry, told, _cleaned(failed[0], anonymiser), cleaned[failed[0].name], environment)
    files["result.json"] = json.dumps(told.to_json(), indent=1) + "\n"
    issue = issue_text(subject, None if refusal else source_name, refusal, anonymiser.text)
    files = {ISSUE: issue, **files}
    return Bundle({anonymiser.text(name): text for name, text in files.items()}, refusal, device_of(stored))


def write_archive(path: Path, top: str, files: dict[str, str]) -> None:
    """A zip file if the name says so, else a gzipped tar. Its members have no owner."""
    members = {f"{top}/{name}": text.encode(errors="backslashreplace") for name, text in files.items()}
    archive = io.BytesIO()
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive, "w") as zipped:
            for name, data in members.items():
                entry = zipfile.ZipInfo(name, time.localtime()[:6])
                entry.external_attr = 0o100644 << 16
                zipped.writestr(entry, data, zipfile.ZIP_DEFLATED)
    else:
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for name, data in members.items():
                info = tarfile.TarInfo(name)
                info.size, info.mtime = len(data), int(time.time())
                tar.addfile(info, io.BytesIO(data))
    try:
        path.write_bytes(archive.getvalue())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; name another file with -o") from error


def _read_evidence(folder: Path, variant: VariantResult) -> Evidence:
    path = folder / str(variant.evidence) / "evidence.json"
    if not path.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{path} is outside {folder}; run the case again with --out")
    try:
        evidence: Evidence = read_json(path)
        evidence_files(evidence, {})  # reads every part of it
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; run the case again with --out") from error
    except TooLargeError as error:
        raise UsageError(f"cannot read {path}: {error}; run the case again with --out") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged ({error!r}); run the case again with --out") from error
    return evidence


def _gpu_only(record: Any) -> dict[str, Any]:
    return {
        **record,
        **{key: gpu_variables(record[key]) for key in ("variables", "inherited") if key in record},
    }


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
        evidence=None,
        machine="",
    )

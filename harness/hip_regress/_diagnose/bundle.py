"""Packs a diagnosis for an upstream report. As for a case, every member is written anew from cleaned data."""

import json
from pathlib import Path
from typing import Any

from hip_regress._calls.symptoms import Symptom
from hip_regress._diagnose.diagnosis import (
    CASES,
    DIAGNOSIS,
    EVIDENCE,
    FORMAT,
    REPLAY,
    REPLAY_CASE,
    REPLAY_SOURCE,
)
from hip_regress._diagnose.redaction import without_secrets
from hip_regress._errors import UsageError
from hip_regress._privacy import Anonymiser
from hip_regress._reports.bundle import ISSUE, Bundle, gpu_only, names_to_hide
from hip_regress._reports.evidence import evidence_files, rerun_command
from hip_regress._reports.issue import fill_form
from hip_regress._reports.markdown import block, plain
from hip_regress._results.stacks import device_of
from hip_regress._results.stored import TooLargeError, read_json
from hip_regress._session.evidence import blank_evidence
from hip_regress._text import printable
from hip_regress._verdicts.observation import Evidence

_AGAIN = "run `diagnose` again, with a new --out"


def bundle_of_diagnosis(folder: Path, id: str | None) -> Bundle:
    """`id` is the match that the report should name, if not the best."""
    try:
        return _packed(folder, id)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}; {_AGAIN}") from error
    except (TooLargeError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"the diagnosis in {folder} is damaged ({error!r}); {_AGAIN}") from error


def _packed(folder: Path, id: str | None) -> Bundle:
    record, path = read_json(folder / DIAGNOSIS), folder / EVIDENCE / "evidence.json"
    if record["format"] > FORMAT:
        raise UsageError(f"{folder} has format {record['format']}, newer than {FORMAT}; upgrade hip-regress")
    if not record["symptom"]:
        raise UsageError(f"{folder} has no failure to report: the diagnosis found no symptom")
    if not path.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{path} is outside {folder}; {_AGAIN}")
    replay = _replay_in(folder) if record.get("case") else {}
    id = None if replay and id == REPLAY else id
    if id and id not in [match["id"] for match in record["matches"]]:
        raise UsageError(f"the diagnosis in {folder} does not name {id}; leave the ID out")
    # A log may be another machine's, and leaves no evidence.
    found = read_json(path) if path.exists() else None
    anonymiser = Anonymiser(names_to_hide(folder, [found] if found else [], None))
    record, found = without_secrets(record, found)
    device = device_of(record["environment"])
    environment = anonymiser.data(gpu_only(record["environment"])) | {"device": device}
    record = anonymiser.data(record) | {"environment": environment}
    evidence: Evidence = anonymiser.data(gpu_only(found)) if found else _no_evidence()
    matches = [match for match in record["matches"] if id in (None, match["id"])]
    files = {ISSUE: _issue(record, matches, evidence, anonymiser), DIAGNOSIS: json.dumps(record, indent=1)}
    for name, text in evidence_files(evidence, environment).items() if found else ():
        files[f"{EVIDENCE}/{anonymiser.text(name)}"] = text
    files |= {name: anonymiser.source(text) for name, text in replay.items()}
    notes = ["It holds neither your program nor its arguments or output; add what you can make public."]
    if matches:
        best = matches[0]["id"]
        how = (
            f"This is {best}, a known bug" if matches[0]["confirmed"] else f"It may be a duplicate of {best}"
        )
        notes.append(f"{how}: see `hip-regress show {best}` first.")
    elif record.get("blame") in ("program", "setup"):
        notes.append(f"The fault was found to be in the {record['blame']}, so AMD may have nothing to fix.")
    elif record.get("blame") != "rocm":
        notes.append("No known bug fits it. Before you send it, rule out a fault in the program itself.")
    return Bundle(files, "", device, notes)


def _replay_in(folder: Path) -> dict[str, str]:
    """Its files are read as text and never imported, since the folder may be someone else's."""
    paths = (folder / name for name in (REPLAY_CASE, REPLAY_SOURCE))
    inside = (path for path in paths if path.is_file() and path.resolve().is_relative_to(folder.resolve()))
    return {path.relative_to(folder).as_posix(): printable(path.read_text()) for path in inside}


def _no_evidence() -> Evidence:
    evidence = blank_evidence({}, [], None)
    evidence.update({"inherited": {}, "system": "unknown", "cpu": "unknown"})
    return evidence


def _issue(record: Any, matches: list[Any], evidence: Evidence, anonymiser: Anonymiser) -> str:
    symptom = Symptom.from_json(record["symptom"])
    problem = [f"**Observed:** {plain(str(symptom))}.", block("\n".join(record["report"]))]
    if matches:
        known = f"{matches[0]['id']} ({matches[0]['title']})"
        problem.insert(1, f"**This may be a duplicate** of {plain(known)}, in hip-regress's catalogue.")
    steps = ["The program is not attached."]
    if record.get("case"):
        steps += [f"A replay of its calls fails alike. It is in `{CASES}/`."]
    steps += (
        [
            "It was diagnosed as follows. Any arguments of the program's are left out.",
            block(rerun_command(evidence), "sh"),
        ]
        if evidence["command"]
        else []
    )
    on_record = [
        plain(f"{match['id']}, {'confirmed' if match['confirmed'] else 'not confirmed'}: {match['reason']}")
        for match in matches
    ]
    return fill_form(
        str(symptom), problem, steps, on_record, evidence, record["environment"], anonymiser.text
    )

"""Packs a diagnosis for an upstream report. As for a case, every member is written anew from cleaned data."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.attribution import bug_met
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.status import describe_on_cuda
from hip_regress._comparison.sought import sought_in_program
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
from hip_regress._export import steps_in
from hip_regress._privacy import Anonymiser
from hip_regress._reports.bundle import ISSUE, Bundle, gpu_only, names_to_hide
from hip_regress._reports.evidence import evidence_files, rerun_command
from hip_regress._reports.issue import bisecting, code, fact_list, fill_form
from hip_regress._reports.issue_facts import Known, of_known_bug, of_new_failure
from hip_regress._reports.markdown import block, plain
from hip_regress._reports.packed_case import portable_command, portable_sought
from hip_regress._reports.rerun_script import SCRIPT, rerun_files
from hip_regress._reports.title import title_of
from hip_regress._results.model import Environment
from hip_regress._results.stacks import device_of
from hip_regress._results.stored import TooLargeError, read_json
from hip_regress._session.evidence import blank_evidence
from hip_regress._text import printable
from hip_regress._verdicts.observation import Evidence, Sources

_AGAIN = "run `diagnose` again, with a new --out"
_FAULTS = {
    "rocm": "ROCm's, as hip-regress has diagnosed it.",
    "program": "The program's.",
    "setup": "That of the machine's set-up.",
    "unknown": "It is not shown to be ROCm's.",
}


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
    had_arguments = len(record.get("command", ())) > 1
    record, found = without_secrets(record, found)
    stored = record["environment"]
    device = device_of(stored)
    environment = anonymiser.data(gpu_only(stored)) | {"device": device}
    record = anonymiser.data(record) | {"environment": environment}
    evidence: Evidence = anonymiser.data(gpu_only(found)) if found else _no_evidence()
    matches = [match for match in record["matches"] if id in (None, match["id"])]
    files = {DIAGNOSIS: json.dumps(record, indent=1)}
    files |= {name: anonymiser.source(text) for name, text in replay.items()}
    sought = portable_sought(
        sought_in_program(Symptom.from_json(record["symptom"]), environment), anonymiser.text
    )
    if found:
        own = evidence_files(evidence, environment) | rerun_files(evidence, sought, "..", had_arguments)
        files |= {f"{EVIDENCE}/{anonymiser.text(name)}": text for name, text in own.items()}
    if found and REPLAY_CASE in replay:
        command = portable_command(found["command"], REPLAY, Sources(files={}, lacks=[], folders=[]))
        own = rerun_files(evidence | {"command": command}, sought, "..")
        files |= {f"{CASES}/{name}": text for name, text in own.items()}
    known = _confirmed(matches[0], stored) if matches else None
    files = {ISSUE: _issue(record, matches, known, evidence, files), **files}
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


def _confirmed(match: Any, environment: Environment) -> Known | None:
    """Resemblance alone lends a report neither a bug's title nor its cause."""
    if not (match["confirmed"] and (entry := Catalogue().get(match["id"]))):
        return None
    stack = StackTraits.of(environment)
    bug = bug_met(entry, match.get("variant"), Symptom.from_json(match["explains"]), stack)
    return Known(entry, bug, stack) if bug else None


def _issue(
    record: Any,
    matches: list[Any],
    known: Known | None,
    evidence: Evidence,
    files: dict[str, str],
) -> str:
    """Every part but the known bug, which is ours, must be clean already."""
    symptom = Symptom.from_json(record["symptom"])
    title = title_of(symptom, evidence["timeline"])
    if known:
        title = f"{known.bug.title or title} (hip-regress {known.entry.id})"
    on_record = [
        plain(f"{match['id']}, {'confirmed' if match['confirmed'] else 'not confirmed'}: {match['reason']}")
        for match in matches
    ]
    problem, steps = _problem(record, matches, known, files), _steps(evidence, files)
    return fill_form(title, problem, steps, on_record, evidence, record["environment"])


def _problem(record: Any, matches: list[Any], known: Known | None, files: dict[str, str]) -> Iterator[str]:
    symptom, environment = Symptom.from_json(record["symptom"]), record["environment"]
    yield f"**Observed:** {plain(str(symptom))}."
    if source := files.get(REPLAY_SOURCE):
        yield "A replay of the program's calls fails alike:"
        yield code(steps_in(source), "cpp")
    facts = [*(of_known_bug(known, environment) if known else of_new_failure(symptom, environment))]
    cuda = "no run of this program on CUDA is on record"
    if known:
        facts.insert(0, ("Bug", plain(f"It was confirmed to be that of {known.entry.id}.")))
        cuda += f"; for {known.entry.id}: {describe_on_cuda(known.entry)}"
    elif fault := _FAULTS.get(record.get("blame")):
        rule = f" It breaks the rule {record['rule']}." if record.get("rule") else ""
        facts.insert(0, ("Whose fault", plain(fault + rule)))
    yield fact_list(facts, cuda, environment)
    if matches and not known:
        alike = f"{matches[0]['id']} ({matches[0]['title']})"
        where = (
            "in hip-regress's catalogue" if Catalogue().get(matches[0]["id"]) else "a case of the sender's"
        )
        yield f"**This may be a duplicate** of {plain(alike)}, {where}."
    yield block("\n".join(record["report"]))


def _steps(evidence: Evidence, files: dict[str, str]) -> Iterator[str]:
    yield "The program is not attached."
    if REPLAY_SOURCE in files:
        yield f"Its replay, `{REPLAY_SOURCE}`, stands alone. Its first lines say how to build and run it."
    if (script := f"{CASES}/{SCRIPT}") in files:
        yield from bisecting(script)
    if evidence["command"]:
        yield "The program was diagnosed as follows. Any arguments of the program's are left out."
        yield block(rerun_command(evidence), "sh")

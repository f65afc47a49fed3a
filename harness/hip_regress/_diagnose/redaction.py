"""Rebuilds a diagnosis from the parts that cannot hold a secret of the user's.

A secret may be any argument, and reaches the names of processes and threads, and the lines of a log. Nothing
here tries to tell what a secret looks like: text that the user's program has chosen is left out.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from hip_regress._calls.symptoms import Symptom
from hip_regress._reports.evidence import findings
from hip_regress._verdicts.observation import Evidence, Process

_KEPT_KEYS = (
    "format",
    "verdict",
    "blame",
    "id",
    "rule",
    "case",
    "steps",
    "exit_status",
    "interrupted_by",
    "pid",
    "unreturned",
    "environment",
)
_OF_THIS_MACHINE = ("--gpu=", "--lock-dir=")
_LONGEST_NAME = 15  # that Linux gives a process
_NAMED_BY_THE_DRIVER = re.compile(r"\b([Pp]rocess|thread|[Cc]omm:?) .{1,16}?(?= pid|$)")
# A line of the report on a log, as far as ROCm's own logger has supplied its words.
_LOGGED_CALL = re.compile(
    r" *(line \d+)[,:].*?\b(hip[A-Z]\w+)\((.*)\) (gives error \d+ \(hip\w+\)|lacks its return)"
)
_PLAIN_ARGUMENT = re.compile(
    r"(?:\w+[:=])?(?:-?\d+|0x[0-9a-f]+|<null>|NULL|[\d.]+ (?:[KMGT]i)?B|hip[A-Z]\w+)"
)


def without_secrets(
    record: dict[str, Any], evidence: Evidence | None
) -> tuple[dict[str, Any], Evidence | None]:
    """Takes and gives the contents of diagnosis.json and evidence.json."""
    program = _program_of(record)
    rename = _renaming(program)

    def renamed(symptom: dict[str, Any]) -> dict[str, Any]:
        return symptom | ({"process": rename(symptom["process"])} if symptom.get("process") else {})

    public: dict[str, Any] = {key: record[key] for key in _KEPT_KEYS if key in record} | {
        "symptom": renamed(record["symptom"]),
        "matches": [match | {"explains": renamed(match["explains"])} for match in record["matches"]],
        "other_symptoms": [renamed(symptom) for symptom in record["other_symptoms"]],
        "held": {rename(name): size for name, size in record.get("held", {}).items()},
        "command": [program] if program else [],
    }
    symptoms = [Symptom.from_json(symptom) for symptom in (public["symptom"], *public["other_symptoms"])]
    if evidence:
        evidence = _public_evidence(evidence, program, rename, symptoms[0])
    details = _from_evidence(evidence) if evidence else _from_log(record["report"])
    return public | {"report": [*map(str, symptoms), *details]}, evidence


def _program_of(record: dict[str, Any]) -> str:
    """The name of the file that was run."""
    folder, name = os.path.split(next(iter(record.get("command", ())), ""))
    return f"./{name}" if folder else name


def _renaming(program: str) -> Callable[[str], str]:
    """A process keeps its name if that is the program's or Python's, and otherwise gets a number."""
    own = re.escape(os.path.basename(program)[:_LONGEST_NAME])
    stand_ins: dict[str, str] = {}

    def rename(name: str) -> str:
        if not name or re.fullmatch(
            rf"({own or 'python'}|python[23]?(\.[0-9]{{1,2}})?)(-[0-9]{{1,3}})?", name
        ):
            return name
        return stand_ins.setdefault(name, f"process-{len(stand_ins) + 1}")

    return rename


def _public_evidence(
    evidence: Evidence, program: str, rename: Callable[[str], str], symptom: Symptom
) -> Evidence:
    ours = evidence["command"].partition(" -- ")[0]
    words = [word for word in shlex.split(ours) if not word.startswith(_OF_THIS_MACHINE)]
    return evidence | {
        "symptom": str(symptom),
        "kind": symptom.kind,
        "culprit": symptom.process or "",
        "command": shlex.join([*words, *(["--", program] if program else [])]),
        "timeline": [step | {"process": rename(step["process"])} for step in evidence["timeline"]],
        "processes": [_public_process(process, rename) for process in evidence["processes"]],
        "driver_log": [_NAMED_BY_THE_DRIVER.sub(r"\1", line) for line in evidence["driver_log"]],
    }


def _public_process(process: Process, rename: Callable[[str], str]) -> Process:
    stacks = process["stacks"]
    for thread in process["threads"]:
        stacks = stacks.replace(f"Thread {thread['id']} ({thread['name']})", f"Thread {thread['id']}")
    threads = [thread | {"name": ""} for thread in process["threads"]]
    return process | {"name": rename(process["name"]), "output": "", "stacks": stacks, "threads": threads}


def _from_evidence(evidence: Evidence) -> Iterator[str]:
    failed = (step for step in evidence["timeline"] if step["result"].startswith("error"))
    for step in {(step["call"], step["result"]): step for step in failed}.values():
        yield f"{step['text']} gives {step['result']} in {step['process']}"
    yield from findings(evidence)


def _from_log(report: list[str]) -> Iterator[str]:
    for place, function, arguments, fate in (
        found.groups() for found in map(_LOGGED_CALL.match, report) if found
    ):
        shown = (word if _PLAIN_ARGUMENT.fullmatch(word) else "..." for word in arguments.split(", ") if word)
        yield f"{place}: {function}({', '.join(shown)}) {fate}"

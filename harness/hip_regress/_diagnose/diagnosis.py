"""What was seen of a program, whether by running it, by looking into it or in its log, and its folder."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hip_regress._calls.symptoms import Symptom
from hip_regress._comparison.sought import sought_in_program
from hip_regress._files import write_files
from hip_regress._matching.sighting import Sighting
from hip_regress._reports.evidence import evidence_files
from hip_regress._reports.rerun_script import rerun_files
from hip_regress._verdicts.observation import Evidence

if TYPE_CHECKING:
    from hip_regress._diagnose.findings import Finding

DIAGNOSIS, EVIDENCE, CASES = "diagnosis.json", "evidence", "cases"
REPLAY, REPLAY_CASE, REPLAY_SOURCE = "DIAG-001", f"{CASES}/test_diag_001.py", f"{CASES}/DIAG-001.cpp"
FORMAT = 1


class Verdict(Enum):
    SYMPTOM = "symptom"
    MISUSE = "misuse"
    CLEAR = "clear"
    NONE = "no verdict"


class Loaded(NamedTuple):
    """What tells which stack a process has run on."""

    libraries: Sequence[str]
    variables: dict[str, str]  # those that the runtime reads


@dataclass
class Diagnosis:
    sightings: Sequence[Sighting]  # the worst first; none if nothing was wrong
    lines: list[str]  # for people
    environment: dict[str, Any] = field(default_factory=dict)  # the stack, as results.json records it
    evidence: Evidence | None = None
    details: dict[str, Any] = field(default_factory=dict)  # further keys of diagnosis.json
    gaps: list[str] = field(default_factory=list)  # what could not be looked at, and why
    loaded: dict[str, Loaded] = field(default_factory=dict)  # by the name of each process
    findings: Sequence["Finding"] = ()  # of a program that was watched: the sightings', and then handled ones
    has_misuse: bool = False
    all_clear: Sequence[str] = ()  # what is said if nothing was wrong
    elsewhere: set[str] = field(default_factory=set)  # the processes that are not on `environment`'s stack

    @property
    def verdict(self) -> Verdict:
        if any(not sighting.is_supposed for sighting in self.sightings):
            return Verdict.SYMPTOM
        if self.has_misuse:
            return Verdict.MISUSE
        return Verdict.NONE if self.gaps else Verdict.CLEAR

    @property
    def report(self) -> list[str]:
        heading = "No verdict" if self.verdict is Verdict.NONE else "Not looked at in full"
        clear = self.all_clear if self.verdict is Verdict.CLEAR else ()
        return [*clear, *self.lines, *(f"{heading}: {gap}." for gap in self.gaps)]

    def to_json(self, chief: Symptom | None, keys: dict[str, Any]) -> dict[str, Any]:
        """`chief` is the symptom that the further `keys` explain."""
        return {
            "format": FORMAT,
            "verdict": self.verdict.value,
            "gaps": self.gaps,
            "symptom": chief and chief.to_json(),
            **keys,
            "other_symptoms": [
                sighting.symptom.to_json()
                for sighting in self.sightings
                if sighting.symptom is not chief and not sighting.is_supposed
            ],
            **self.details,
            "report": self.report,
            "environment": self.environment,
        }

    def write(self, folder: Path, chief: Symptom | None, keys: dict[str, Any], cases: dict[str, str]) -> None:
        """`cases` are files by their paths."""
        record = self.to_json(chief, keys)
        files = {}
        if self.evidence:
            files = evidence_files(self.evidence, self.environment)
            files |= rerun_files(self.evidence, sought_in_program(chief, self.environment))
        files = {f"{EVIDENCE}/{name}": text for name, text in files.items()}
        write_files(folder, files | cases | {DIAGNOSIS: json.dumps(record, indent=1) + "\n"})

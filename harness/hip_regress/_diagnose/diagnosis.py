"""What was seen of a program, whether by running it, by looking into it or in its log, and its folder."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hip_regress._catalogue.sighting import Sighting
from hip_regress._files import write_files
from hip_regress._reports.evidence import evidence_files
from hip_regress._results.observation import Evidence

DIAGNOSIS, EVIDENCE = "diagnosis.json", "evidence"
FORMAT = 1


@dataclass
class Diagnosis:
    sightings: Sequence[Sighting]  # the worst first; none if nothing was wrong
    lines: list[str]  # for people
    environment: dict[str, Any] = field(default_factory=dict)  # the stack, as results.json records it
    evidence: Evidence | None = None
    details: dict[str, Any] = field(default_factory=dict)  # further keys of diagnosis.json

    def write(self, folder: Path, chief: Sighting | None, matches: list[dict[str, Any]]) -> None:
        """`chief` is the sighting that `matches` explain."""
        record = {
            "format": FORMAT,
            "symptom": chief and chief.symptom.to_json(),
            "matches": matches,
            "other_symptoms": [
                each.symptom.to_json()
                for each in self.sightings
                if each is not chief and not each.is_supposed
            ],
            **self.details,
            "report": self.lines,
            "environment": self.environment,
        }
        files = evidence_files(self.evidence, self.environment) if self.evidence else {}
        files = {f"{EVIDENCE}/{name}": text for name, text in files.items()}
        write_files(folder, files | {DIAGNOSIS: json.dumps(record, indent=1) + "\n"})

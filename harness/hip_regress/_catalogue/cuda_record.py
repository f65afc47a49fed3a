"""What each of our cases did on an NVIDIA GPU, when it was last run there."""

import json
from dataclasses import dataclass
from pathlib import Path

from hip_regress._catalogue.entry import Entry

# Written by `python -m hip_regress._maintain cuda-record`, never by hand.
RECORD = Path(__file__).with_name("cuda_record.json")


@dataclass(frozen=True)
class OnCuda:
    outcome: str  # of a run there
    reason: str
    gpu: str
    driver: str
    cuda_version: str
    date: str

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def machine(self) -> str:
        return f"{self.gpu}, CUDA {self.cuda_version}, driver {self.driver}, {self.date}"


def read_record() -> dict[str, OnCuda]:
    """By ID. Empty if there is no record."""
    if not RECORD.exists():
        return {}
    data = json.loads(RECORD.read_text(encoding="utf-8"))
    results = data.pop("results")
    return {id: OnCuda(**result, **data) for id, result in results.items()}


def describe_on_cuda(entry: Entry) -> str:
    if entry.no_cuda_reference:
        return f"CUDA is no reference: {entry.no_cuda_reference}"
    seen = read_record().get(entry.id)
    if seen is None:
        return "no run on CUDA is on record"
    if seen.passed:
        return f"passes on CUDA ({seen.machine})"
    verb = "reached no verdict" if seen.outcome in ("unsupported", "error") else "fails"
    return f"{verb} on CUDA: {seen.reason} ({seen.machine})"

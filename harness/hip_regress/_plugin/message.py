"""One variant's start and result, on their way from the process that ran it to the one that records it.

They ride on pytest's reports as plain data, so xdist carries them between machines.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import pytest

from hip_regress._evidence import Evidence
from hip_regress._results.model import Slot, VariantResult

_ATTRIBUTE, _START_ATTRIBUTE = "hip_regress", "hip_regress_start"


@dataclass(frozen=True)
class Start:
    slot: Slot
    environment: dict[str, Any]

    def attach_to(self, report: pytest.TestReport) -> None:
        setattr(report, _START_ATTRIBUTE, json.dumps([self.slot, self.environment]))

    @classmethod
    def take_from(cls, report: pytest.TestReport) -> "Start | None":
        if (text := vars(report).pop(_START_ATTRIBUTE, None)) is None:
            return None
        slot, environment = json.loads(text)
        return cls(Slot(*slot), environment)


@dataclass(frozen=True)
class Message:
    id: str
    title: str
    result: VariantResult
    position: int  # among the variants of this ID
    siblings: int  # how many of them this run has
    environment: dict[str, Any]
    evidence: Evidence | None = None
    halt: str | None = None
    baseline_notes: list[str] = field(default_factory=list)

    def attach_to(self, report: pytest.TestReport) -> None:
        setattr(report, _ATTRIBUTE, json.dumps(asdict(self) | {"result": self.result.to_json()}))

    @classmethod
    def take_from(cls, report: pytest.TestReport) -> "Message | None":
        """pytest keeps every report to the end, so the evidence comes off it."""
        if (text := vars(report).pop(_ATTRIBUTE, None)) is None:
            return None
        data = json.loads(text)
        return cls(**data | {"result": VariantResult.from_json(data["result"])})

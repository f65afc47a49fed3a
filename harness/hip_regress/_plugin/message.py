"""One variant's result on its way from the process that ran it to the one that records it.

It rides on pytest's report as plain data, so xdist carries it between machines.
"""

import json
from dataclasses import asdict, dataclass
from typing import Any

import pytest

from hip_regress._evidence import Evidence
from hip_regress._results.model import VariantResult

_ATTRIBUTE = "hip_regress"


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

    def attach_to(self, report: pytest.TestReport) -> None:
        setattr(report, _ATTRIBUTE, json.dumps(asdict(self) | {"result": self.result.to_json()}))

    @classmethod
    def take_from(cls, report: pytest.TestReport) -> "Message | None":
        """pytest keeps every report to the end, so the evidence comes off it."""
        if (text := vars(report).pop(_ATTRIBUTE, None)) is None:
            return None
        data = json.loads(text)
        return cls(**data | {"result": VariantResult.from_json(data["result"])})

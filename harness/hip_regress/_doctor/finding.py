"""One line of the doctor's report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    topic: str
    text: str
    # A fault keeps cases from reaching true verdicts. A warning costs some cases, or some evidence.
    level: Literal["ok", "warning", "fault"] = "ok"
    cure: str = ""

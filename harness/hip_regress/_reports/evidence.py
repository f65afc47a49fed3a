"""A failure's evidence, for people: its files, and the few lines that the terminal shows."""

import json
from typing import Any

from hip_regress._evidence import Evidence, Step


def evidence_files(evidence: Evidence, environment: dict[str, Any]) -> dict[str, str]:
    return {
        "evidence.json": json.dumps(evidence) + "\n",
        "environment.json": json.dumps(environment, indent=1) + "\n",
        "timeline.txt": "".join(f"{_step_line(step)}\n" for step in evidence["timeline"]),
    }


def essentials(evidence: Evidence) -> list[str]:
    return [
        *([f"at {evidence['location']}"] if evidence["location"] else []),
        *map(_step_line, evidence["timeline"][-4:]),
        f"again: {evidence['command']}",
    ]


def _step_line(step: Step) -> str:
    who = step["process"] + (f"/{step['thread']}" if step["thread"] else "")
    return f"{step['time']:10.6f}  {who:<12}  {step['text']}" + (
        f" -> {step['result']}" if step["call"] else ""
    )

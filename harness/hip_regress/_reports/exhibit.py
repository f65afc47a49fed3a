"""What the page shows of one failure's stored evidence."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from hip_regress._evidence import Evidence
from hip_regress._reports.evidence import evidence_files, findings, rerun_command
from hip_regress._reports.plots import Plots, kind_of, plots, who
from hip_regress._results.model import Environment

_LAST_STEPS = 40
_LONGEST_TEXT = 30_000


@dataclass(frozen=True)
class Exhibit:
    trouble: str = ""  # why there is nothing to show
    findings: list[str] = field(default_factory=list)
    command: str = ""
    plots: Plots | None = None
    steps: list[tuple[str, str, str, str, str]] = field(default_factory=list)  # kind, time, who, text, result
    earlier_steps: int = 0
    texts: dict[str, str] = field(default_factory=dict)


def exhibit(run_folder: Path, name: str, environment: Environment) -> Exhibit:
    """Old nights lose their evidence to retention, and that must not cost the whole report."""
    try:
        path = (run_folder / name / "evidence.json").resolve()
        if not path.is_relative_to(run_folder.resolve()):
            return Exhibit(f"The evidence in {name} is outside the results folder, so it is not shown.")
        return _exhibit(json.loads(path.read_bytes()), environment)
    except OSError as error:
        return Exhibit(f"The evidence in {name} cannot be read: {error.strerror}.")
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        return Exhibit(f"The evidence in {name} is damaged.")


def _exhibit(evidence: Evidence, environment: Environment) -> Exhibit:
    steps = evidence["timeline"]
    shown = [step for step in steps[:-_LAST_STEPS] if kind_of(step) == "stuck"] + steps[-_LAST_STEPS:]
    files = evidence_files(evidence, environment)
    texts = {"Stacks": files.get("stacks.txt"), "Driver's log": files.get("driver.log")}
    texts |= {f"Output of {each['name']} ({each['pid']})": each["output"] for each in evidence["processes"]}
    return Exhibit(
        findings=findings(evidence),
        command=rerun_command(evidence),
        plots=plots(evidence),
        steps=[
            (kind_of(step), f"{step['time']:.4f}", who(step), step["text"], step["result"]) for step in shown
        ],
        earlier_steps=len(steps) - len(shown),
        texts={title: _bounded(text) for title, text in texts.items() if text},
    )


def _bounded(text: str) -> str:
    half, cut = _LONGEST_TEXT // 2, len(text) - _LONGEST_TEXT
    return f"{text[:half]}\n[{cut} characters cut; the folder has them]\n{text[-half:]}" if cut > 0 else text

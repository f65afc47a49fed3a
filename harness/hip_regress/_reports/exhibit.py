"""What the page shows of one failure's stored evidence, with the geometry of its two plots."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hip_regress._reports.evidence import evidence_files, findings, rerun_command
from hip_regress._results.model import Environment
from hip_regress._results.stored import TooLargeError, read_json
from hip_regress._units import format_bytes
from hip_regress._verdicts.observation import Evidence, TimelineRow

WIDTH, LEFT, RIGHT = 900, 120, 884
LANE_HEIGHT, VRAM_HEIGHT = 22, 90
_MOST_LANES = 16


class Mark(NamedTuple):
    x: float
    width: float
    kind: str  # "call", "failed", "stuck" or "note"
    words: str
    call: str


@dataclass(frozen=True)
class Plots:
    lanes: dict[str, list[Mark]]
    hidden_lanes: int
    ticks: list[tuple[float, str]]
    vram_points: str  # empty if VRAM was not measured
    vram_until: float
    vram_peak: str
    vram_end: str


def who(step: TimelineRow) -> str:
    return (step["process"] or "harness") + (f"/{step['thread']}" if step["thread"] else "")


def kind_of(step: TimelineRow) -> str:
    if not step["call"]:
        return "note"
    return "stuck" if step["seconds"] is None else "failed" if step["result"].startswith("error") else "call"


def plots(evidence: Evidence) -> Plots:
    steps, samples = evidence["timeline"], evidence["vram"]
    times = [step["time"] + (step["seconds"] or 0) for step in steps] + [time for time, _ in samples]
    # Leave room to show that a call never returned.
    end = max([*times, 0.001]) * (1.4 if any(kind_of(step) == "stuck" for step in steps) else 1.02)

    def x(time: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * max(time, 0) / end, 1)

    lanes: dict[str, dict[tuple[int, str], Mark]] = {}
    for step in sorted(steps, key=lambda step: (not step["process"], step["process"], step["thread"])):
        left = x(step["time"])
        right = RIGHT if step["seconds"] is None else x(step["time"] + step["seconds"])
        words = f"{step['text']} \u2192 {step['result']}" if step["call"] else step["text"]
        mark = Mark(left, round(max(right - left, 2), 1), kind_of(step), words, step["call"])
        # A race makes thousands of calls. Of those that begin on one spot, the last can reach furthest.
        lanes.setdefault(who(step), {})[int(left / 3), mark.kind] = mark

    peak = max([1, *(used for _, used in samples)])
    corners: list[tuple[float, float]] = []
    for time, used in samples:
        height = round(VRAM_HEIGHT * (1 - used / peak), 1)
        if not corners or height != corners[-1][1]:
            corners += [(x(time), corners[-1][1] if corners else VRAM_HEIGHT), (x(time), height)]
    if corners:
        corners.append((x(samples[-1][0]), corners[-1][1]))
    return Plots(
        lanes={name: list(marks.values()) for name, marks in list(lanes.items())[:_MOST_LANES]},
        hidden_lanes=max(len(lanes) - _MOST_LANES, 0),
        ticks=[(x(time), f"{time:g} s") for time in _ticks(end)],
        vram_points=" ".join(f"{a},{b}" for a, b in corners) if peak > 1 else "",
        vram_until=corners[-1][0] if corners else LEFT,
        vram_peak=format_bytes(peak),
        vram_end=format_bytes(samples[-1][1]) if samples else "",
    )


def _ticks(end: float) -> list[float]:
    magnitude = 10 ** math.floor(math.log10(end / 8))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if end / (magnitude * factor) <= 8)
    return [round(step * count, 6) for count in range(int(end / step) + 1)]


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
        return _exhibit(read_json(path), environment)
    except OSError as error:
        return Exhibit(f"The evidence in {name} cannot be read: {error.strerror}.")
    except TooLargeError as error:
        return Exhibit(f"The evidence in {name} is not shown: {error}.")
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
        return Exhibit(f"The evidence in {name} is damaged.")


def _exhibit(evidence: Evidence, environment: Environment) -> Exhibit:
    steps = evidence["timeline"]
    shown = [step for step in steps[:-_LAST_STEPS] if kind_of(step) == "stuck"] + steps[-_LAST_STEPS:]
    files = evidence_files(evidence, environment)
    texts = {"Stacks": files.get("stacks.txt"), "Driver's log": files.get("driver.log")}
    texts |= {
        f"Output of {process['name']} ({process['pid']})": process["output"]
        for process in evidence["processes"]
    }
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

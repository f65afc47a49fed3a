"""A run in the terminal: one line an ID, and what to do about the unexpected ones."""

import os
import re
import shutil
import textwrap
from collections import Counter
from typing import Any, TextIO

from hip_regress._catalogue.records import records
from hip_regress._release import Release
from hip_regress._results.gate import Conclusion
from hip_regress._results.model import CaseResult, Run
from hip_regress._results.stacks import departures
from hip_regress._results.verdict import Outcome

_COLOURS = {
    Outcome.PASSED: "32",
    Outcome.NOT_REPRODUCED: "32",
    Outcome.FIXED: "1;36",
    Outcome.UNSUPPORTED: "2",
    Outcome.KNOWN_BUG: "33",
}
_ALARM = "1;31"
INDENT = " " * 4


def printable(text: str) -> str:
    """Workers' and users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(outcome: Outcome, text: str, colour: bool) -> str:
    return f"\x1b[{_COLOURS.get(outcome, _ALARM)}m{text}\x1b[0m" if colour else text


def width_of(stream: TextIO) -> int | None:
    """None where lines must stay whole, for grep."""
    return max(shutil.get_terminal_size().columns, 60) if stream.isatty() else None


def one_line(text: str) -> str:
    return printable(" ".join(filter(None, map(str.strip, text.splitlines()))))


def describe_stack(environment: dict[str, Any]) -> str:
    def get(name: str) -> str:
        return one_line(str(environment.get(name) or "unknown"))

    device = {
        "virtual": f"virtual GPU ({get('gpu')}; not hardware)",
        "amd": f"amd GPU ({get('gpu')}, {get('target')})",
        "cuda": f"cuda GPU ({get('gpu')})",
    }.get(get("device"), "unknown device")
    if get("device") == "cuda":
        return f"{device}, CUDA {get('cuda_version')}, driver {get('driver_version')}"
    parts = [device, f"ROCm {get('rocm_version')} (HIP {get('hip_version')})"]
    parts += [f"{get('ipc_mode') or 'unknown'} IPC"]
    parts += [f"{get('driver')} driver"] * (get("driver") in departures(environment))
    return ", ".join(parts + ["assertions on"] * (get("build") == "assertions"))


def header_lines(environment: dict[str, Any]) -> list[str]:
    lines = [describe_stack(environment)]
    own, measured = environment.get("rocm_version"), records("virtual")
    if own and measured and Release.parse(own) < measured[-1].release:
        lines.append(f"a newer release, ROCm {measured[-1].release}, is measured too; try --runtime latest")
    return [f"hip-regress: {line}" for line in lines]


def case_summary(case: CaseResult) -> str:
    decisive = case.decisive
    # Name the variant only where its siblings did otherwise.
    alone = any(each.outcome is not decisive.outcome and not each.control for each in case.variants)
    variant = f"[{decisive.name}] " if decisive.name and (alone or decisive.control) else ""
    return variant + decisive.summary if decisive.summary else ""


def case_line(case: CaseResult, colour: bool = False, width: int | None = None, where: str = "") -> str:
    """With `width`, what does not fit goes on below the title."""
    head = f"{case.id:<9}  {case.outcome.value:<14}  "
    title, summary = one_line(f"({where}) " * bool(where) + case.title), one_line(case_summary(case))
    lines = [title + f" -- {summary}" * bool(summary)]
    if width and len(head + lines[0]) > width:
        lines = [*textwrap.wrap(title, width - len(head))]
        lines += textwrap.wrap(summary, width - len(head), initial_indent="-- ", subsequent_indent="   ")
    painted = head.replace(case.outcome.value, paint(case.outcome, case.outcome.value, colour))
    return painted + f"\n{' ' * len(head)}".join(lines)


def tally(run: Run) -> str:
    counts = Counter(case.outcome for case in run.results)
    return ", ".join(f"{counts[each]} {each}" for each in Outcome if counts[each]) or "no results"


def closing_line(run: Run, conclusion: Conclusion) -> str:
    return printable(f"{tally(run)}: {conclusion.words}")

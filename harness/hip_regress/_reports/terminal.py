"""A run in the terminal: one line an ID, and what to do about the unexpected ones."""

import os
import re
from collections import Counter
from typing import Any, TextIO

from hip_regress._results.gate import Conclusion
from hip_regress._results.model import CaseResult, Run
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


def describe_stack(environment: dict[str, Any]) -> str:
    get = environment.get
    device = {
        "virtual": f"virtual GPU ({get('gpu')}; not hardware)",
        "amd": f"amd GPU ({get('gpu')}, {get('target')})",
        "cuda": f"cuda GPU ({get('gpu')})",
    }.get(get("device", ""), "unknown device")
    if get("device") == "cuda":
        return f"{device}, CUDA {get('cuda_version')}, driver {get('driver_version')}"
    return f"{device}, ROCm {get('rocm_version')} (HIP {get('hip_version')}), {get('ipc_mode')} IPC"


def case_line(case: CaseResult, colour: bool = False) -> str:
    decisive = case.decisive
    line = f"{case.id:<9}  {paint(decisive.outcome, f'{decisive.outcome.value:<14}', colour)}  "
    # Name the variant only where its siblings did otherwise.
    alone = any(each.outcome is not decisive.outcome and not each.control for each in case.variants)
    variant = f"[{decisive.name}] " if decisive.name and (alone or decisive.control) else ""
    summary = f" -- {variant}{decisive.summary}" if decisive.summary else ""
    return line + printable(case.title + summary).replace("\n", f"\n{INDENT}")


def closing_line(run: Run, conclusion: Conclusion) -> str:
    counts = Counter(case.outcome for case in run.results)
    tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome])
    return printable(f"{tally or 'no results'}: {conclusion.words}")

"""When output is too long to be read whole, and how its brief ending points to the rest."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from hip_regress._results.model import Run
from hip_regress._text import printable_command

FEW_IDS, FEW_CHANGES, FEW_WORKLOADS = 20, 10, 3  # as many as are read one by one


def is_large(run: Run) -> bool:
    """A workload counts as one thing, however many IDs it depends on."""
    of_workloads = {
        case.id for workload in run.workloads for case in (workload.replay, *workload.depends_on) if case
    }
    return len(run.workloads) > FEW_WORKLOADS or len({*run.planned, *run.cases} - of_workloads) > FEW_IDS


def detail_line(folders: Sequence[Path], cases: Iterable[Path] = ()) -> str:
    """The one command that gives all that a brief ending leaves out."""
    if not folders:
        return "detail: -v shows every result and each workload's advice"
    flags = [word for folder in cases for word in ("--cases", str(folder))]
    paths = [f"./{folder}" if str(folder).startswith("-") else str(folder) for folder in folders]
    return f"detail: {printable_command(shlex.join(['hip-regress', 'report', *paths, *flags]))}"

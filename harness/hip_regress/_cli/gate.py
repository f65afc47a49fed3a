"""Says whether a new stack may replace an old one, from a run on each. It says yes only on evidence."""

import argparse
import sys
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.documents import comparison_json, decision_json
from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import add_json, add_options
from hip_regress._comparison.changes import compare
from hip_regress._comparison.gate import gate
from hip_regress._comparison.release_runs import release_named
from hip_regress._errors import HarnessError, UsageError
from hip_regress._reports.brevity import FEW_WORKLOADS, detail_line
from hip_regress._reports.changes import diff_lines, gate_lines, incompleteness
from hip_regress._reports.screen import say, wants_colour, width_of
from hip_regress._reports.workloads import brief_workload_lines, workload_lines
from hip_regress._results.nights import Night, read_night
from hip_regress._session.options import Options

EXAMPLES = {
    "Run on the stack in use": "hip-regress run --out old",
    "Run on the new one, with your needs": "hip-regress run --runtime /opt/rocm-new --require IPC --out new",
    "Decide": "hip-regress gate old new",
}
EXIT_STATUSES = {
    0: "yes",
    1: "no: something got worse, or a required case does not behave correctly",
    3: "cannot tell: a run is unfinished, a verdict is missing, or nothing explains a failure",
}


def configure(parser: Parser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD_DIR", help="the --out of a run on the stack in use")
    parser.add_argument(
        "new",
        nargs="?",
        type=Path,
        metavar="NEW_DIR",
        help="that of a run on the stack to move to; without it, only check that the first was not cut off",
    )
    add_options(parser, ["cases"])
    add_json(parser, "the answer, its reasons and the changes, as JSON")


def execute(arguments: argparse.Namespace) -> int:
    for side in filter(None, (arguments.old, arguments.new)):
        if release_named(str(side)):
            raise UsageError(
                f"the gate decides only on runs, and {side} is a release; make a run on it with `hip-regress "
                "run --out DIR`, or see what our records say with `hip-regress diff`"
            )
    old = read_night(arguments.old)
    if arguments.new is None:
        _check_not_cut_off(old)
        arguments.answer({"answer": None, "cut_off": False})
        return 0
    new = read_night(arguments.new)
    comparisons = compare(old, new)
    if alone := [comparison.heading for comparison in comparisons if comparison.old is None]:
        raise UsageError(f"{old.folder} has no run to compare {alone[0]} with; name one run on each side")
    decision = gate(new, comparisons)
    if arguments.json:
        arguments.answer(decision_json(decision) | {"comparisons": [*map(comparison_json, comparisons)]})
        return decision.exit_status
    cases, width, colour = Options.read(arguments).cases, width_of(sys.stdout), wants_colour(sys.stdout)
    if any(len(run.workloads) > FEW_WORKLOADS for run in new.runs):
        print(*brief_workload_lines(new, width, colour), sep="\n")
        say(f"{detail_line([old.folder, new.folder], cases)}\n")
    else:
        for line in workload_lines(new, Catalogue(cases), width, colour):
            print(line)
    for line in (*diff_lines(comparisons, sys.stdout.isatty()), *gate_lines(decision)):
        say(line)
    return decision.exit_status


def _check_not_cut_off(night: Night) -> None:
    """A run that halted, or died in a case, may have left the GPU wedged, so no other should begin."""
    for column in night.columns:
        if column.run.halted or column.run.running:
            why = incompleteness(column.run)
            raise HarnessError(f"the run in {column.folder} {why}; cure that, and finish it with --resume")
    say(f"the run in {night.folder} was not cut off; name the new stack's run too, for a decision")

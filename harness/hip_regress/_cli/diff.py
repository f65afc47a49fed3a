"""Says what changed between two runs or matrices. Exits 1 if something got worse, or else 3 if a case
newly has no verdict."""

import argparse
import sys
from pathlib import Path

from hip_regress._cli.shared import add_options
from hip_regress._reports.changes import diff_lines
from hip_regress._reports.screen import say
from hip_regress._results.changes import compare
from hip_regress._results.gate import NO, NO_VERDICT, YES
from hip_regress._results.nights import read_night
from hip_regress._results.observation import Observed


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD_DIR", help="the --out of an earlier run or matrix")
    parser.add_argument("new", type=Path, metavar="NEW_DIR", help="that of a later one")
    add_options(parser, ["cases"])


def execute(arguments: argparse.Namespace) -> int:
    comparisons = compare(read_night(arguments.old), read_night(arguments.new))
    for line in diff_lines(comparisons, sys.stdout.isatty()):
        say(line)
    if any(comparison.worse for comparison in comparisons):
        return NO
    # Copies of the first upgrade-gate.sh take this status for the gate's answer.
    undecided = {
        way.id: None
        for comparison in comparisons
        for change in comparison.changes
        for way in (change, *change.others)
        if way.new and way.new.observed is Observed.ERROR
    }
    if undecided:
        say(f"cannot tell if these got worse, since they now have no verdict: {', '.join(undecided)}")
    return NO_VERDICT if undecided else YES

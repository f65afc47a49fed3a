"""Says what changed between two runs, matrices or ROCm releases: `diff 7.2.4 7.13` installs nothing.
Exits 1 if something got worse, or else 3 if a case newly has no verdict."""

import argparse
import sys

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.shared import add_options, add_release_options, release_stack
from hip_regress._comparison.changes import compare
from hip_regress._comparison.gate import NO, NO_VERDICT, YES
from hip_regress._comparison.release_runs import read_nights
from hip_regress._comparison.upgrade import upgrades
from hip_regress._reports.changes import diff_lines
from hip_regress._reports.screen import say, width_of
from hip_regress._reports.upgrade import upgrade_lines
from hip_regress._verdicts.observation import Observed


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the --out of an earlier run or matrix, or a release")
    parser.add_argument("new", metavar="NEW", help="that of a later one, or a release")
    add_release_options(parser)
    add_options(parser, ["cases"])


def execute(arguments: argparse.Namespace) -> int:
    catalogue = Catalogue()  # Records have no private case.
    old, new = read_nights(catalogue, [arguments.old, arguments.new], release_stack(arguments))
    if found := upgrades(catalogue, old, new):
        comparisons = [upgrade.comparison for upgrade in found]
        print(*upgrade_lines(found, catalogue, width_of(sys.stdout)), sep="\n")
    else:
        comparisons = compare(old, new)
        for line in diff_lines(comparisons, sys.stdout.isatty()):
            say(line)
    if any(comparison.worse for comparison in comparisons):
        return NO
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

"""Says what changed between two runs, two matrices or two ROCm releases.

A release stands for our record of it, so nothing is installed or run.
"""

import argparse
import sys

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.documents import comparison_json, upgrade_json
from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import (
    add_json,
    add_release_options,
    add_unused_cases,
    release_stack,
)
from hip_regress._comparison.changes import compare, worse_ids
from hip_regress._comparison.gate import NO, NO_VERDICT, YES
from hip_regress._comparison.release_runs import read_nights
from hip_regress._comparison.upgrade import upgrades
from hip_regress._reports.changes import diff_lines
from hip_regress._reports.screen import say, width_of
from hip_regress._reports.upgrade import upgrade_lines
from hip_regress._verdicts.observation import Observed

EXAMPLES = {
    "Did anything get worse since last night?": "hip-regress diff last-night tonight",
    "What does an upgrade bring?": "hip-regress diff 7.2.4 7.13",
    "What would it bring to this machine?": "hip-regress diff tonight 7.13",
}
EXIT_STATUSES = {0: "nothing got worse", 1: "something got worse", 3: "a case newly has no verdict"}


def configure(parser: Parser) -> None:
    parser.add_argument("old", metavar="OLD", help="the --out of an earlier run or matrix, or a release")
    parser.add_argument("new", metavar="NEW", help="that of a later one, or a release")
    add_release_options(parser)
    add_unused_cases(parser)
    add_json(parser, "the changes, as JSON")


def execute(arguments: argparse.Namespace) -> int:
    catalogue = Catalogue()  # Records have no private case.
    old, new = read_nights(catalogue, [arguments.old, arguments.new], release_stack(arguments))
    found = upgrades(catalogue, old, new)
    comparisons = [upgrade.comparison for upgrade in found] or compare(old, new)
    worse = worse_ids(comparisons)
    undecided = {
        way.id: None
        for comparison in comparisons
        for change in comparison.changes
        for way in (change, *change.others)
        if way.new and way.new.observed is Observed.ERROR
    }
    if arguments.json:
        each = [*map(upgrade_json, found)] or [*map(comparison_json, comparisons)]
        arguments.answer({"worse": worse, "no_verdict": [*undecided], "comparisons": each})
    else:
        if found:
            print(*upgrade_lines(found, catalogue, width_of(sys.stdout)), sep="\n")
        else:
            say("\n".join(diff_lines(comparisons, sys.stdout.isatty())))
        if undecided and not worse:
            say(f"cannot tell if these got worse, since they now have no verdict: {', '.join(undecided)}")
    return NO if worse else NO_VERDICT if undecided else YES

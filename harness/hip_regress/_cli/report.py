"""Writes report.html, junit.xml and summary.md of a run, or of an upgrade.

Earlier folders are earlier nights, and the last two are compared. A release stands for our record of it.
"""

import argparse
import sys
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.documents import decision_json
from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import (
    add_json,
    add_options,
    add_release_options,
    release_stack,
)
from hip_regress._comparison.changes import compare
from hip_regress._comparison.gate import decide
from hip_regress._comparison.release_runs import read_nights
from hip_regress._comparison.upgrade import upgrades
from hip_regress._errors import UsageError
from hip_regress._files import MARKUP_COMMENT, keep_unsealed, sealed, write_files
from hip_regress._reports.junit import junit
from hip_regress._reports.markdown import markdown, upgrade_markdown
from hip_regress._reports.outcomes import headline
from hip_regress._reports.page import page
from hip_regress._reports.screen import say
from hip_regress._reports.upgrade import summary, title
from hip_regress._session.options import Options
from hip_regress._text import printable

EXAMPLES = {
    "Report on one run": "hip-regress report tonight",
    "With what changed since the night before": "hip-regress report last-night tonight",
    "What an upgrade brings, with no run": "hip-regress report 7.2.4 7.13 --out upgrade",
}
# A stored results folder may hold reports without a seal, which these words show to be ours.
_SIGNATURES = {
    "report.html": "<title>hip-regress: ",
    "junit.xml": '<testsuites name="hip-regress"',
    "summary.md": "## hip-regress: ",
}


def configure(parser: Parser) -> None:
    parser.add_argument(
        "folders", nargs="+", metavar="DIR|RELEASE", help="the --out of runs or matrices, oldest first"
    )
    add_release_options(parser)
    add_options(
        parser, ["out", "cases"], out="write here (default: the last folder, or ./OLD-to-NEW for a release)"
    )
    add_json(parser, "the paths of the files, and the report's answer, as JSON")


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments)
    catalogue = Catalogue(options.cases)
    *earlier, last = nights = read_nights(catalogue, arguments.folders, release_stack(arguments))
    is_release = bool(last.columns[0].basis)
    if is_release and not earlier:
        raise UsageError(f"name a release or a run to compare {last.folder} with, as in `report 7.2.4 7.13`")
    out = options.out or (
        Path(f"{earlier[-1].folder.absolute().name}-to-{last.folder}") if is_release else last.folder
    )
    found = upgrades(catalogue, earlier[-1], last) if earlier else []
    comparisons = [upgrade.comparison for upgrade in found] or (
        compare(earlier[-1], last) if earlier else None
    )
    decision = decide(last, comparisons)
    files = {
        "report.html": page(nights, comparisons, decision, catalogue, found),
        "junit.xml": junit(last, decision),
        "summary.md": upgrade_markdown(last, found, decision, catalogue)
        if found
        else markdown(last, comparisons, decision, catalogue),
    }
    for name, signature in _SIGNATURES.items():
        if kept := keep_unsealed(out / name, signature):
            say(f"hip-regress: the earlier {name} may hold your edits, and is now {kept}", sys.stderr)
    write_files(out, {name: sealed(text, MARKUP_COMMENT) for name, text in files.items()})
    paths = [str(out / name) for name in files]
    if arguments.json:
        arguments.answer({"files": paths} | decision_json(decision))
    else:
        stacks = ", ".join(map(last.heading, last.columns))
        news = summary(found) if found else headline(last.runs, decision, comparisons is not None)
        say(f"{title(found) if found else stacks}: {news}", sys.stderr)
        print(*map(printable, paths), sep="\n")
    return 0

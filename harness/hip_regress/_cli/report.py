"""Writes report.html, junit.xml and summary.md into the last folder. Earlier folders are earlier nights.
A release stands for a folder, so `report 7.2.4 7.13` tells what that upgrade brings."""

import argparse
import sys
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.shared import add_options, add_release_options, release_stack
from hip_regress._comparison.changes import compare
from hip_regress._comparison.gate import decide
from hip_regress._comparison.release_runs import read_nights
from hip_regress._comparison.upgrade import upgrades
from hip_regress._errors import UsageError
from hip_regress._files import MARKUP_COMMENT, keep_unsealed, sealed, write_files
from hip_regress._reports.junit import junit
from hip_regress._reports.markdown import markdown, upgrade_markdown
from hip_regress._reports.page import page
from hip_regress._reports.screen import say
from hip_regress._session.options import Options
from hip_regress._text import printable

# A stored results folder may hold reports without a seal, which these words show to be ours.
_SIGNATURES = {
    "report.html": "<title>hip-regress: ",
    "junit.xml": '<testsuites name="hip-regress"',
    "summary.md": "## hip-regress: ",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="+", metavar="DIR|RELEASE", help="the --out of runs or matrices, oldest first"
    )
    add_release_options(parser)
    add_options(
        parser, ["out", "cases"], out="write here (default: the last folder, or ./OLD-to-NEW for a release)"
    )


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
    for name in files:
        print(printable(str(out / name)))
    return 0

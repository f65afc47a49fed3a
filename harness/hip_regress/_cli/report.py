"""Writes report.html, junit.xml and summary.md into the last folder. Earlier folders are earlier nights."""

import argparse
import sys
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.shared import add_options
from hip_regress._files import MARKUP_COMMENT, keep_unsealed, sealed, write_files
from hip_regress._reports.junit import junit
from hip_regress._reports.markdown import markdown
from hip_regress._reports.page import page
from hip_regress._reports.screen import say
from hip_regress._results.changes import compare
from hip_regress._results.gate import decide
from hip_regress._results.nights import read_night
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
        "folders", nargs="+", type=Path, metavar="DIR", help="the --out of runs or matrices, oldest first"
    )
    add_options(parser, ["cases"])


def execute(arguments: argparse.Namespace) -> int:
    catalogue = Catalogue(Options.read(arguments).cases)
    nights = [read_night(folder) for folder in arguments.folders]
    last = nights[-1]
    comparisons = compare(nights[-2], last) if len(nights) > 1 else None
    decision = decide(last, comparisons)
    files = {
        "report.html": page(nights, comparisons, decision, catalogue),
        "junit.xml": junit(last, decision),
        "summary.md": markdown(last, comparisons, decision, catalogue),
    }
    for name, signature in _SIGNATURES.items():
        if kept := keep_unsealed(last.folder / name, signature):
            say(f"hip-regress: the earlier {name} may hold your edits, and is now {kept}", sys.stderr)
    write_files(last.folder, {name: sealed(text, MARKUP_COMMENT) for name, text in files.items()})
    for name in files:
        print(printable(str(last.folder / name)))
    return 0

"""Tells all that is known of a reproducer: its story, steps, bugs and sources, and how to run it."""

import argparse
import shutil

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import select
from hip_regress._cli.shared import add_options
from hip_regress._reports.profile import page
from hip_regress._reports.screen import say
from hip_regress._session.options import Options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "id",
        nargs="+",
        metavar="ID|URL",
        help="such as IPC-001, ipc-1, ROCm/hip#3580 or that issue's address",
    )
    add_options(parser, ["cases"])


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments)
    catalogue = Catalogue(options.cases)
    width = max(40, min(shutil.get_terminal_size((110, 0)).columns, 110))
    folders = [word for folder in options.cases for word in ("--cases", str(folder))]
    pages = (page(entry, [] if entry.is_ours else folders, width) for entry in select(catalogue, options.id))
    say(f"\n\n{'-' * width}\n\n".join(pages))
    return 0

"""Tells all that is known of a reproducer or a workload: its story, its bugs, and how to run it."""

import argparse
import shutil

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import editions_named, find
from hip_regress._cli.shared import add_options
from hip_regress._reports.profile import page, workload_page
from hip_regress._reports.screen import say
from hip_regress._session.options import Options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "id",
        nargs="+",
        metavar="ID|WORKLOAD|URL",
        help="such as IPC-001, ipc-1, vllm-sleep, ROCm/hip#3580 or that issue's address",
    )
    add_options(parser, ["cases"])


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments)
    catalogue = Catalogue(options.cases)
    width = max(40, min(shutil.get_terminal_size((110, 0)).columns, 110))
    folders = [word for folder in options.cases for word in ("--cases", str(folder))]
    entries = catalogue.with_real()
    named = {entry.id for text in options.id for entry in find(entries, text)}
    editions = {edition.name: edition for text in options.id for edition in editions_named(entries, text)}
    pages: list[str] = []
    for entry in (case for case in entries if case.id in named):
        flags = [] if entry.is_ours else folders
        own = (edition for edition in editions.values() if edition.replay is entry)
        pages += [workload_page(catalogue, edition, flags, width) for edition in own] or [
            page(entry, flags, width)
        ]
    say(f"\n\n{'-' * width}\n\n".join(pages))
    return 0

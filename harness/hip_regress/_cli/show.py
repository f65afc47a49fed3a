"""Tells all that is known of a reproducer or a workload: its story, its bugs, and how to run it."""

import argparse
import shutil
from collections.abc import Iterable, Sequence
from typing import Any

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import Edition
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import records
from hip_regress._catalogue.select import editions_named, find
from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import add_json, add_options
from hip_regress._comparison.remedies import on_record
from hip_regress._export import steps_of
from hip_regress._reports.profile import page, to_json, workload_page
from hip_regress._reports.screen import say
from hip_regress._session.options import Options
from hip_regress._words import DeviceKind

EXAMPLES = {
    "One reproducer": "hip-regress show IPC-001",
    "A workload, at one version of its software": "hip-regress show vllm-sleep@0.21.0",
    "The reproducers of an upstream report": "hip-regress show ROCm/hip#3580",
}


def configure(parser: Parser) -> None:
    parser.add_argument(
        "id",
        nargs="+",
        metavar="ID|WORKLOAD|URL",
        help="such as IPC-001, ipc-1, vllm-sleep, ROCm/hip#3580 or that issue's address",
    )
    add_options(parser, ["cases"])
    add_json(parser, "a JSON array, as `list` does, with the steps and a workload's verdicts")


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments)
    catalogue = Catalogue(options.cases)
    width = max(40, min(shutil.get_terminal_size((110, 0)).columns, 110))
    folders = [word for folder in options.cases for word in ("--cases", str(folder))]
    entries = catalogue.with_real()
    named = {entry.id for text in options.id for entry in find(entries, text)}
    editions = {edition.name: edition for text in options.id for edition in editions_named(entries, text)}
    subjects = [
        (entry, edition)
        for entry in entries
        if entry.id in named
        for edition in _editions_of(entry, editions.values())
    ]
    if arguments.json:
        arguments.answer([_to_json(catalogue, entry, edition) for entry, edition in subjects])
        return 0
    pages = []
    for entry, edition in subjects:
        flags = [] if entry.is_ours else folders
        pages.append(
            workload_page(catalogue, edition, flags, width) if edition else page(entry, flags, width)
        )
    say(f"\n\n{'-' * width}\n\n".join(pages))
    return 0


def _editions_of(entry: Entry, editions: Iterable[Edition]) -> Sequence[Edition | None]:
    """None stands for the case itself, where no workload's name asked for it."""
    return [edition for edition in editions if edition.replay is entry] or [None]


def _to_json(catalogue: Catalogue, entry: Entry, edition: Edition | None) -> dict[str, Any]:
    document: dict[str, Any] = to_json(catalogue, entry) | {"steps": steps_of(entry)}
    if edition:
        verdicts = [
            {"stack": record.stack} | on_record(catalogue, edition, record).to_json()
            for record in records(DeviceKind.VIRTUAL, DeviceKind.AMD)
            if any(record.of(entry, variant) for variant in entry.variants)
        ]
        asked = {"version": edition.version, "depends_on": [*edition.dependencies], "verdicts": verdicts}
        document["workload"] |= asked
    return document

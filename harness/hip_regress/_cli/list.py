"""Lists the reproducers."""

import argparse
import json

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.shared import add_options
from hip_regress._plugin.options import Options
from hip_regress._reports.terminal import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON array")
    add_options(parser, ["cases"])


def execute(arguments: argparse.Namespace) -> int:
    entries = list(Catalogue(Options.read(arguments).cases))
    if arguments.json:
        print(json.dumps([{"id": entry.id, "title": entry.title} for entry in entries], indent=1))
    else:
        for entry in entries:
            print(f"{entry.id:<9}  {printable(entry.title)}")
    return 0

"""Lists the reproducers, or those that fit what you saw: --symptom hang --call hipFreeAsync --release 6.1"""

import argparse
import json
import sys

from hip_regress._calls.symptoms import KINDS
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.search import Sighting
from hip_regress._catalogue.select import select
from hip_regress._catalogue.status import sighting_kinds
from hip_regress._catalogue.wording import describe_range
from hip_regress._cli.shared import add_options
from hip_regress._reports.profile import to_json
from hip_regress._reports.terminal import printable
from hip_regress._session.options import Options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="*", metavar="ID|GROUP|URL", help="only these")
    parser.add_argument(
        "--group", action="append", default=[], help="only this group, such as IPC (repeatable)"
    )
    parser.add_argument("--call", metavar="FUNCTION", help="only those that make this HIP call")
    parser.add_argument("--symptom", type=str.lower, choices=KINDS, help="only those known to fail this way")
    parser.add_argument("--release", metavar="X.Y[.Z]", help="only those known to fail on this ROCm release")
    parser.add_argument("--json", action="store_true", help="print a JSON array")
    add_options(parser, ["cases"])


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments)
    sighting = Sighting.parse(arguments.call, arguments.symptom, arguments.release)
    catalogue = Catalogue(options.cases)
    chosen = select(catalogue, [*options.id, *arguments.group])
    entries = [entry for entry in chosen if sighting.fits(entry)]
    if arguments.json:
        print(json.dumps([to_json(catalogue, entry) for entry in entries], indent=1))
    elif entries:
        print(*map(_line, entries), sep="\n")
    else:
        print("hip-regress: no reproducer fits; try with one filter fewer", file=sys.stderr)
    return 0


def _line(entry: Entry) -> str:
    ranges: dict[str, dict[str, None]] = {}
    for bug in entry.known:
        kinds = ["differs from CUDA"] if bug.deliberate else [symptom.kind for symptom in bug.symptoms]
        where = f"{describe_range(bug)} ({' and '.join(sighting_kinds(entry, bug))})"
        ranges.setdefault(where, {}).update(dict.fromkeys(kinds))
    known = "; ".join(f"{' or '.join(kinds)} in {releases}" for releases, kinds in ranges.items())
    return printable(f"{entry.id:<9}  {entry.title}" + (f" -- {known}" if known else ""))

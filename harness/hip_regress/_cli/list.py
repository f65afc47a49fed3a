"""Lists the reproducers, or those that fit what you saw. It runs nothing."""

import argparse
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from hip_regress._calls.symptoms import KINDS
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.codes import code_of
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.evidence import describe_evidence
from hip_regress._catalogue.search import Query, mentions
from hip_regress._catalogue.select import find, select
from hip_regress._catalogue.wording import describe_range
from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import add_json, add_options
from hip_regress._devices.virtual.config import MODELS
from hip_regress._errors import UsageError
from hip_regress._reports.profile import to_json
from hip_regress._reports.screen import row, say, width_of
from hip_regress._session.options import Options

EXAMPLES = {
    "A hang in one call, on one release": "hip-regress list --symptom hang --call hipFreeAsync --release 6.1",
    "An error message": 'hip-regress list --code "invalid argument"',
    "What a workload depends on": "hip-regress list vllm-sleep",
    "A group, for a script": "hip-regress list IPC --json",
}


def configure(parser: Parser) -> None:
    parser.add_argument(
        "id",
        nargs="*",
        metavar="ID|GROUP|WORKLOAD|URL|WORDS",
        help="only these, or those that mention these words",
    )
    parser.add_argument(
        "--group", action="append", default=[], help="only this group, such as IPC (repeatable)"
    )
    parser.add_argument(
        "--call", action="append", metavar="FUNCTION", help="only those that make this HIP call (repeat: all)"
    )
    parser.add_argument(
        "--symptom",
        action="append",
        type=str.lower,
        choices=KINDS,
        help="only those known to fail this way (repeat: any)",
    )
    parser.add_argument(
        "--release",
        action="append",
        metavar="X.Y[.Z]",
        help="only those known to fail on this ROCm release (repeat: any)",
    )
    parser.add_argument(
        "--code",
        "--error",
        action="append",
        metavar="CODE",
        help="only those known to give this error, by its number or name (repeat: any)",
    )
    parser.add_argument(
        "--text", action="append", default=[], metavar="WORDS", help="only those that mention all these words"
    )
    add_options(parser, ["model", "cases"], model="only those known to fail on this GPU")
    add_json(parser, "a JSON array, with all that is on record of each")


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments)
    filters = (
        wanted or [None] for wanted in (arguments.call, arguments.symptom, arguments.release, arguments.code)
    )
    target = MODELS[options.model].target if options.model else None
    queries = [replace(Query.parse(*combination), target=target) for combination in product(*filters)]
    catalogue = Catalogue(options.cases)
    chosen = _chosen(list(catalogue), options.id, arguments.group)
    chosen = [entry for entry in chosen if all(mentions(entry, text) for text in arguments.text)]
    entries = [entry for entry in chosen if _fits(entry, queries)]
    if arguments.json:
        arguments.answer([to_json(catalogue, entry) for entry in entries])
    elif entries:
        print(*(_line(entry, queries) for entry in entries), sep="\n")
    else:
        say("hip-regress: no reproducer fits; try with one filter fewer", sys.stderr)
    return 0


def _chosen(entries: list[Entry], typed: Sequence[str], groups: list[str]) -> list[Entry]:
    """What names no reproducer is searched for, as an error code or else as words."""
    unknown: dict[str, UsageError] = {}
    for text in typed:
        try:
            find(entries, text)
        except UsageError as error:
            unknown[text] = error
    if not unknown:
        return select(entries, [*typed, *groups])
    # Among other words, "pool" is a word and not a group.
    text = " ".join(typed)
    code = code_of(text)
    found = [entry for entry in entries if (Query(code=code).fits(entry) if code else mentions(entry, text))]
    is_fruitless = not (found or (code and not text.isdecimal()))
    has_id = any(re.fullmatch(r"[A-Za-z]+-[0-9]+", word) for word in unknown)
    if is_fruitless and not has_id and len(" ".join(unknown).split()) > 1:
        raise UsageError(f"no reproducer mentions all of the words {text!r:.80}; try fewer")
    if is_fruitless or has_id:
        raise next(iter(unknown.values()))
    return [entry for entry in select(entries, groups) if entry in found]


def _fits(entry: Entry, queries: list[Query]) -> bool:
    makes_every_call = all(Query(query.call).fits(entry) for query in queries)
    return makes_every_call and any(query.fits(entry) for query in queries)


def _line(entry: Entry, queries: list[Query]) -> str:
    ranges: dict[str, dict[str, None]] = {}
    for bug in (bug for bug in entry.known if any(query.is_in_range(bug) for query in queries)):
        kinds = ["a difference"] if bug.is_difference else [symptom.kind for symptom in bug.symptoms]
        where = f"{describe_range(bug)} ({describe_evidence(entry, bug, queries)})"
        ranges.setdefault(where, {}).update(dict.fromkeys(kinds))
    known = "; ".join(f"{' or '.join(kinds)} in {releases}" for releases, kinds in ranges.items())
    title = f"{entry.workload.name}: {entry.title}" if entry.workload else entry.title
    return row(f"{entry.id:<9}  ", title, known, width_of(sys.stdout))

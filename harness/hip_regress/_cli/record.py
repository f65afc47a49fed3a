"""Sums up whole runs on your GPU in one small file, without user or host names, for you to send to us."""

import argparse
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import add_json, add_unused_cases
from hip_regress._comparison.recording import file_name, records_from, runs_under
from hip_regress._errors import UsageError
from hip_regress._files import write_files
from hip_regress._reports.screen import say
from hip_regress._reports.terminal import describe_stack

EXAMPLES = {
    "Run everything on your GPU": "hip-regress run --device amd --out runs/1",
    "Sum the runs up": "hip-regress record runs",
}
_INSTEAD = (
    "A failure that we cannot explain is worth more than a record: send this message, and the archive of "
    "`hip-regress bundle DIR ID` for each ID in it. For a missing verdict, add "
    "`hip-regress doctor`'s output."
)


def configure(parser: Parser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="made by `run` or `matrix`")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path(), metavar="DIR", help="where to write (default: here)"
    )
    add_unused_cases(parser)
    add_json(parser, "the paths of the files, as JSON")


def execute(arguments: argparse.Namespace) -> int:
    runs = runs_under(arguments.folders)
    try:
        records = records_from(Catalogue(), runs)
    except UsageError as error:
        names_a_case = any(f": {id}" in str(error) for run in runs.values() for id in run.cases)
        raise UsageError(f"{error}\n{_INSTEAD}" if names_a_case else str(error)) from None
    write_files(arguments.output, {file_name(record.stack): record.text() for record in records})
    arguments.answer({"files": [str(arguments.output / file_name(record.stack)) for record in records]})
    for record in records:
        say(f"wrote {arguments.output / file_name(record.stack)}\n  {describe_stack(dict(record.stack))}")
    say("Read it before you send it, as an attachment to an issue in hip-regress's repository.")
    return 0

"""Writes what a run observed, passes included, as a baseline for `run --baseline`."""

import argparse
import sys
from pathlib import Path

import rtoml

from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import add_json, add_unused_cases
from hip_regress._errors import UsageError
from hip_regress._files import write_files
from hip_regress._reports.changes import incompleteness
from hip_regress._reports.screen import say
from hip_regress._reports.terminal import describe_stack
from hip_regress._results.baseline_file import baseline_text
from hip_regress._results.nights import Column, Night, read_night
from hip_regress._verdicts.observation import Observed

EXAMPLES = {
    "Write it; then read it, and commit it": "hip-regress baseline tonight -o baseline.toml",
    "Judge later runs by it": "hip-regress run --baseline baseline.toml",
}


def configure(parser: Parser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out of a run")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="where to write (default: DIR/baseline.toml, and standard output if that is redirected)",
    )
    parser.add_argument("--force", action="store_true", help="replace a file that says something else")
    parser.add_argument("--machine", metavar="NAME", help="in a run on several stacks, whose results to take")
    add_unused_cases(parser)
    add_json(parser, "the baseline, as JSON; its file is written too")


def execute(arguments: argparse.Namespace) -> int:
    run = _column(read_night(arguments.folder), arguments.machine).run
    if not any(variant.observed is not Observed.ERROR for case in run.results for variant in case.variants):
        raise UsageError(f"{arguments.folder} holds no verdict; make a baseline from a run that has some")
    text = baseline_text(run, describe_stack(run.environment))
    path = (arguments.output or arguments.folder / "baseline.toml").resolve()
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a file; name one with -o")
    try:
        write_files(path.parent, {path.name: text}, replace=arguments.force)
    except UsageError as error:
        raise UsageError(f"{error} with -o, or add --force") from None
    if arguments.json:
        arguments.answer(rtoml.loads(text))
    elif not arguments.output and not sys.stdout.isatty():
        sys.stdout.write(text)
    if why := incompleteness(run):
        say(f"hip-regress: the run {why}; the rest have no entry", sys.stderr)
    say(f"hip-regress: wrote {path}", sys.stderr)
    return 0


def _column(night: Night, machine: str | None) -> Column:
    found = [column for column in night.columns if machine is None or machine in column.run.machines]
    if len(found) == 1:
        return found[0]
    if len(folders := dict.fromkeys(str(column.folder) for column in night.columns)) > 1:
        raise UsageError(f"a baseline describes one stack; name one of {', '.join(folders)}")
    names = ", ".join(name for column in night.columns for name in column.run.machines)
    cure = f"give --machine, one of {names}" if names else "this run had one machine, so leave out --machine"
    raise UsageError(f"a baseline describes one stack; {cure}")

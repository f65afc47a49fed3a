"""Runs reproducers and judges them. Arguments after -- go to pytest, whose own output is then shown too."""

import argparse
import sys
from dataclasses import fields

from hip_regress._cli.shared import add_options
from hip_regress._plugin.front import run_cases
from hip_regress._session.options import Options, positive_count


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "id", nargs="*", metavar="ID|GROUP|WORKLOAD|URL", help="what to run (default: everything)"
    )
    add_options(parser, (field.name for field in fields(Options) if field.name != "id"))
    add_parallelism(parser)
    parser.set_defaults(rest=[])


def add_parallelism(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n",
        dest="processes",
        type=lambda text: text if text in ("auto", "0") else str(positive_count(text)),
        metavar="N",
        help="run N cases at a time",
    )


def execute(arguments: argparse.Namespace) -> int:
    return run_cases(Options.read(arguments), sys.stdout, arguments.processes, arguments.rest)

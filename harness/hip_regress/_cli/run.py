"""Runs reproducers, and says whether anything unexpected happened. A known bug is expected.

With no AMD GPU, the real ROCm libraries run on a virtual one. Arguments after -- go to pytest, whose own
output is then shown too.
"""

import argparse
import re
import shlex
import sys
from dataclasses import fields

from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import add_json, add_options
from hip_regress._errors import UsageError
from hip_regress._plugin.front import run_to_end
from hip_regress._runtimes import LATEST
from hip_regress._session.options import Options, positive_count

EXAMPLES = {
    "See a real bug of ROCm 6.1.0, with no GPU": "hip-regress run VMM-001 --runtime 6.1.0",
    "Run everything on this machine, and keep the results": "hip-regress run -n auto --out tonight",
    "Is vLLM safe on this stack?": "hip-regress run vllm",
    "Fail unless one case behaves correctly": "hip-regress run VMM --require IPC-001",
    "Finish a run that was cut off": "hip-regress run --resume --out tonight",
    "Choose by pytest's markers": 'hip-regress run -- -m "leak and not ipc"',
}
EXIT_STATUSES = {
    0: "nothing unexpected happened",
    1: "a verdict was unexpected",
    3: "a verdict is missing: a case had an error, the run stopped early, or no case could run",
}


def configure(parser: Parser) -> None:
    add_selection(parser)
    add_options(parser, (field.name for field in fields(Options) if field.name != "id"))
    add_parallelism(parser)
    add_verbose(parser)
    add_json(parser, "the results, as results.json has them")
    parser.take_rest("PYTEST_ARGS")


def add_selection(parser: Parser) -> None:
    parser.add_argument(
        "id",
        nargs="*",
        metavar="ID|GROUP|WORKLOAD|URL",
        help="what to run, such as IPC-001, VMM, vllm-sleep or an upstream report (default: everything)",
    )


def add_verbose(parser: Parser) -> None:
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="show every result, and each workload's advice"
    )


def add_parallelism(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n",
        dest="processes",
        type=lambda text: text if text in ("auto", "0") else str(positive_count(text)),
        metavar="N",
        help="run N cases at a time; auto takes the number of cores",
    )


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments)
    releases = [word for word in options.id if re.fullmatch(rf"[0-9]+(\.[0-9]+)+|{LATEST}", word)]
    if options.runtime and releases:
        ids = [word for word in options.id if word not in releases]
        matrix = shlex.join(
            ["hip-regress", "matrix", *ids, "--runtime", options.runtime, *releases, "--out", "DIR"]
        )
        raise UsageError(f"run takes one --runtime; for several, use `{matrix}`")
    status, run = run_to_end(options, sys.stdout, arguments.processes, arguments.rest, arguments.verbose)
    if arguments.json and run:
        arguments.answer(run.to_json())
    return status

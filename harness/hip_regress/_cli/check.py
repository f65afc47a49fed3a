"""Runs your own tests, unchanged, on each ROCm. It reports the bugs of ROCm that they meet, and where they
misuse HIP, each with its test and line."""

import argparse
import contextlib
from dataclasses import replace
from pathlib import Path

from hip_regress._blame.examination import examined
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._check.acceptance import DEFAULT_FILE, accept, read_acceptances
from hip_regress._check.folder import CHECK, NAMES, record_of, write_folder
from hip_regress._check.outcome import Outcome, Run
from hip_regress._check.review import review
from hip_regress._check.stale_pointers import Reruns
from hip_regress._check.summary import terminal_lines
from hip_regress._cli.parser import COMMAND, Parser
from hip_regress._cli.shared import (
    add_gpu_count,
    add_json,
    add_options,
    add_runtimes,
    compared,
)
from hip_regress._devices.choice import choose_kind
from hip_regress._files import check_free
from hip_regress._progress import counting, sharing_the_terminal
from hip_regress._reports.screen import say
from hip_regress._reports.terminal import describe_stack
from hip_regress._results.folder import hold
from hip_regress._runtimes import LATEST
from hip_regress._session.options import STACK_OPTIONS, Options
from hip_regress._session.stack import open_stack
from hip_regress._words import DeviceKind

EXAMPLES = {
    "Do my tests hold on two releases?": "hip-regress check --runtime 6.4.3 7.2.4 -- pytest",
    "Keep JUnit, SARIF and a summary for CI": "hip-regress check --out checked -- pytest -q",
    "Build against the release first": "hip-regress check -- sh -c 'make && make test'",
}
EXIT_STATUSES = {
    0: "the command succeeded everywhere, and every bug and misuse is accepted",
    1: "the command failed somewhere, or a bug or a misuse is not accepted",
    3: "there is no verdict, as when no HIP call was seen",
}


def configure(parser: Parser) -> None:
    add_runtimes(
        parser, "run the command on each (default: the machine's ROCm if it has an AMD GPU, else latest)"
    )
    add_options(
        parser,
        [*(name for name in STACK_OPTIONS if name != "runtime"), "cases", "out"],
        out=f"write {', '.join(NAMES[:-1])} and the cases of the bugs here",
    )
    parser.add_argument(
        "--accept", type=Path, metavar="FILE", help=f"the findings to accept (default: {DEFAULT_FILE})"
    )
    add_gpu_count(parser)
    add_json(parser, f"what {CHECK} holds; the command's output goes to standard error")
    parser.take_rest(COMMAND, required=True)


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments)
    catalogue = Catalogue(options.cases)
    acceptances = read_acceptances(arguments.accept, [entry.id for entry in catalogue])
    with contextlib.ExitStack() as cleanup:
        if options.out:
            cleanup.enter_context(hold(options.out))
            check_free(options.out, NAMES)
        # A release that cannot be had is refused before any test has run.
        stacks = [
            (one, cleanup.enter_context(open_stack(one.stack)))
            for one in _stacks(arguments.runtimes, options)
        ]
        runs: list[Run] = []
        reruns = Reruns(arguments.rest, arguments.gpus)
        with counting("runtimes", len(stacks)) as progress, sharing_the_terminal():
            for one, stack in stacks:
                say(f"hip-regress: {describe_stack(stack.environment)}")
                with examined(stack, one, arguments.rest, arguments.gpus, catalogue) as inquiry:
                    misuse = [] if inquiry.watch.last_request else reruns.misuse_of(inquiry, stack)
                    if signal := inquiry.watch.last_request or reruns.last_request:
                        return 128 + signal
                    runs.append(review(inquiry, catalogue, misuse))
                progress.advance()
        outcome = Outcome(runs, accept(acceptances, runs))
        arguments.answer(record_of(outcome))
        if options.out:
            write_folder(options.out, outcome)
            say(f"\nwrote {options.out / CHECK}")
        say("\n".join(terminal_lines(outcome)))
    return outcome.status


def _stacks(runtimes: list[str], options: Options) -> list[Options]:
    if runtimes:
        return compared(runtimes, options)
    is_chosen = options.stack.runtime or choose_kind(options.stack.device) is not DeviceKind.VIRTUAL
    return [options if is_chosen else replace(options, runtime=LATEST)]

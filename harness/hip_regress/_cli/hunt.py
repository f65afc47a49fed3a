"""Runs generated programs against a model of the manual, and writes each failure as a short case."""

import argparse
import math
import os
import random
import sys
from time import monotonic

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.shared import add_options
from hip_regress._errors import HarnessError, UsageError
from hip_regress._hunt import sketches
from hip_regress._hunt.campaign import Campaign
from hip_regress._hunt.findings import FINDINGS, Finding, Folder
from hip_regress._hunt.hunter import Orders
from hip_regress._reports.screen import say
from hip_regress._reports.terminal import describe_stack
from hip_regress._results.folder import hold
from hip_regress._session.options import STACK_OPTIONS, Options, declarations, positive_count
from hip_regress._session.stack import open_stack
from hip_regress._text import counted

_MOST_MINUTES = 7 * 24 * 60
_MOST_HUNTERS = 64
_PROGRESS_SECONDS = 30


def _minutes(text: str) -> float:
    try:
        minutes = float(text)
    except ValueError:
        minutes = math.nan
    if not 0 < minutes <= _MOST_MINUTES:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0 and up to {_MOST_MINUTES}")
    return minutes


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser, STACK_OPTIONS)
    helps = {
        "--out": "keep the findings here; a hunt that is there already goes on",
        "--cases": "count the bugs of your own reproducers as known (repeatable)",
    }
    for flag, settings in declarations(names=["out", "cases"]):
        settings.update(help=helps[flag], required=flag == "--out")
        parser.add_argument(flag, **settings)
    parser.add_argument("--minutes", type=_minutes, default=10, metavar="M", help="how long (default: 10)")
    parser.add_argument(
        "--seed", type=int, metavar="S", help="gives the same programs again (default: random)"
    )
    parser.add_argument(
        "-n",
        dest="hunters",
        type=positive_count,
        metavar="N",
        help="run N programs at a time (default: one for each core, or one on a real GPU)",
    )


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments)
    assert options.out is not None
    if (arguments.hunters or 0) > _MOST_HUNTERS:
        raise UsageError(
            f"-n {arguments.hunters} is more than a hunt can keep busy; give at most {_MOST_HUNTERS}"
        )
    entries = list(Catalogue(options.cases))  # so that a bad case is refused now
    with open_stack(options.stack) as stack:
        cores = 1 if stack.testbed.is_hardware else min(len(os.sched_getaffinity(0)), _MOST_HUNTERS)
    with hold(options.out):
        folder = Folder(options.out, stack.environment, arguments.seed, random.randrange(10**6))
        folder.save()
        verb = "Going on with the hunt" if folder.is_resumed else "Hunting"
        say(f"{verb} on {describe_stack(stack.environment)}, with seed {folder.summary.seed}")
        for finding in folder.summary.findings:
            _announce(finding)
        orders = Orders(options.stack, options.cases, monotonic() + 60 * arguments.minutes)
        seeds = sketches.of_cases(entries, random.Random(folder.summary.seed))
        Campaign(folder, orders, _announce, _Progress(folder).tick, seeds).run(arguments.hunters or cores)
    return _conclude(folder)


def _announce(finding: Finding) -> None:
    known = f"known as {finding.known_as}" if finding.known_as else "UNKNOWN"
    shown = f"{counted(finding.steps, 'step')}, {finding.failures} of {finding.runs} runs"
    say(f"{finding.id}  {known}: {Symptom.from_json(finding.symptom)} ({shown})")
    sys.stdout.flush()


class _Progress:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._shown = monotonic()

    def tick(self) -> None:
        if monotonic() > self._shown + _PROGRESS_SECONDS:
            self._shown = monotonic()
            say(_figures(self._folder), sys.stderr)


def _figures(folder: Folder) -> str:
    summary = folder.summary
    minutes, seconds = divmod(round(summary.seconds), 60)
    rate = summary.calls / max(summary.seconds, 1)
    unknown = sum(finding.known_as is None for finding in summary.findings)
    return (
        f"{minutes}:{seconds:02}  {counted(summary.programs, 'program')}, {summary.calls} checked calls "
        f"({rate:.0f} a second), {counted(len(summary.findings), 'finding')}, {unknown} unknown"
    )


def _conclude(folder: Folder) -> int:
    summary = folder.summary
    say(_figures(folder))
    for reason, count in summary.without_verdict.items():
        say(f"No verdict on {counted(count, 'program')}: {reason}")
    if summary.unconfirmed:
        say(f"Not counted: {counted(summary.unconfirmed, 'failure')} that did not come again.")
    say(f"Findings: {folder.path / FINDINGS}")
    left = counted(len(folder.state.open), "failure")
    unfinished = f"the time ran out with {left} yet to look into; run it again to go on"
    if any(finding.known_as is None for finding in summary.findings):
        if folder.state.open:
            say(f"There may be more: {unfinished}.")
        return 1
    if folder.state.open:
        raise HarnessError(f"no verdict: {unfinished}")
    if sum(summary.without_verdict.values()) * 2 >= summary.programs:
        raise HarnessError(
            "too few programs came to a verdict; give more --minutes, or try `hip-regress doctor`"
        )
    return 0

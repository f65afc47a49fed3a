"""Runs generated programs against a model of the manual, and writes each failure as a short case."""

import argparse
import contextlib
import json
import math
import os
import random
from dataclasses import replace
from pathlib import Path
from time import monotonic

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import add_json, add_options, compared
from hip_regress._errors import HarnessError, UsageError
from hip_regress._hunt import corpus, merging, sketches
from hip_regress._hunt.campaign import Campaign
from hip_regress._hunt.findings import FINDINGS, Finding, Folder
from hip_regress._hunt.hunter import Orders
from hip_regress._progress import timing
from hip_regress._reports.screen import say
from hip_regress._results.folder import hold
from hip_regress._session.options import STACK_OPTIONS, Options, declarations, positive_count
from hip_regress._session.stack import StackOptions, open_stack
from hip_regress._text import counted

EXAMPLES = {
    "Hunt for ten minutes; run it again to go on": "hip-regress hunt --runtime latest --out found",
    "What has a new build broken?": "hip-regress hunt --runtime /opt/rocm-new --against 7.2.4 --out broken",
    "Imitate your own program's calls": "hip-regress hunt --seed-from seen --minutes 60 --out found",
    "Put several machines' hunts together": "hip-regress hunt --merge found-1 found-2 --out found",
}
EXIT_STATUSES = {
    0: "every finding is a known bug",
    1: "there is a finding that no ID explains",
    3: "there is no verdict: a failure is yet to be looked into, or too few programs came to one",
}
_MOST_MINUTES = 7 * 24 * 60
_MOST_HUNTERS = 64


def _minutes(text: str) -> float:
    try:
        minutes = float(text)
    except ValueError:
        minutes = math.nan
    if not 0 < minutes <= _MOST_MINUTES:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0 and up to {_MOST_MINUTES}")
    return minutes


def configure(parser: Parser) -> None:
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
        "--against", metavar="VERSION|PATH", help="report only what passes on this older ROCm"
    )
    parser.add_argument(
        "--corpus", type=Path, metavar="FILE", help="start from the programs in this file, and add to it"
    )
    parser.add_argument(
        "--seed-from",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="imitate the calls in this folder of `diagnose`, or in this log of ROCm's (repeatable)",
    )
    parser.add_argument(
        "--merge",
        type=Path,
        nargs="+",
        metavar="DIR",
        help="run nothing, and put these hunts together in --out",
    )
    parser.add_argument(
        "-n",
        dest="hunters",
        type=positive_count,
        metavar="N",
        help="run N programs at a time (default: two for each core, or one on a real GPU)",
    )
    add_json(parser, f"what {FINDINGS} holds")


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments)
    assert options.out is not None
    if (arguments.hunters or 0) > _MOST_HUNTERS:
        raise UsageError(
            f"-n {arguments.hunters} is more than a hunt can keep busy; give at most {_MOST_HUNTERS}"
        )
    if arguments.merge:
        return _merge(arguments, options.out)
    entries = list(Catalogue(options.cases))  # so that a bad case is refused now
    recorded = [sketch for path in arguments.seed_from for sketch in sketches.of_recording(path)]
    if arguments.corpus and arguments.corpus.exists():
        corpus.Corpus.read(arguments.corpus)
    newer, older = _stacks(options, arguments.against)
    with open_stack(newer) as stack, open_stack(older) if older else contextlib.nullcontext() as other:
        # A program often waits, for memory to come back or for a call that hangs.
        usual = 1 if stack.testbed.is_hardware else min(2 * len(os.sched_getaffinity(0)), _MOST_HUNTERS)
    if other and other.environment == stack.environment:
        raise UsageError(f"--against {arguments.against} is the ROCm that is hunted on; name an older one")
    with hold(options.out), contextlib.ExitStack() as ending:
        seed, against = random.randrange(10**6), other.environment if other else None
        folder = Folder(options.out, stack.environment, arguments.seed, seed, against)
        folder.save()
        if arguments.corpus:
            corpus.exchange(folder.corpus, arguments.corpus)
            ending.callback(corpus.exchange, folder.corpus, arguments.corpus)
        verb = "Going on with the hunt" if folder.is_resumed else "Hunting"
        say(f"{verb} on {folder.summary.stack}, with seed {folder.summary.seed}")
        for finding in folder.summary.findings:
            _announce(finding)
        orders = Orders(newer, options.cases, monotonic() + 60 * arguments.minutes, older)
        sources = [sketches.of_cases(entries), recorded]
        with timing(60 * arguments.minutes) as progress:

            def tick() -> None:
                progress.note = _tally(folder)

            Campaign(folder, orders, _announce, tick, sources).run(arguments.hunters or usual)
        arguments.answer(json.loads((folder.path / FINDINGS).read_bytes()))
    return _conclude(folder)


def _stacks(options: Options, against: str | None) -> tuple[StackOptions, StackOptions | None]:
    if against is None:
        return options.stack, None
    if options.runtime in (None, against):
        return options.stack, replace(options.stack, runtime=against, rocm_version=None)
    newer, older = compared([str(options.runtime), against], options)
    return newer.stack, older.stack


def _merge(arguments: argparse.Namespace, out: Path) -> int:
    if arguments.against or arguments.seed_from or arguments.seed is not None:
        raise UsageError(
            "--merge runs no program, so --against, --seed and --seed-from do nothing; drop them"
        )
    hunts = merging.read_hunts(arguments.merge)
    with hold(out):
        folder = merging.merged(hunts, out)
        if arguments.corpus:
            corpus.exchange(folder.corpus, arguments.corpus)
        arguments.answer(json.loads((out / FINDINGS).read_bytes()))
    say(f"Merged {counted(len(hunts), 'hunt')} on {folder.summary.stack}")
    for finding in folder.summary.findings:
        _announce(finding)
    return _conclude(folder)


def _announce(finding: Finding) -> None:
    known = f"known as {finding.known_as}" if finding.known_as else "UNKNOWN"
    shown = f"{counted(finding.steps, 'step')}, {finding.failures} of {finding.runs} runs"
    say(f"{finding.id}  {known}: {Symptom.from_json(finding.symptom)} ({shown})")


def _tally(folder: Folder) -> str:
    return (
        f"{counted(folder.summary.programs, 'program')}, {counted(len(folder.summary.findings), 'finding')}"
    )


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
    if summary.not_new:
        say(f"Not counted: {counted(len(summary.not_new), 'failure')} that the older ROCm does not pass.")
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

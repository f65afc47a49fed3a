"""Checks the device, the runtime and this machine's limits with real workers, and gives the cure for each
fault. Exits 3 if there is a fault; warnings alone give 0."""

import argparse
from collections import Counter

from hip_regress._cli.shared import add_options
from hip_regress._doctor.examine import examine
from hip_regress._errors import HarnessError
from hip_regress._plugin.options import STACK_OPTIONS, Options
from hip_regress._reports.terminal import printable

_INDENT = " " * 21


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser, [*STACK_OPTIONS, "cases"])


def execute(arguments: argparse.Namespace) -> int:
    counts: Counter[str] = Counter()
    for finding in examine(Options.read(arguments).stack):
        counts[finding.level] += 1
        said = finding.text + (f"\ncure: {finding.cure}" if finding.cure else "")
        line = f"{finding.level:<9}{finding.topic:<12}" + printable(said).replace("\n", f"\n{_INDENT}")
        print(line, flush=True)
    tally = [f"{counts[level]} {level}{'s' * (counts[level] != 1)}" for level in ("fault", "warning")]
    print(f"\n{', '.join(tally)}: {'not ready' if counts['fault'] else 'ready'} to run")
    return HarnessError.exit_status if counts["fault"] else 0

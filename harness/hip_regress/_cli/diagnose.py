"""Finds how a program misbehaves, and which IDs fit: hip-regress diagnose -- COMMAND."""

import argparse
import contextlib
import os
import shlex
import sys
from pathlib import Path

from hip_regress._cli.shared import add_options
from hip_regress._diagnose.diagnosis import DIAGNOSIS, Diagnosis
from hip_regress._diagnose.program import run_program
from hip_regress._errors import UsageError
from hip_regress._reports.screen import say
from hip_regress._reports.terminal import describe_stack
from hip_regress._results.folder import hold, runs_in
from hip_regress._session.options import STACK_OPTIONS, Options
from hip_regress._session.stack import Stack, open_stack


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser, [*STACK_OPTIONS, "rocm_log", "cases", "allow_harmful"])
    parser.add_argument("--out", type=_folder, metavar="DIR", help=f"write {DIAGNOSIS} and evidence here")
    parser.set_defaults(rest=[])


def execute(arguments: argparse.Namespace) -> int:
    if not arguments.rest:
        raise UsageError("name the program after --, as in: hip-regress diagnose -- ./my_program")
    options = Options.read(arguments)
    with contextlib.ExitStack() as cleanup:
        if options.out:
            cleanup.enter_context(hold(options.out))
            if os.path.lexists(options.out / DIAGNOSIS) or runs_in(options.out):
                raise UsageError(f"--out {options.out} already holds results; choose a new folder")
        stack = cleanup.enter_context(open_stack(options.stack))
        flags = options.on_this_machine().arguments(names=STACK_OPTIONS)
        again = shlex.join(["hip-regress", "diagnose", *flags, "--", *arguments.rest])
        diagnosis = run_program(stack, arguments.rest, again, lambda text: say(text, sys.stderr))
        return _conclude(diagnosis, stack, options)


def _conclude(diagnosis: Diagnosis, stack: Stack | None, options: Options) -> int:
    heading = [f"hip-regress: {describe_stack(diagnosis.environment)}"] if diagnosis.environment else []
    say("\n".join([*heading, *diagnosis.lines]))
    if options.out:
        diagnosis.write(options.out, next(iter(diagnosis.sightings), None), [])
        say(f"wrote {options.out / DIAGNOSIS}")
    if diagnosis.sightings:
        return 1
    return 128 + number if (number := diagnosis.details.get("interrupted_by")) else 0


def _folder(text: str) -> Path:
    return Path(os.path.expanduser(text)).absolute()

"""Parses the command line, and turns every failure into one message."""

import argparse
import contextlib
import gc
import io
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from hip_regress._errors import HarnessError, HipRegressError, UsageError, describe_fault
from hip_regress._reports.repeats import notice_repeats
from hip_regress._reports.screen import say

# Each is the module of that name here. Only the one that is used gets imported.
_COMMANDS = {
    "run": "run reproducers and judge them",
    "list": "list the reproducers",
    "show": "tell all that is known of one reproducer",
    "check": "run your own tests on each ROCm, and find its bugs and your misuse",
    "diagnose": "find whose fault a program's hang, crash, error or leak is",
    "doctor": "check this machine, and say how to cure its faults",
    "runtimes": "list the ROCm releases that can be installed",
    "exec": "run any HIP program on the virtual GPU",
    "bisect": "find the releases between which a behaviour changes",
    "export": "write a reproducer as standalone C++",
    "bundle": "pack a failure for an upstream report",
    "hunt": "generate programs, to find bugs that nobody has reported",
    "matrix": "run across runtimes and IPC modes",
    "diff": "compare two runs",
    "gate": "say whether a new stack may replace an old one",
    "report": "write an HTML report, JUnit XML and a Markdown summary",
    "baseline": "write a site baseline from a run",
    "record": "sum up runs on your GPU, to send to us",
}


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        print("hip-regress: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except SystemExit:
        raise
    except BaseException as error:  # Python would exit 1, which is a verdict. pytest's are no Exceptions.
        say(f"hip-regress: {explain(error)}", sys.stderr)
        return error.exit_status if isinstance(error, HipRegressError) else HarnessError.exit_status
    return status


def explain(error: BaseException) -> str:
    """One message for any exception. For a bug of ours, it names a file that holds the traceback."""
    if isinstance(error, HipRegressError | OSError):
        return describe_fault(error)
    message = f"internal error, so there is no verdict: {describe_fault(error)}"
    with (
        contextlib.suppress(OSError),
        tempfile.NamedTemporaryFile(
            "w", prefix="hip_regress_traceback_", suffix=".txt", delete=False, errors="backslashreplace"
        ) as file,
    ):
        traceback.print_exception(error, file=file)
        message += f"; please report it, with the traceback in {file.name}"
    return message


class _Parser(argparse.ArgumentParser):
    """It never drops a repeated option quietly, as argparse would."""

    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(prog, description=description, allow_abbrev=False)
        notice_repeats(self)

    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        say(f"{self.prog}: error: {message}", sys.stderr)
        sys.exit(UsageError.exit_status)


def _dispatch(words: list[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    own, rest = words[:split], words[split + 1 :]
    if not own or own[0] not in _COMMANDS:
        overview = _overview()
        overview.parse_args(own)
        overview.print_help(sys.stderr)
        return 2
    command = _load(f"hip_regress._cli.{own[0]}")
    parser = _Parser(f"hip-regress {own[0]}", command.__doc__)
    command.configure(parser)
    arguments = parser.parse_intermixed_args(own[1:])
    if rest and "rest" not in arguments:
        parser.error("it takes nothing after --")
    arguments.rest = rest
    return int(command.execute(arguments))


def _load(name: str) -> ModuleType:
    """Modules never become garbage, yet searching them for it would take a fifth of a short run's time."""
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def _overview() -> argparse.ArgumentParser:
    from hip_regress._package import own_version

    parser = argparse.ArgumentParser(
        "hip-regress",
        description="Reproducers for HIP's IPC, virtual-memory and stream-ordered allocation bugs.",
        epilog="Exit status: 0 nothing unexpected, 1 an unexpected verdict, 2 bad usage, 3 no verdict.",
    )
    parser.add_argument("--version", action="version", version=f"hip-regress {own_version()}")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser

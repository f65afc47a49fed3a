"""Starts the command that is named, and turns every failure into one message."""

import contextlib
import io
import itertools
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Sequence

from hip_regress._cli.answer import JSON_FLAG, Answer
from hip_regress._cli.commands import load, overview, parser_of
from hip_regress._cli.parser import PROGRAM
from hip_regress._errors import HarnessError, HipRegressError, UsageError, describe_fault
from hip_regress._reports.screen import say


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    answer = Answer()
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv), answer)
        answer.print()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return _fail("interrupted", 128 + signal.SIGINT, answer)
    except SystemExit:
        raise
    except BaseException as error:  # Python would exit 1, which is a verdict. pytest's are no Exceptions.
        status = error.exit_status if isinstance(error, HipRegressError) else HarnessError.exit_status
        return _fail(explain(error), status, answer)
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


def _fail(message: str, status: int, answer: Answer) -> int:
    say(f"{PROGRAM}: {message}", sys.stderr)
    with contextlib.suppress(OSError):
        answer.print(message)
    return status


def _dispatch(words: list[str], answer: Answer) -> int:
    if not words:
        print(overview())
        return UsageError.exit_status  # A script whose command is missing must not pass.
    name, *words = words
    if name == "--version":
        from hip_regress._package import own_version  # Help starts sooner without it.

        print(f"{PROGRAM} {own_version()}")
        return 0
    parser = parser_of("help" if name in ("-h", "--help") else name)
    # The words may be refused, and that needs its document too.
    answer.is_wanted = parser.takes(JSON_FLAG) and JSON_FLAG in itertools.takewhile("--".__ne__, words)
    arguments = parser.read(words)
    arguments.answer = answer
    with answer.keeping_stdout_clear():
        return int(load(parser.name).execute(arguments))

"""Runs pytest on the chosen reproducers, with our lines in place of its own."""

import contextlib
import io
import sys
from collections.abc import Sequence
from typing import TextIO

import pytest

from hip_regress._errors import HarnessError, UsageError
from hip_regress._package import CASES
from hip_regress._plugin.coordinator import Front
from hip_regress._plugin.machines import OWN_SETTINGS
from hip_regress._plugin.result_keeper import ResultKeeper
from hip_regress._progress import aside
from hip_regress._reports.screen import say, wants_colour, width_of
from hip_regress._reports.terminal import header_lines
from hip_regress._reports.transcript import Style, Transcript
from hip_regress._results.journal import open_journal
from hip_regress._results.model import Run
from hip_regress._session.job import Job
from hip_regress._session.options import PYTEST_PREFIX, Options
from hip_regress._session.stack import open_stack

_SETTINGS = (
    *OWN_SETTINGS,
    f"--rootdir={CASES.parent}",
    "--capture=no",
    "-phip_regress._plugin.hooks",
    "-Wignore::pytest.PytestAssertRewriteWarning",
)


def run_cases(
    options: Options,
    stream: TextIO,
    processes: str | None = None,
    extra: Sequence[str] = (),
    verbose: bool = False,
) -> int:
    """Returns the exit status."""
    return run_to_end(options, stream, processes, extra, verbose)[0]


def run_to_end(
    options: Options,
    stream: TextIO,
    processes: str | None = None,
    extra: Sequence[str] = (),
    verbose: bool = False,
) -> tuple[int, Run | None]:
    """Returns the exit status, and the run if pytest made one. All but progress is printed to `stream`."""

    def show(line: str) -> None:
        with aside():
            print(line, file=stream, flush=True)

    remote = any(word.partition("=")[0] == "--tx" for word in extra)
    if remote and processes:
        raise UsageError("-n starts workers on this machine only; with --tx, write --tx 'N*SPEC' instead")
    if stray := next((word for word in extra if word.startswith(f"--{PYTEST_PREFIX}")), None):
        raise UsageError(f"write {stray.replace(PYTEST_PREFIX, '', 1)} before the --, in place of {stray}")
    hidden = io.StringIO()
    with contextlib.ExitStack() as cleanup:
        journal = cleanup.enter_context(open_journal(options.out, options.resume))
        job = Job.plan(options, journal, covers_catalogue=True)
        files = job.files()
        folders = [
            str(folder) for folder in job.folders() if any(file.is_relative_to(folder) for file in files)
        ]
        job.baseline  # noqa: B018 (a mistake in it shows before a runtime is downloaded)
        # With remote nodes, this machine needs no GPU.
        stack = None if remote else cleanup.enter_context(open_stack(job.options.stack))
        if stack:
            job.check_stack(stack.environment)
            journal.meet("", stack.environment)
            say("\n".join(header_lines(stack.environment)), stream)
        for line in job.resumption():
            say(f"hip-regress: {line}", stream)
        live = None if extra else show
        # Scripts look for an ID's line in what they capture, but not among the messages on stderr.
        is_piped = stream is not sys.stderr and not stream.isatty()
        style = Style(wants_colour(stream), width_of(stream), verbose, lists_every_id=is_piped)
        result_keeper = ResultKeeper(job, journal, Transcript(journal, live, style))
        cleanup.enter_context(contextlib.redirect_stdout(stream if extra else hidden))
        # A case's variants and its control belong on one machine.
        spread = ["--dist=loadfile"] if remote else ["-n", processes] if processes else []
        status = pytest.main(
            [*_SETTINGS, *spread, *folders, *extra], plugins=[Front(job, result_keeper, stack)]
        )
    run = result_keeper.run if result_keeper.conclusion else None
    return _exit_status(int(status), result_keeper, bool(extra), hidden.getvalue()), run


def _exit_status(status: int, result_keeper: ResultKeeper, has_arguments: bool, output: str) -> int:
    if result_keeper.interrupted:
        raise KeyboardInterrupt
    if result_keeper.refusal:
        raise result_keeper.refusal
    if result_keeper.conclusion and status == result_keeper.conclusion.exit_status:
        return status
    if has_arguments and status == pytest.ExitCode.OK:
        return 0  # --collect-only, --help
    if has_arguments and status == pytest.ExitCode.NO_TESTS_COLLECTED:
        raise UsageError("the arguments after -- leave no reproducer to run; check -k")
    if status == pytest.ExitCode.USAGE_ERROR:
        return UsageError.exit_status
    raise HarnessError(f"pytest reached no verdict\n{output}".strip())

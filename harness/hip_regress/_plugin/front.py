"""Runs pytest on the chosen reproducers, with our lines in place of its own."""

import contextlib
import io
import os
from collections.abc import Sequence
from typing import TextIO

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._errors import HarnessError, UsageError
from hip_regress._paths import CASES
from hip_regress._plugin.collection import chosen_entries
from hip_regress._plugin.hooks import PREFIX, Front, policy_of
from hip_regress._plugin.options import Options
from hip_regress._plugin.recorder import Recorder
from hip_regress._reports.terminal import describe_stack, wants_colour
from hip_regress._results import folder
from hip_regress._session.stack import open_stack


def run_cases(
    options: Options, stream: TextIO, processes: str | None = None, extra: Sequence[str] = ()
) -> int:
    """Returns the exit status."""

    def show(line: str) -> None:
        print(line, file=stream, flush=True)

    catalogue = Catalogue(options.cases)
    files = dict.fromkeys(str(entry.path) for entry in chosen_entries(catalogue, options))
    if options.out:
        folder.check_unused(options.out)
    policy = policy_of(catalogue, options)
    recorder = Recorder(catalogue, policy, options.out, None if extra else show, wants_colour(stream))
    arguments = [*_own_arguments(), *options.arguments(PREFIX), *files, *extra]
    arguments += ["-n", processes] if processes else []
    hidden = io.StringIO()
    with contextlib.ExitStack() as cleanup:
        # With remote workers, this machine needs no GPU.
        remote = any(word.partition("=")[0] == "--tx" for word in extra)
        stack = None if remote else cleanup.enter_context(open_stack(options.stack))
        if stack:
            show(f"hip-regress: {describe_stack(stack.environment)}")
        if not extra:
            cleanup.enter_context(contextlib.redirect_stdout(hidden))
        status = pytest.main(arguments, plugins=[Front(catalogue, recorder, stack)])
    if recorder.interrupted:
        raise KeyboardInterrupt
    if status == pytest.ExitCode.USAGE_ERROR:
        return UsageError.exit_status
    if recorder.conclusion is None or status != recorder.conclusion.exit_status:
        if extra and status == pytest.ExitCode.OK:
            return 0  # --collect-only, --help
        raise HarnessError(f"pytest reached no verdict\n{hidden.getvalue()}".strip())
    return int(status)


def _own_arguments() -> list[str]:
    """The user's pytest configuration is for their tests, not for this run."""
    return [
        *("-c", os.devnull),
        f"--rootdir={CASES.parent}",
        "--import-mode=importlib",
        "--capture=no",
        *("-p", "no:cacheprovider"),
        *("-p", "hip_regress._plugin.hooks"),
        "-Wignore::pytest.PytestAssertRewriteWarning",
    ]

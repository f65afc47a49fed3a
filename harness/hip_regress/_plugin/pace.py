"""Shows how many variants have run, and how long the rest may take."""

import contextlib
import sys

import pytest

from hip_regress._progress import LogLines, Progress, counting


class Pace:
    """Where pytest's own output is shown, the news is a plain line between two tests, even on a terminal."""

    def __init__(self, has_the_screen: bool) -> None:
        self._has_the_screen = has_the_screen
        self._progress: Progress | None = None
        self._log: LogLines | None = None
        self._shown = contextlib.ExitStack()

    def begin(self, done: int, to_do: int) -> None:
        """The clock starts with the first variant, since collecting says nothing of the pace."""
        if self._progress is None:
            self._progress = counting("variants", done + to_do, done=done, is_step=True)
            if self._has_the_screen:
                self._shown.enter_context(self._progress)
            else:
                self._log = LogLines()

    def advance(self, seconds: float | None, unexpected: int) -> None:
        if self._progress:
            self._progress.note = f"{unexpected} unexpected" if unexpected else ""
            self._progress.advance(seconds=seconds)

    def between_tests(self, config: pytest.Config) -> None:
        if self._log and self._progress and (line := self._log.take([self._progress])):
            if reporter := config.pluginmanager.get_plugin("terminalreporter"):
                reporter.ensure_newline()
                writer = config.get_terminal_writer()
                writer.write("\n" * bool(writer.width_of_current_line), flush=True)
            print(line, file=sys.stderr, flush=True)

    def end(self) -> None:
        self._shown.close()

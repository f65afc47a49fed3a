"""The one way in which long work shows how far it is, and how long the rest may take. It is all on stderr.

    with counting("stacks", len(stacks)) as progress:
        for stack in stacks:
            ...
            progress.advance()

A terminal has one line, which changes in place and is gone at the end. A log gets a plain line now and then.
Short work shows nothing. Work that begins inside other work shares its line.

rich's live display would not do: it takes over stdout, and hides the cursor even for work of an instant.
"""

import contextlib
import os
import signal
import statistics
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from time import monotonic

from rich.cells import cell_len, set_cell_size

from hip_regress._text import one_line
from hip_regress._units import format_bytes

SWITCH_OFF = "HIP_REGRESS_NO_PROGRESS"
TICKER_THREAD = "progress-ticker"
_TICK_SECONDS = 0.25
_FIRST_IN_PLACE, _FIRST_IN_A_LOG = 2, 15  # seconds
_LEAST_GAP, _MOST_GAP = 30, 300  # seconds between a log's lines
_LEAST_TO_ESTIMATE = 0.03  # of the work
_MOST_USUAL = 3  # times the median step
_ERASE = "\r\x1b[K"


class Progress:
    """One piece of work, which is shown while it is entered. `total` and `note` may be changed meanwhile."""

    def __init__(self, total: float | None, done: float = 0, is_step: bool = False) -> None:
        self.total = total
        self.note = ""  # what it is doing, or has found
        self.is_step = is_step
        self.done = self._done_before = done
        self.began = self._advanced = monotonic()
        self._costs: list[float] = []

    def advance(self, amount: float = 1, seconds: float | None = None) -> None:
        """Give the `seconds` that each step took, if a rare slow one says little about the rest."""
        if seconds is not None:
            self._costs.append(seconds)
        self.reach(self.done + amount)

    def reach(self, done: float) -> None:
        self.done, self._advanced = done, monotonic()

    def count(self) -> str:
        raise NotImplementedError

    def seconds_left(self, of_step: float | None = None) -> float | None:
        """At the pace so far. `of_step` is what is left of the step under way, if that is known."""
        if not self.total:
            return None
        now, gained, to_do = monotonic(), self.done - self._done_before, max(self.total - self.done, 0)
        if of_step is not None:
            return of_step + max(to_do - 1, 0) * (now - self.began + of_step) / (gained + 1)
        if gained <= 0 or gained < _LEAST_TO_ESTIMATE * (self.total - self._done_before):
            return None
        pace = (self._advanced - self.began) / gained
        if spent := sum(self._costs):
            most = _MOST_USUAL * statistics.median(self._costs) or spent
            pace *= sum(min(cost, most) for cost in self._costs) / spent
        else:  # A step that is overdue slows the pace.
            pace = max(pace, (now - self.began) / (gained + 1))
        return max(to_do * pace - min(now - self._advanced, pace), 0)

    def __enter__(self) -> "Progress":
        _display.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        _display.remove(self)


class _Counted(Progress):
    def __init__(self, words: Callable[[int, int | None], str], total: int | None, done: int, is_step: bool):
        super().__init__(total, done, is_step)
        self._words = words

    def count(self) -> str:
        return self._words(int(self.done), None if self.total is None else int(max(self.total, self.done)))


class _Timed(Progress):
    def count(self) -> str:
        return f"{_clock(monotonic() - self.began)} of {_clock(self.total or 0)}"

    def seconds_left(self, of_step: float | None = None) -> float:
        return max(self.began + (self.total or 0) - monotonic(), 0)


def counting(
    things: str, total: int | None, *, done: int = 0, at_most: bool = False, is_step: bool = False
) -> Progress:
    """As in "3 of 8 stacks". Without a `total` there is no estimate, and with `at_most` it may end sooner.

    `done` were done earlier, and do not count for the pace. `is_step` says that this work is the whole of one
    step of the work around it, whose estimate then uses it.
    """

    def words(done: int, total: int | None) -> str:
        if total is None:
            return f"{things} so far: {done}"
        return f"{done} of {'at most ' * at_most}{total} {things}"

    return _Counted(words, total, done, is_step)


def counting_bytes(total: int) -> Progress:
    return _Counted(
        lambda done, total: f"{format_bytes(done)} of {format_bytes(total or 0)}", total, 0, False
    )


def timing(seconds: float) -> Progress:
    """For work that goes on until its time is up."""
    return _Timed(seconds)


@contextlib.contextmanager
def aside() -> Iterator[None]:
    """Takes the line off the terminal while something else is printed. `say` and `notice` do this."""
    with _display.lock:
        _display.erase()
        yield


def notice(text: str) -> None:
    """One line on stderr about what is going on, such as an installation."""
    with aside():
        print(f"hip-regress: {one_line(text)}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def sharing_the_terminal() -> Iterator[None]:
    """While another program writes to the terminal, a line in place would garble it, so it is as a log."""
    with aside():
        _display.guests += 1
    try:
        yield
    finally:
        _display.guests -= 1


def describe(works: Sequence[Progress]) -> str:
    """Each piece of work is inside the one before it."""
    parts = []
    for work, inner in zip(works, [*works[1:], None], strict=True):
        left = work.seconds_left(inner.seconds_left() if inner and inner.is_step else None)
        estimate = "" if left is None else f", {_roughly(left)} left"
        parts.append(work.count() + estimate + (f" ({one_line(work.note)})" if work.note else ""))
    return "; ".join(parts)


class LogLines:
    """Says when a log is due a line. They come more seldom as the work goes on."""

    def __init__(self) -> None:
        self._began = monotonic()
        self._due = self._began + _FIRST_IN_A_LOG

    def take(self, works: Sequence[Progress]) -> str | None:
        if (now := monotonic()) < self._due or os.environ.get(SWITCH_OFF):
            return None
        self._due = now + min(max((now - self._began) / 5, _LEAST_GAP), _MOST_GAP)
        return f"hip-regress: {describe(works)}"


class _Display:
    """It has a thread, so that a long step, or one that hangs, is no silence."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.guests = 0
        self._works: list[Progress] = []
        self._stream = sys.stderr
        self._log = LogLines()
        self._ended = threading.Event()
        self._drawn = ""

    def add(self, work: Progress) -> None:
        with self.lock:
            self._works.append(work)
            if len(self._works) == 1:
                self._stream, self._log, self._ended = sys.stderr, LogLines(), threading.Event()
                threading.Thread(None, self._keep_ticking, TICKER_THREAD, [self._ended], daemon=True).start()

    def remove(self, work: Progress) -> None:
        with self.lock:
            self._works.remove(work)
            if not self._works:
                self._ended.set()
                self.erase()

    def erase(self) -> None:
        if self._drawn:
            self._drawn = ""
            self._write(_ERASE)

    def tick(self) -> None:
        with self.lock:
            if not self._works or os.environ.get(SWITCH_OFF):
                return
            if not self._is_in_place():
                if line := self._log.take(self._works):
                    self._write(f"{line}\n")
            elif monotonic() - self._works[0].began >= _FIRST_IN_PLACE:
                self._draw(describe(self._works))

    def _keep_ticking(self, ended: threading.Event) -> None:
        # A signal must interrupt the main thread's wait.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        with contextlib.suppress(OSError, ValueError):
            while not ended.wait(_TICK_SECONDS):
                self.tick()

    def _is_in_place(self) -> bool:
        """Some CI services give a job a terminal, and keep all that is written to it."""
        is_plain = self.guests or os.environ.get("CI") or os.environ.get("TERM") == "dumb"
        return self._stream.isatty() and not is_plain

    def _draw(self, line: str) -> None:
        room = (os.get_terminal_size(self._stream.fileno()).columns or 80) - 1
        line = line if cell_len(line) <= room else f"{set_cell_size(line, max(room - 3, 0))}..."
        if line != self._drawn:
            self._drawn = line
            # The cursor goes back, so that a line that somebody else prints begins at the margin.
            self._write(f"{_ERASE}{line}\r")

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):  # The work matters more than the news of it.
            self._stream.write(text)
            self._stream.flush()


_display = _Display()


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes}:{seconds:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _roughly(seconds: float) -> str:
    if seconds < 7.5:
        return "a few seconds"
    if seconds < 95:
        return f"about {round(seconds / 10) * 10} s"
    minutes = round(seconds / 60)
    return f"about {minutes} min" if minutes < 100 else f"about {minutes / 60:.1f} h"

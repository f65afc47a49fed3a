import contextlib
import io
import os
import pty
import threading

import pytest

from hip_regress import _progress
from hip_regress._progress import counting, counting_bytes, describe, notice, sharing_the_terminal, timing
from hip_regress._reports.screen import say
from hip_regress._units import MiB


class Clock:
    now = 1000.0

    def wait(self, seconds):
        """The display ticks once a second."""
        for _ in range(seconds):
            self.now += 1
            _progress._display.tick()


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(_progress, "monotonic", lambda: clock.now)
    monkeypatch.setattr(_progress, "_TICK_SECONDS", 3600)
    for name in (_progress.SWITCH_OFF, "CI", "TERM"):
        monkeypatch.delenv(name, raising=False)
    return clock


@contextlib.contextmanager
def terminal():
    """Gives what was written to stderr, which is a terminal meanwhile."""
    ours, theirs = pty.openpty()

    class Screen(io.StringIO):
        def isatty(self):
            return True

        def fileno(self):
            return theirs

    try:
        with contextlib.redirect_stderr(Screen()) as screen:
            yield screen
    finally:
        os.close(ours)
        os.close(theirs)


def test_a_log_gets_a_plain_line_now_and_then(clock, capsys):
    with counting("variants", 600) as progress:
        for _ in range(100):
            progress.advance()
            clock.wait(1)
    assert capsys.readouterr() == (
        "",
        "hip-regress: 15 of 600 variants\n"
        "hip-regress: 45 of 600 variants, about 9 min left\n"
        "hip-regress: 75 of 600 variants, about 9 min left\n",
    )


def test_a_whole_night_does_not_flood_a_log(clock, capsys):
    with timing(8 * 3600) as progress:
        progress.note = "2 findings\n\x1b[2J"
        clock.wait(8 * 3600)
    lines = capsys.readouterr().err.splitlines()
    assert 8 * 12 <= len(lines) <= 120
    assert lines[0] == r"hip-regress: 0:15 of 8:00:00, about 8.0 h left (2 findings \x1b[2J)"


def test_short_work_shows_nothing(clock, capsys):
    with counting("variants", 2):
        clock.wait(14)
    with terminal() as screen, counting("variants", 2):
        clock.wait(1)
    clock.wait(100)
    assert (screen.getvalue(), *capsys.readouterr()) == ("", "", "")


def test_a_terminal_has_one_line_that_makes_way_and_is_gone_at_the_end(clock, capsys):
    with terminal() as screen, counting_bytes(100 * MiB) as progress:
        clock.now += 11
        progress.reach(25 * MiB)
        clock.wait(1)
        notice("unpacking")
        clock.wait(1)
        say("a result")
        assert screen.getvalue().endswith("\r\x1b[K")
        progress.note = "a long name " * 10
        clock.wait(1)
    line = "25.0 MiB of 100.0 MiB, about 40 s left"
    cut = f"{line} ({progress.note}"[:76] + "..."
    drawn = ["", f"{line}\r", "hip-regress: unpacking\n", f"{line}\r", "", f"{cut}\r", ""]
    assert screen.getvalue().split("\r\x1b[K") == drawn
    assert capsys.readouterr().out == "a result\n"


@pytest.mark.parametrize("setting", [{"CI": "true"}, {"TERM": "dumb"}, {}])
def test_a_terminal_that_is_kept_or_shared_is_as_a_log(clock, monkeypatch, setting):
    for name, value in setting.items():
        monkeypatch.setenv(name, value)
    guest = contextlib.nullcontext() if setting else sharing_the_terminal()
    with terminal() as screen, counting("steps", 4, at_most=True), guest:
        clock.wait(20)
    assert screen.getvalue() == "hip-regress: 0 of at most 4 steps\n"


def test_it_can_be_switched_off(clock, monkeypatch, capsys):
    monkeypatch.setenv(_progress.SWITCH_OFF, "1")
    with counting("variants", 2):
        clock.wait(100)
    with terminal() as screen, counting("variants", 2):
        clock.wait(100)
    assert (screen.getvalue(), *capsys.readouterr()) == ("", "", "")


def test_work_that_was_done_earlier_does_not_count_for_the_pace(clock):
    progress = counting("variants", 600, done=500)
    assert describe([progress]) == "500 of 600 variants"
    clock.now += 60
    progress.advance(50)
    assert describe([progress]) == "550 of 600 variants, about 60 s left"


def test_a_step_counts_down_until_it_is_overdue(clock):
    progress = counting("stacks", 3)
    clock.now += 100
    progress.advance()
    seen = []
    for seconds in (0, 50, 50, 200):
        clock.now += seconds
        seen.append(progress.seconds_left())
    assert seen == [200, 150, 100, 200]


def test_a_rare_slow_step_is_not_expected_again(clock):
    progress = counting("variants", 110)
    for seconds in [1] * 9 + [91]:
        clock.now += seconds / 2  # two run at a time
        progress.advance(seconds=seconds)
    assert progress.seconds_left() == pytest.approx(100 * 1.2 / 2)


def test_inner_work_tells_the_outer_estimate_only_if_it_is_the_whole_step(clock):
    stacks, variants, download = (
        counting("stacks", 8),
        counting("variants", 600, is_step=True),
        counting_bytes(4),
    )
    clock.now += 60
    variants.reach(300)
    download.reach(2)
    assert (
        describe([stacks, variants])
        == "0 of 8 stacks, about 15 min left; 300 of 600 variants, about 60 s left"
    )
    assert describe([stacks, download]) == "0 of 8 stacks; 2 B of 4 B, about 60 s left"
    assert describe([counting("replays", None, done=3)]) == "replays so far: 3"


def test_a_step_that_hangs_is_no_silence(clock, monkeypatch):
    heard = threading.Event()

    class Log(io.StringIO):
        def flush(self):
            heard.set()

    monkeypatch.setattr(_progress, "_TICK_SECONDS", 0.001)
    with contextlib.redirect_stderr(Log()) as log, counting("variants", 5):
        clock.now += 20
        assert heard.wait(60)
    assert log.getvalue() == "hip-regress: 0 of 5 variants\n"

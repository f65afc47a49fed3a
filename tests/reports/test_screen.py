"""What the command line does with a terminal's width, a repeated option and a bug of ours."""

import io
import re
import shlex
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from hip_regress import Leak
from hip_regress._cli.main import main
from hip_regress._comparison.changes import compare
from hip_regress._reports.changes import diff_lines
from hip_regress._reports.grid import grid_lines
from hip_regress._reports.screen import fit, row
from hip_regress._reports.terminal import case_line
from hip_regress._results.model import CaseResult
from hip_regress._results.nights import read_night

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
widths = st.integers(40, 120)


@seeded
@given(st.lists(st.text("ab-/:\u6f22", min_size=1, max_size=12), min_size=1, max_size=40), widths)
def test_text_fits_and_no_word_is_cut(words, width):
    text = " ".join(words)
    for fitted in (fit(f"ok    topic    {text}", width), row("ok    topic    ", text, "", width)):
        assert max(map(cell_len, fitted.splitlines())) <= width
        assert fitted.split() == ["ok", "topic", *words]
    assert fit(text, None) == text


@seeded
@given(st.lists(st.text("ab -'\"$\\`", max_size=9), max_size=20), widths)
def test_a_broken_command_means_the_same_to_a_shell(arguments, width):
    words = ["HSA_X=1", "hip-regress", "run", *arguments]
    fitted = fit(f"    again: {shlex.join(words)}", width)
    assert shlex.split(fitted.replace("\\\n", "")) == ["again:", *words]


def test_what_people_copy_stays_on_one_line():
    path = "/a folder/with a name that is far longer than the terminal is wide"
    assert fit(f"    evidence: {path}", 40) == f"    evidence: {path}"
    assert "`hip-regress show IPC-001`" in fit(
        "This is a known bug: see `hip-regress show IPC-001` first.", 40
    )


def test_the_symptom_has_its_own_line_on_a_terminal_only(result):
    case = CaseResult("IPC-001", "Short", [result("known-bug", Leak("vram"))])
    assert case_line(case) == "IPC-001    known-bug       Short -- VRAM still held"
    assert [line.strip() for line in case_line(case, width=200).splitlines()][1:] == ["-- VRAM still held"]


def test_a_diff_gives_each_symptom_its_own_line_on_a_terminal(night, result):
    old, new = (
        night("old", {"IPC-001": result()}),
        night("new", {"IPC-001": result("regression", Leak("vram"))}),
    )
    lines = [line.split() for line in diff_lines(compare(read_night(old), read_night(new)), on_terminal=True)]
    assert ["before", "correct"] in lines and ["now", "VRAM", "still", "held"] in lines


def test_stacks_that_do_not_fit_go_in_another_grid(night, result, tmp_path):
    for release in ("6.0.2", "6.1.0", "6.3.3"):
        night(f"matrix/{release}", {"IPC-001": result()}, release)
    matrix = read_night(tmp_path / "matrix")
    assert [line.count("passed") for line in grid_lines(matrix, False, 60)] == [0, 2, 0, 0, 1]
    assert [line.count("passed") for line in grid_lines(matrix, False)] == [0, 3]


@pytest.mark.parametrize(
    "words", ["list", "show IPC-001 POOL-016", "diff BEFORE AFTER", "list --call nothing"]
)
def test_commands_fit_the_terminal(words, night, result, stored, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    folders = {"BEFORE": night("before", {"POOL-001": result(name="null stream")}), "AFTER": stored / "run"}
    monkeypatch.setenv("COLUMNS", "64")
    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    monkeypatch.setattr(sys, "stderr", terminal)
    main([str(folders.get(word, word)) for word in words.split()])
    lines = terminal.getvalue().splitlines()
    assert len(lines) > 1
    assert not [line for line in lines if len(line) > 64 and len(re.sub(r"^\w+  ", "", line).split()) > 1]


def test_repeated_filters_combine(ask):
    def listed(*words):
        return set(re.findall(r"^\w+-\d+", ask("list", *words)[1], re.MULTILINE))

    for flag, one, other, combine in (
        ("--call", "hipIpcOpenMemHandle", "hipFree", set.intersection),
        ("--symptom", "hang", "leak", set.union),
        ("--release", "6.0", "7.2", set.union),
    ):
        alone = listed(flag, one), listed(flag, other)
        assert listed(flag, one, flag, other) == combine(*alone) not in alone


def test_a_later_value_replaces_an_earlier_one_and_says_so(ask, stored, tmp_path):
    first, second = tmp_path / "first.toml", tmp_path / "second.toml"
    status, said = ask("baseline", stored / "run", "-o", first, "--output", second)
    assert status == 0 and second.exists() and not first.exists()
    assert f"--output takes one value, so {second} replaces {first}" in said
    assert "takes one value" not in ask("baseline", stored / "run", "-o", second, "-o", second)[1]


def test_repeated_lists_combine(ask, monkeypatch):
    monkeypatch.setattr("hip_regress._cli.runtimes.execute", lambda arguments: print(*arguments.install) or 0)
    assert ask("runtimes", "--install", "6.1.0", "--install", "6.3.3") == (0, "6.1.0 6.3.3\n")


@pytest.mark.parametrize("error", [KeyError("oops"), pytest.fail.Exception("oops")])
def test_a_bug_of_ours_exits_3_and_keeps_its_traceback(error, ask, monkeypatch, tmp_path):
    def broken(*_):
        raise error

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("hip_regress._cli.list.execute", broken)
    status, said = ask("list")
    assert status == 3 and said.count("\n") == 1 and "internal error" in said and "oops" in said
    assert "in broken" in Path(said.split()[-1]).read_text()


def test_a_bug_of_ours_stops_git_bisect(ask, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("hip_regress._cli.bisect.select_one", None)
    assert ask("bisect", "IPC-001", "--git-bisect", "--runtime", "6.1.0")[0] == 128


def test_a_failed_control_and_an_error_are_never_hidden(result):
    leak = result("regression", Leak("vram"), name="a")
    control = result("regression", Leak("vram"), name="b", control=True, note="this is the control")
    error = result("error", name="c", note="AttributeError: x")
    assert case_line(CaseResult("KV-001", "", [leak, control, error])).endswith(
        "-- [a] VRAM still held; the control [b] fails too: VRAM still held; "
        "the variant [c] has no verdict: AttributeError: x"
    )

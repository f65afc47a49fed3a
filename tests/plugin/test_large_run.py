"""A large run's progress and ending, through the command and through plain pytest."""

import re

import pytest

from hip_regress._progress import SWITCH_OFF

# A line is always due, and the cases stand in for the display's clock.
EAGER = """
    from hip_regress import _progress
    _progress._FIRST_IN_A_LOG = _progress._MOST_GAP = 0
    _progress._TICK_SECONDS = 3600
"""
CASE = """
    @reproducer("ACME-{0:03}")
    def test_{0}(workers):
        _progress._display.tick()
        if {0} != 2:
            pytest.skip()
        workers.spawn("worker").hipGetDevice()
        expect("the number", 1, differs_from=1)
"""


@pytest.fixture
def large(project, monkeypatch):
    monkeypatch.delenv(SWITCH_OFF)
    project.write("conftest.py", EAGER)
    project.write("test_many.py", EAGER + "".join(map(CASE.format, range(1, 23))))
    return project


def counts(text):
    return [int(done) for done in re.findall(r"^hip-regress: (\d+) of 22 variants", text, re.MULTILINE)]


def test_the_command_counts_on_and_keeps_a_line_for_each_id_in_a_pipe(large):
    assert counts(large.run("ACME", "--", "-x").text) == [1]
    resumed = large.run("--resume")
    assert resumed.status == 1 and counts(resumed.text) == list(range(2, 22))
    assert "left (1 unexpected)\n" in resumed.text and "\x1b" not in resumed.text
    assert len(re.findall(r"^ACME-\d+ ", resumed.text, re.MULTILINE)) == 22
    assert f"\ndetail: hip-regress report {large.out} --cases {large.folder}\n" in resumed.text


def test_the_count_covers_every_machine(large):
    machines = [f"--tx=popen//id={name}" for name in ("one", "two")]
    done = large.pytest("--dist=each", *machines)
    assert "hip-regress: 1 of 44 variants" in done.text and " of 22 variants" not in done.text


@pytest.mark.parametrize("flags", [["-n1"], pytest.param(["-v"], marks=pytest.mark.exhaustive)])
def test_plain_pytest_counts_and_lists_what_was_expected_only_if_verbose(large, flags):
    done = large.pytest(*flags)
    assert done.status == 1 and counts(done.text) == list(range(1, 22))
    section = done.text.partition("= hip-regress =")[2]
    assert ("ACME-001 " in section) == ("-v" in flags)
    assert re.search(r"not hardware.*\nunexpected \(1\):\n  ACME-002 +regression", section)

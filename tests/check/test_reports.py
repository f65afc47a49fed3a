"""What is made of a check's findings: the accepted ones, the status, and each report."""

import json
from xml.etree import ElementTree

import pytest

from hip_regress._calls.origin import Origin, Place
from hip_regress._check.acceptance import accept, read_acceptances
from hip_regress._check.folder import write_folder
from hip_regress._check.outcome import Finding, Kind, Outcome, Run
from hip_regress._check.summary import terminal_lines
from hip_regress._errors import UsageError

ENVIRONMENT = {
    "device": "virtual",
    "gpu": "MI210",
    "driver": "amdgpu-dkms",
    "hip_version": "7.2",
    "ipc_mode": None,
}
HOSTILE = "test_kv.py::test_share[<b>|\x1b[31m]"


def finding(kind, name, test="test_kv.py::test_share", path=None):
    return Finding(
        kind, name, "A title", Origin(test, lambda: [Place("kv.py:37", path, 37)]), "It went wrong."
    )


def run(*findings, runtime="7.2.4", status=0, **more):
    tests = {one.origin.test: "passed" for one in findings}
    return Run(runtime, status, ENVIRONMENT | {"rocm_version": runtime}, tests, list(findings), **more)


def accepted(tmp_path, text, *runs):
    (tmp_path / "accept.toml").write_text(f'[[accept]]\nreason = "why"\n{text}')
    return Outcome(
        list(runs), accept(read_acceptances(tmp_path / "accept.toml", ["IPC-011", "IPC-001"]), runs)
    )


@pytest.mark.parametrize(
    ("runs", "status"),
    [
        ([run(finding(Kind.EXPOSURE, "IPC-011"))], 0),
        ([run(), run(finding(Kind.BUG, "IPC-011"))], 1),
        ([run(finding(Kind.MISUSE, "double-free"))], 1),
        ([run(status=2), run(gaps=["no HIP call was seen"])], 1),
        ([run(status=None)], 1),
        ([run(), run(gaps=["no HIP call was seen"])], 3),
    ],
)
def test_the_status_and_junit_agree(tmp_path, runs, status):
    write_folder(tmp_path, Outcome(runs))
    counts = ElementTree.parse(tmp_path / "junit.xml").getroot().attrib
    assert (
        Outcome(runs).status
        == status
        == (1 if counts["failures"] != "0" else 3 if counts["errors"] != "0" else 0)
    )


@pytest.mark.parametrize(
    ("text", "status", "is_stale"),
    [
        ('id = "ipc-011"', 0, False),
        ('id = "IPC-011"\ntest = "test_kv.py"\nwhere = "kv.py"\nruntime = "7.2"', 0, False),
        ('id = "IPC-011"\nwhere = "kv.py:3"', 1, True),
        ('id = "IPC-011"\ntest = "test_kv.py::test_sh"', 1, True),
        ('id = "IPC-001"', 1, True),
        ('rule = "double-free"', 1, True),
        ('id = "IPC-011"\nruntime = "6.4.3"', 1, False),
    ],
)
def test_an_entry_accepts_only_what_it_names(tmp_path, text, status, is_stale):
    outcome = accepted(tmp_path, text, run(finding(Kind.BUG, "IPC-011")))
    assert (outcome.status, "Stale" in "".join(terminal_lines(outcome))) == (status, is_stale)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "either the `id`"),
        ('id = "IPC-11"', "did you mean IPC-011"),
        ('rule = "use_after_free"', "did you mean use-after-free"),
        ('id = "IPC-011"\nruntime = 7.2', "all in quotes"),
        ('id = "IPC-011"\nfile = "kv.py"', "unknown field `file`"),
        ("id = IPC-011", "not valid TOML"),
    ],
)
def test_a_bad_entry_gets_its_cure(tmp_path, text, error):
    with pytest.raises(UsageError, match=error):
        accepted(tmp_path, text)


def test_sarif_points_at_the_line_from_the_top_of_the_repository(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "my lib").mkdir()
    monkeypatch.chdir(tmp_path / "my lib")
    bug = finding(Kind.BUG, "IPC-011", path=tmp_path / "my lib/kv.py")
    write_folder(tmp_path, Outcome([run(bug, runtime="7.2.0"), run(bug)]))
    (result,) = json.loads((tmp_path / "check.sarif").read_text())["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (result["ruleId"], result["level"]) == ("IPC-011", "error")
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("my%20lib/kv.py", 37)


def test_a_tests_name_stays_text(tmp_path):
    write_folder(tmp_path, Outcome([run(finding(Kind.MISUSE, "double-free", HOSTILE))]))
    names = [case.get("name") for case in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")]
    assert names == [HOSTILE.replace("\x1b", r"\x1b"), "the command"]
    assert not {"<b>", "\x1b"} & {
        part for part in ("<b>", "\x1b") if part in (tmp_path / "summary.md").read_text()
    }


def test_a_long_grid_has_only_the_tests_with_news():
    big = run(finding(Kind.BUG, "IPC-011"))
    big.tests |= {f"test_{number}": "passed" for number in range(500)}
    lines = list(terminal_lines(Outcome([big])))
    assert len(lines) < 15 and any(
        line.split() == ["500", "other", "tests", "500", "passed"] for line in lines
    )


def test_a_rule_given_as_an_id_is_told_its_key(tmp_path):
    with pytest.raises(UsageError, match='write `rule = "double-free"`'):
        accepted(tmp_path, 'id = "double-free"')

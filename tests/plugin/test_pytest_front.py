import json
from xml.etree import ElementTree

import pytest

from hip_regress import Wrong
from hip_regress._reports.terminal import case_line
from hip_regress._results.model import CaseResult

CASES = """
    import os

    @reproducer("ACME-001")
    @variants(part=["fine", "wrong", "unreached"])
    def test_parts(part):
        expect("the part", part, differs_from="wrong")

    @reproducer("ACME-002")
    @variants(part=["déjà", "after"])
    def test_dies(part, worker):
        worker.hipGetDevice()
        if part == "déjà":
            os._exit(1)
"""


@pytest.mark.quick
def test_pytests_own_options_work(hip_regress, write_cases, tmp_path):
    done = hip_regress(
        *("run", "ACME-001", "--cases", write_cases(CASES), "--"),
        *("-x", "-k", "not fine", "--junitxml", tmp_path / "pytest.xml"),
    )
    assert done.status == 1
    assert [variant["name"] for variant in done.results["ACME-001"]["variants"]] == ["wrong"]
    assert json.loads((done.out / "results.json").read_text())["finished"] is None
    (case,) = ElementTree.parse(tmp_path / "pytest.xml").iter("testcase")
    assert (
        case.find("failure") is not None and case.find(".//property[@name='id']").get("value") == "ACME-001"
    )


def test_a_filter_that_leaves_nothing_is_no_success(hip_regress):
    assert "leave no reproducer" in hip_regress("run", "IPC-002", "--", "-k", "nothing").refusal()


def test_a_case_that_kills_its_pytest_worker_is_an_error(hip_regress, write_cases):
    done = hip_regress("run", "ACME-002", "--cases", write_cases(CASES), "-n", "1")
    outcomes = {variant["name"]: variant["outcome"] for variant in done.results["ACME-002"]["variants"]}
    assert done.status == 3 and outcomes == {"déjà": "error", "after": "passed"}


def test_a_bad_variable_is_named(ask, monkeypatch):
    monkeypatch.setenv("HIP_REGRESS_IPC_MODE", "fast")
    status, text = ask("run", "IPC-002")
    assert status == 2 and "HIP_REGRESS_IPC_MODE" in text and "dmabuf" in text


def test_a_line_is_whole_when_piped_and_wrapped_in_a_terminal(result):
    case = CaseResult("IPC-001", "A long title " * 6, [result("regression", Wrong("two\nlines\x1b[2J"))])
    assert case_line(case).endswith(r"title -- wrong two lines\x1b[2J") and "\n" not in case_line(case)
    lines = case_line(case, width=80).splitlines()
    assert len(lines) == 3 and max(map(len, lines)) <= 80 and lines[2].startswith(" " * 27 + "-- wrong")

import json
import shutil
import sys

import pytest
import rtoml

from hip_regress import Leak
from hip_regress._cli import bisect
from hip_regress._cli.commands import COMMANDS, parser_of
from hip_regress._cli.main import main
from hip_regress._comparison.behaviour import Behaviour

STACK = ("--device", "virtual", "--runtime", "6.3.3")


@pytest.fixture
def answer(capfd):
    """The status and the document of a command, whose status without --json must be the same."""

    def run(*words):
        words = [*map(str, words)]
        status = main(words)
        capfd.readouterr()
        assert main([*words, "--json"]) == status
        return status, json.loads(capfd.readouterr().out)

    return run


def test_only_commands_that_answer_no_question_lack_it():
    lacking = {name for name in COMMANDS if not parser_of(name).takes("--json")}
    assert lacking == {"exec", "export", "bundle", "completion", "help"}


def test_diff_gate_and_report(answer, night, result):
    old = night("old", {"IPC-001": result(), "IPC-002": result()})
    new = night("new", {"IPC-001": result("regression", Leak("vram")), "IPC-002": result("error")}, "6.4.3")
    status, diff = answer("diff", old, new)
    assert (status, diff["worse"], diff["no_verdict"]) == (1, ["IPC-001", "IPC-002"], ["IPC-002"])
    (comparison,) = diff["comparisons"]
    assert comparison["changes"][0]["new"]["symptom"]["kind"] == "leak"
    assert (comparison["new"]["source"], comparison["new"]["folder"]) == ("run", str(new))
    status, gate = answer("gate", old, new)
    assert (status, gate["answer"], gate["objections"][0]["id"]) == (1, "no", "IPC-001")
    assert gate["comparisons"] == diff["comparisons"]
    assert answer("gate", old, old)[1]["answer"] == "yes"
    assert answer("gate", old) == (0, {"answer": None, "cut_off": False})
    report = answer("report", old, new)[1]
    assert report["answer"] == "no" and str(new / "report.html") in report["files"]


def test_releases_say_that_they_come_from_records(answer):
    (upgrade,) = answer("diff", "6.1.0", "6.3.3")[1]["comparisons"]
    assert "VMM-001" in upgrade["fixed"] and upgrade["new"]["source"] == "record"


def test_show_has_what_list_has_and_a_workloads_verdicts(answer):
    (listed,), (shown,) = answer("list", "IPC-001")[1], answer("show", "IPC-001")[1]
    assert "hipIpcOpenMemHandle" in shown.pop("steps") and shown == listed
    workload = answer("show", "vllm-sleep@0.21.0")[1][0]["workload"]
    assert workload["version"] == "0.21.0"
    assert {(one["stack"]["device"], one["version"]) for one in workload["verdicts"]} == {
        ("virtual", "0.21.0")
    }


def test_baseline_is_its_file(answer, stored, tmp_path):
    folder = shutil.copytree(stored / "run", tmp_path / "run")
    status, baseline = answer("baseline", folder, "-o", tmp_path / "site.toml")
    assert status == 0 and baseline == rtoml.load(tmp_path / "site.toml")


def test_bisect(answer, result, monkeypatch):
    def observe(entry, flags, *_):
        return Behaviour((result("known-bug", Leak("vram")) if "--runtime=6.1.0" in flags else result(),))

    monkeypatch.setattr(bisect, "observe", observe)
    found = answer("bisect", "IPC-001", *STACK, "6.1.0")[1]
    assert found["virtual"] and found["changes"] == [{"change": "fixed", "old": "6.1.0", "new": "6.3.3"}]
    status, step = answer("bisect", "IPC-001", "--git-bisect", "--runtime", "6.1.0")
    assert (status, [one["observed"] for one in step["runtimes"]]) == (1, ["failed"])


@pytest.mark.parametrize("words", ["show zzz", "list --zzz", "gate /no/run", "run --model zzz"])
def test_a_refusal_is_a_document_too(answer, words):
    status, document = answer(*words.split())
    assert status == 2 and [*document] == ["error"] and words.split()[-1] in document["error"]


def test_a_run_gives_its_results_though_a_case_and_pytest_print(hip_regress, write_cases):
    cases = write_cases(
        """
        print("loaded")

        @reproducer("ACME-001")
        def test_it(worker):
            print("running", worker.hipMalloc(8))
        """
    )
    done = hip_regress("run", "ACME-001", "--cases", cases, *STACK, "--json", "--", "-v")
    assert json.loads(done.stdout) == json.loads((done.out / "results.json").read_text())
    assert done.status == 0 and "loaded" in done.stderr and "running" in done.stderr


@pytest.mark.parametrize(("command", "file"), [("diagnose", "diagnosis.json"), ("check", "check.json")])
def test_the_users_program_cannot_print_into_it(hip_regress, tmp_path, command, file):
    done = hip_regress(command, *STACK, "--json", "--out", tmp_path, sys.executable, "-c", "print('{' * 9)")
    assert json.loads(done.stdout) == json.loads((tmp_path / file).read_text())
    assert done.status == 3 and "{" * 9 in done.stderr


@pytest.mark.exhaustive
def test_matrix_doctor_and_hunt(hip_regress, tmp_path):
    done = hip_regress(
        "matrix", "IPC-002", *STACK, "--ipc-mode", "legacy", "--json", "--out", tmp_path / "all"
    )
    (run,) = json.loads(done.stdout)["runs"]
    assert run.pop("folder") == str(done.out / "6.3.3-legacy")
    assert run == json.loads((done.out / "6.3.3-legacy/results.json").read_text())
    doctor = json.loads(hip_regress("doctor", *STACK, "--json").stdout)
    assert doctor["ready"] and {"IPC", "VMM"} <= {finding["topic"] for finding in doctor["findings"]}
    done = hip_regress("hunt", *STACK, "--minutes", "0.02", "-n", "1", "--json", "--out", tmp_path / "found")
    found = json.loads(done.stdout)
    assert bool(found.pop("error", None)) == (done.status == 3)
    assert found == json.loads((done.out / "findings.json").read_text())

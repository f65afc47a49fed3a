import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest

CASES = """
    import os, pathlib, time

    @reproducer("ACME-001")
    @variants(part=["first", "stalls", "last"])
    def test_parts(part, worker):
        worker.hipGetDevice()
        folder = pathlib.Path(os.environ["MARKS"])
        with (folder / part).open("a") as file:
            file.write("x")
        while part == "stalls" and not (folder / "go on").exists():
            time.sleep(0.05)
"""


@pytest.fixture
def stalled(write_cases, tmp_path, monkeypatch):
    """Starts a run, and returns when its second variant is on record as running."""
    monkeypatch.setenv("MARKS", str(tmp_path))
    started = []

    def is_stalled():
        if not (tmp_path / "stalls").exists() or not (tmp_path / "out/results.json").exists():
            return False
        running = json.loads((tmp_path / "out/results.json").read_text())["running"]
        return [slot["variant"] for slot in running] == ["stalls"]

    def start(*arguments):
        words = [
            "run",
            "ACME",
            "--runtime",
            "6.1.0",
            "--cases",
            write_cases(CASES),
            "--out",
            tmp_path / "out",
        ]
        started.append(subprocess.Popen([sys.executable, "-m", "hip_regress", *words, *arguments]))
        deadline = time.monotonic() + 90
        while not is_stalled():
            assert time.monotonic() < deadline and started[-1].poll() is None
            time.sleep(0.05)
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def times_run(folder):
    return [len((folder / part).read_text()) for part in ("first", "stalls", "last")]


MACHINE = ["--", "--dist=each", "--tx=popen//id=there"]


@pytest.mark.parametrize(
    ("before", "after"),
    [([], ["-n", "2"]), (["-n", "1"], []), (MACHINE, MACHINE)],
    ids=["serial", "xdist", "tx"],
)
def test_resume_finishes_a_killed_run_without_the_suspect(stalled, hip_regress, tmp_path, before, after):
    process = stalled(*before)
    process.kill()
    process.wait()
    done = hip_regress("run", "--resume", "--out", tmp_path / "out", *after)
    assert done.status == 3 and re.search(
        r"ACME-001 \[stalls\].* was running when the run was cut off", done.stdout
    )
    outcomes = {variant["name"]: variant["outcome"] for variant in done.results["ACME-001"]["variants"]}
    assert outcomes == {"first": "passed", "stalls": "error", "last": "passed"}
    assert times_run(tmp_path) == [1, 1, 1]
    if not before:
        (tmp_path / "go on").touch()
        done = hip_regress("run", "--resume", "--rerun-interrupted", "--out", tmp_path / "out")
        assert done.status == 0 and times_run(tmp_path) == [1, 2, 1]


def test_a_folder_takes_one_run_and_one_stack(stalled, hip_regress, ask, tmp_path):
    process, out = stalled(), tmp_path / "out"
    assert "another run is writing" in ask("run", "--resume", "--out", out)[1]
    os.kill(process.pid, signal.SIGINT)
    process.wait()
    before = (out / "results.json").read_text()
    assert "already holds a run" in ask("run", "--out", out)[1]
    refusal = hip_regress("run", "--resume", "--runtime", "6.3.3", "--out", out).refusal()
    assert "another stack (ROCm 6.1.0 -> 6.3.3" in refusal
    assert (out / "results.json").read_text() == before
    (tmp_path / "go on").touch()
    assert hip_regress("run", "--resume", "--out", out).status == 0, "Ctrl-C casts no suspicion on the case"


def test_resume_needs_a_folder(ask):
    assert ask("run", "--resume") == (
        2,
        "hip-regress: --resume needs --out, the folder of the run to finish\n",
    )


def test_resume_refuses_a_baseline_that_its_results_were_not_judged_by(night, result, ask, tmp_path):
    out, waiver = night("old", {"IPC-002": result()}), tmp_path / "waiver.toml"
    waiver.write_text('[IPC-002]\nexpect = "pass"\n')
    status, said = ask("run", "--resume", "--out", out, "--baseline", waiver)
    assert status == 2 and "another --baseline" in said

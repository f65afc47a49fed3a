"""The example library, run as its README and its jobs say."""

import json
import os
import shutil
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/kvcache"
PATH = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def test_it_passes_its_check_and_meets_the_one_bug_that_it_accepts(hip_regress, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "kvcache", ignore=shutil.ignore_patterns("build"))
    flags = ["--runtime", "6.4.3", "7.2.4", "--out", tmp_path / "out"]
    done = hip_regress("check", *flags, "--", "./run-tests", cwd=folder, env=PATH)
    assert done.status == 0, done.stdout + done.stderr
    older, newer = json.loads((done.out / "check.json").read_text())["runs"]
    assert [[*run["tests"].values()] for run in (older, newer)] == [["passed"] * 6] * 2
    assert {finding["kind"] for finding in older["findings"]} == {"exposure"}
    assert "IPC-011" in [finding["id"] for finding in older["findings"]]
    found = [finding for finding in newer["findings"] if finding["kind"] != "exposure"]
    assert {(finding["id"], finding["test"], finding["where"].partition(":")[0]) for finding in found} == {
        ("IPC-011", "share", "kv.c"),
        ("IPC-011", "test_kv.py::test_share", "kv.py"),
    }

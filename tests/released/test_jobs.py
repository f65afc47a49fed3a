"""The `ci/` scripts that users copied from a release drive today's product."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PATH = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def test_two_nights_and_a_resumed_one(hip_regress, released, tmp_path):
    def night_on(runtime):
        script = released / "ci/nightly.sh", tmp_path, "IPC-002", "VMM-001"
        return hip_regress("exec", "--runtime", runtime, "--", *script, env=PATH)

    first = night_on("6.3.3")
    assert first.status == 0, first.stdout + first.stderr
    second = night_on("6.1.0")
    assert second.status == 1, second.stdout + second.stderr
    latest = tmp_path / "latest"
    assert (latest / "diff.txt").read_text().endswith("worse: VMM-001\n")
    assert all((latest / name).stat().st_size for name in ("report.html", "junit.xml", "summary.md"))

    data = json.loads((latest / "results.json").read_text())
    cut_off = data | {"finished": None, "results": data["results"][:1]}
    (latest / "results.json").write_text(json.dumps(cut_off, indent=1))
    (latest / "status").unlink()
    third = night_on("6.1.0")
    assert third.status == 1 and "resuming" in third.stdout, third.stdout + third.stderr
    assert len(list(tmp_path.glob("20*"))) == 2
    assert len(json.loads((latest / "results.json").read_text())["results"]) == 2


@pytest.mark.parametrize(
    ("old", "new", "arguments", "status", "words"),
    [
        ("6.1.0", "6.3.3", ["--require", "VMM-001"], 0, "newly fixed"),
        ("6.1.0", "6.1.0", ["--require", "VMM-001"], 1, "VMM-001"),
        ("6.3.3", "6.1.0", [], 1, "VMM-001"),
    ],
)
def test_the_upgrade_gate(released, tmp_path, old, new, arguments, status, words):
    command = [released / "ci/upgrade-gate.sh", tmp_path, old, new, "VMM-001", *arguments]
    environment = os.environ | PATH | {"HIP_REGRESS_DEVICE": "virtual"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == status and words in done.stdout, done.stdout + done.stderr
    assert (tmp_path / "new/report.html").exists()

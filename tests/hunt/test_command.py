import json
import os
import subprocess
import sys
from contextlib import nullcontext

import pytest

from hip_regress._cli.hunt import _conclude
from hip_regress._errors import HarnessError
from hip_regress._hunt.findings import Folder
from tests.conftest import PLANTING

STACK = ("--device", "virtual", "--runtime", "7.2.4")
FAULT = "def hipMalloc(real, pointer, size): return 999 if size == 4096 else real(pointer, size)"


def test_a_killed_hunt_keeps_a_case_that_the_other_commands_take_and_goes_on(hip_regress, tmp_path):
    out = tmp_path / "found"
    command = [sys.executable, "-m", "hip_regress", "hunt", *STACK, "--seed", "1", "-n", "2", "--out", out]
    planted = {**os.environ, "PYTHONPATH": str(PLANTING), "PLANTED_SOURCE": FAULT}
    with subprocess.Popen(command, env=planted, stdout=subprocess.PIPE, text=True) as hunt:
        line = next(line for line in hunt.stdout if "hipMalloc gives error 999" in line)
        hunt.kill()
    id, cases = line.split()[0], ("--cases", out / "cases")
    assert "UNKNOWN" in line
    [finding] = [
        finding
        for finding in json.loads((out / "findings.json").read_text())["findings"]
        if finding["id"] == id
    ]
    assert finding["steps"] == 1

    run = hip_regress("run", id, *STACK, *cases, plant=FAULT)
    assert run.outcomes == {id: "regression"}
    assert hip_regress("run", id, *STACK, *cases).outcomes == {id: "passed"}
    assert "hipMalloc" in hip_regress("export", id, *cases).stdout
    assert hip_regress("bundle", run.out, id, *cases, "-o", tmp_path / "bundle.tar.gz").status == 0

    again = hip_regress("hunt", *STACK, "--minutes", "0.01", "-n", "1", "--out", out)
    assert again.status == 1
    assert "with seed 1" in again.stdout and line in again.stdout


@pytest.mark.quick
@pytest.mark.parametrize("left", [[], ["a failure"]])
def test_a_failure_that_was_not_looked_into_leaves_no_verdict(tmp_path, left):
    folder = Folder(tmp_path, {"hip_regress": "1"}, 1, 1)
    folder.summary.programs, folder.state.open = 100, left
    with pytest.raises(HarnessError, match="1 failure yet to look into") if left else nullcontext():
        assert _conclude(folder) == 0


@pytest.mark.quick
@pytest.mark.parametrize(
    "words", [["--minutes", "0"], ["--minutes", "nan"], ["-n", "0"], ["-n", "65"], ["--seed", "x"]]
)
def test_bad_options_are_refused_before_anything_is_written(hip_regress, tmp_path, words):
    assert words[0] in hip_regress("hunt", *words, "--out", tmp_path / "found").refusal()
    assert not (tmp_path / "found").exists()

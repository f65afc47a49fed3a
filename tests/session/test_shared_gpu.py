"""The hardware path on a GPU that others use. Set TEST_ON_CUDA=1 to run the noise tests on an NVIDIA GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

NEIGHBOUR = Path(__file__).with_name("noisy_neighbour.py")
COMMAND = [sys.executable, "-m", "hip_regress"]
CASES = """
    @reproducer("FREES-001")
    def test_frees(worker, vram):
        buffer = worker.hipMalloc(size := vram.size())
        with under_test(), vram.releases(size):
            worker.hipFree(buffer)

    @reproducer("LEAKS-001")
    def test_leaks(worker, vram):
        worker.hipMalloc(size := vram.size())
        with under_test(), vram.releases(size):
            worker.hipDeviceSynchronize()

    @reproducer("RETURNS-001")
    def test_holds_a_buffer_for_a_moment(worker, vram):
        import time

        with under_test(), vram.returns(size := vram.size()):
            buffer = worker.hipMalloc(size)
            time.sleep(0.3)
            worker.hipFree(buffer)
"""


@pytest.fixture
def beside(write_cases, tmp_path):
    def run(temper, *groups):
        cuda = bool(os.environ.get("TEST_ON_CUDA"))
        job = [*COMMAND, "run", *groups, "--cases", write_cases(CASES), "--out", tmp_path / "out"]
        job += ["--device", "cuda" if cuda else "amd", "--lock-dir", tmp_path, "--timeout-scale", "0.1"]
        neighbour = [sys.executable, NEIGHBOUR, "cuda" if cuda else "hip", temper, *job]
        subprocess.run(neighbour if cuda else [*COMMAND, "exec", "--", *neighbour], timeout=600, check=False)
        return json.loads((tmp_path / "out/results.json").read_text())["results"]

    return run


@pytest.mark.exhaustive
def test_steady_neighbour_changes_no_verdict(beside):
    frees, leaks = beside("steady", "FREES", "LEAKS")
    assert frees["outcome"] == "passed"
    assert leaks["symptom"]["amount"] == 1 << 30


def test_restless_neighbour_gives_no_false_leak_and_no_false_pass(beside):
    results = beside("restless", "FREES", "LEAKS")
    for result, truth in zip(results, ["passed", "regression"], strict=True):
        assert result["outcome"] == truth or (result["outcome"] == "error" and "noise" in result["summary"])
    assert "error" in [result["outcome"] for result in results]


def test_neighbour_that_allocates_in_step_with_us_gives_no_leak(beside):
    (result,) = beside("in-step", "RETURNS")
    assert result["outcome"] == "error"
    assert "noise" in result["summary"]


def test_wedged_gpu_stops_the_run_and_keeps_the_results(hip_regress, tmp_path):
    plant = """
        import os
        def hipCtxCreate(real, *_): os.abort()
        def hipMalloc(real, *arguments): return 719 if WORKER == "health check" else real(*arguments)
    """
    job = "run", "IPC-002", "IPC-003", "IPC-004", "--device", "amd", "--lock-dir", tmp_path
    finished = hip_regress("exec", "--", *COMMAND, *job, "--out", tmp_path / "out", plant=plant)
    assert finished.outcomes == {"IPC-002": "passed", "IPC-003": "regression"}
    assert "stopped early: after a crash, the GPU cannot be used" in " ".join(finished.stdout.split())


@pytest.mark.parametrize(
    ("plant", "words"),
    [
        ("def hipInit(real, flags): return 100 if WORKER == 'producer' else real(flags)", "cannot start"),
        ("def hipMalloc(real, *rest): return 2 if WORKER == 'producer' else real(*rest)", "filled the GPU"),
    ],
)
def test_gpu_that_another_job_took_is_an_error(hip_regress, tmp_path, plant, words):
    job = "run", "IPC-002", "--device", "amd", "--lock-dir", tmp_path, "--out", tmp_path / "out"
    result = hip_regress("exec", "--", *COMMAND, *job, plant=plant).results["IPC-002"]
    assert result["outcome"] == "error"
    assert words in result["summary"]

"""conda-forge's Pythons lack whatever needs a glibc newer than 2.17, and bring libraries of their own."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from hip_regress._cache import cached
from hip_regress._runtimes import conda
from hip_regress._runtimes.download import download

CHECKOUT = Path(__file__).parents[2]
PYTHONS = json.loads(Path(__file__).with_name("python.lock.json").read_text())  # from tools/relock.py
HANG = """
    import ctypes

    @reproducer("ACME-001")
    def test_hang(worker):
        def never_returns(gpu):
            ctypes.CDLL(None).pause()
        with under_test():
            worker.call(never_returns)
"""


def run(*command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)


@pytest.fixture(scope="module", params=PYTHONS)
def installed(request, tmp_path_factory):
    """The command, as installed on that Python."""
    pins = [conda.Package(**fields) for fields in PYTHONS[request.param]]
    prefix = cached(
        f"tests/python-{hashlib.sha256(repr(pins).encode()).hexdigest()[:8]}",
        lambda prefix: conda.unpack(pins, download(pins, conda.MIRROR_VARIABLE), prefix),
    )
    venv = tmp_path_factory.mktemp("venv")
    for command in (
        ["venv", "--python", prefix / "bin/python", venv],
        ["pip", "install", "--python", venv, f"hip-regress[virtual] @ {CHECKOUT.as_uri()}"],
    ):
        done = run(sys.executable, "-m", "uv", *command)
        assert done.returncode == 0, done.stderr
    return venv / "bin/hip-regress"


@pytest.mark.parametrize("release", [pytest.param("6.3.3", marks=pytest.mark.exhaustive), "7.2.4"])
def test_doctor_and_cases_and_a_hangs_backtraces(installed, release, write_cases, tmp_path):
    stack = "--device", "virtual", "--runtime", release
    doctor = run(installed, "doctor", *stack)
    assert doctor.returncode == 0, doctor.stdout + doctor.stderr

    ids = "IPC-002", "POOL-007", "ACME-001"
    options = "--timeout-scale", "0.25", "--cases", write_cases(HANG), "--out", tmp_path
    done = run(installed, "run", *ids, *stack, *options)
    assert done.returncode == 1, done.stdout + done.stderr
    results = {
        result["id"]: result for result in json.loads((tmp_path / "results.json").read_text())["results"]
    }
    assert {results[id]["outcome"] for id in ids[:2]} <= {"passed", "known-bug"}, done.stdout
    assert results["ACME-001"]["symptom"]["kind"] == "hang"
    backtraces = (tmp_path / "ACME-001/stacks.txt").read_text()
    assert " never_returns\n" in backtraces and "libhsa-runtime64.so" in backtraces, backtraces

import json
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A C program that loads HIP with dlopen. Its first argument names what it does."""
    program = tmp_path_factory.mktemp("programs") / "scenes"
    subprocess.run(["g++", "-g", "-pthread", PROGRAMS / "scenes.cpp", "-o", program, "-ldl"], check=True)
    return program


@pytest.fixture
def diagnose(hip_regress, tmp_path):
    def run(*command, runtime="6.3.3", options=(), **settings):
        words = [sys.executable if word == "python" else word for word in command]
        flags = ["--device", "virtual", "--runtime", runtime, "--out", tmp_path / "out", *options]
        done = hip_regress("diagnose", *flags, "--", *words, **settings)
        assert done.status in (0, 1), done.stdout + done.stderr
        done.diagnosis = json.loads((done.out / "diagnosis.json").read_text())
        done.symptom = done.diagnosis["symptom"]
        assert done.status == bool(done.symptom)
        return done

    return run

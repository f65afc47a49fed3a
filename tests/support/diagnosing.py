"""Runs `diagnose` on a program, as a user does."""

import json

import pytest


@pytest.fixture(scope="session")
def diagnose(hip_regress, tmp_path_factory):
    def run(*command, runtime="6.3.3", gpus=1, flags=(), **settings):
        out = tmp_path_factory.mktemp("diagnosis")
        flags = [*flags, "--device", "virtual", "--runtime", runtime, "--gpus", gpus, "--out", out]
        done = hip_regress("diagnose", *flags, "--", *command, **settings)
        assert (out / "diagnosis.json").exists(), done.stdout + done.stderr
        done.diagnosis = json.loads((out / "diagnosis.json").read_text())
        done.symptom = done.diagnosis["symptom"]
        assert (
            done.status == {"clear": 0, "symptom": 1, "misuse": 1, "no verdict": 3}[done.diagnosis["verdict"]]
        )
        assert (done.diagnosis["verdict"] == "symptom") == bool(done.symptom)
        return done

    return run

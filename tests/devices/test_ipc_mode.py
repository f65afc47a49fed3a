"""The trial export that tells the IPC mode never stops a run."""

import json
import sys

import pytest

from hip_regress import _runtimes

RUN = [sys.executable, "-m", "hip_regress", "run", "--device", "amd"]
SPOILER = """
import os, sys, time
if "survey" in sys.orig_argv:
    from hip_regress._worker import host
    real = host.export_into
    host.export_into = lambda *arguments: {}
"""


@pytest.fixture
def as_7_2(tmp_path):
    """Options for a build whose default is legacy IPC, though its release's is not."""
    tree = tmp_path / "rocm"
    tree.mkdir()
    (tree / "lib").symlink_to(_runtimes.resolve("6.3.3").library.parent)
    return ["--runtime", tree, "--rocm-version", "7.2.0"]


def mode_of(done):
    assert (done.out / "results.json").exists(), done.stdout + done.stderr
    return json.loads((done.out / "results.json").read_text())["environment"]["ipc_mode"]


def test_failed_export_on_the_mainline_driver_shows_legacy_ipc(hip_regress, tmp_path, as_7_2):
    run = [*RUN, "POOL-007", *as_7_2, "--out", tmp_path / "out", "--lock-dir", tmp_path]
    done = hip_regress("exec", "--driver", "mainline", "--", *run)
    assert (mode_of(done), list(done.outcomes)) == ("legacy", ["POOL-007"])


@pytest.mark.parametrize(
    ("fate", "mode", "ipc_013"),
    [
        ("(real(*arguments), os.abort())", "dmabuf", None),
        ("os.abort()", None, "unsupported"),
        ("time.sleep(600)", None, "unsupported"),
    ],
    ids=["late crash", "early crash", "hang"],
)
def test_run_outlives_the_trial(hip_regress, tmp_path, as_7_2, fate, mode, ipc_013):
    (tmp_path / "sitecustomize.py").write_text(SPOILER.format(fate))
    environment = {"PYTHONPATH": tmp_path}
    if mode:
        # Set behind the harness's back, so that only the handle can show it.
        with (tmp_path / "sitecustomize.py").open("a") as spoiler:
            spoiler.write("    os.environ['HSA_ENABLE_IPC_MODE_LEGACY'] = '0'\n")
    ids = ["POOL-005", "IPC-013"] if ipc_013 else ["POOL-005"]
    done = hip_regress("run", *ids, "--device", "virtual", *as_7_2, env=environment)
    assert (mode_of(done), done.outcomes["POOL-005"], done.outcomes.get("IPC-013")) == (
        mode,
        "passed",
        ipc_013,
    )
    if ipc_013:
        assert "give --ipc-mode" in json.dumps(done.results["IPC-013"])
        assert "), unknown IPC" in done.stdout

"""The command line on the paths that real machines take. Under `exec` the virtual GPU plays their GPU."""

import json
import subprocess
import sys

import pytest

from hip_regress._devices.locks import CardLocks
from hip_regress._devices.virtual import VirtualConfig

COMMAND = [sys.executable, "-m", "hip_regress"]
FIRST_CARD, SECOND_CARD = (card.pci_address for card in VirtualConfig(gpus=2).cards)
# Deadlines for hardware would spend 45 s on each leak.
ON_AMD = ["--device", "amd", "--timeout-scale", "0.2"]
ONE_VARIANT = ["--", "-k", "producer and exits"]

MEETING = '''"""Two cases that each hold a GPU alone run at the same time, on different cards."""

import os
import time
from pathlib import Path

from hip_regress import reproducer, under_test, variants


@reproducer("SITE-001")
@variants(me=["one", "other"])
def test_meeting(worker, vram, me):
    folder = Path(__file__).parent
    (folder / f"{me}.gpu").write_text(worker.call(lambda gpu: os.environ["ROCR_VISIBLE_DEVICES"]))
    give_up = time.monotonic() + 60
    with under_test():
        while len(list(folder.glob("*.gpu"))) < 2:
            assert time.monotonic() < give_up
            time.sleep(0.05)
'''


@pytest.fixture
def run(tmp_path):
    def run(*arguments, inside=None):
        outer = [*COMMAND, "exec", *inside, "--"] if inside else []
        command = [*outer, *COMMAND, "run", "--out", tmp_path / "out", "--lock-dir", tmp_path, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=280)
        assert done.returncode == 0, done.stdout + done.stderr
        results = json.loads((tmp_path / "out/results.json").read_text())
        (result,) = results["results"]
        return results["environment"], (result["outcome"], (result.get("symptom") or {}).get("kind"))

    return run


@pytest.mark.parametrize(
    ("release", "verdict"), [("6.1.0", ("known-bug", "leak")), ("6.3.3", ("passed", None))]
)
def test_real_rocm_smi_sees_the_reported_leak(run, release, verdict):
    environment, seen = run(
        "IPC-001", "--device", "virtual", "--runtime", release, "--probe", "rocm-smi", *ONE_VARIANT
    )
    assert (environment["probe"], seen) == ("rocm-smi", verdict)


def test_amd_path_finds_the_leak_on_the_card_that_another_run_leaves_free(run, tmp_path):
    with CardLocks(tmp_path).hold({FIRST_CARD: 1}, 1, exclusive=True):
        environment, seen = run(
            "IPC-001", *ON_AMD, *ONE_VARIANT, inside=["--runtime", "6.1.0", "--gpus", "2"]
        )
    assert seen == ("known-bug", "leak")
    assert [environment[key] for key in ("device", "probe", "rocm_version")] == ["amd", "sysfs", "6.1.0"]
    assert environment["gpu"].startswith("virtual ")


def test_amd_path_compiles_and_runs_a_kernel_on_7_2_4_and_an_mi300x(run):
    environment, seen = run("IPC-004", "--device", "amd", inside=["--runtime", "7.2.4", "--model", "mi300x"])
    assert seen in [("passed", None), ("unsupported", "crash")]  # IPC-017 may end the exporter
    described = [environment[key] for key in ("device", "target", "rocm_version", "ipc_mode")]
    assert described == ["amd", "gfx942", "7.2.4", "dmabuf"]


def test_parallel_leak_checks_take_turns_on_one_card(run, tmp_path):
    arguments = ["IPC-001", *ON_AMD, "--gpu", "1", "-n", "2", "--", "-k", "producer"]
    assert run(*arguments, inside=["--gpus", "2"])[1] == ("passed", None)
    assert [path.stem for path in tmp_path.glob("*.lock")] == [f"hip-regress-{SECOND_CARD.replace(':', '-')}"]


def test_two_cards_are_used_at_once(run, tmp_path):
    cases = tmp_path / "cases"
    cases.mkdir()
    (cases / "test_site_001_meeting.py").write_text(MEETING)
    assert run("SITE-001", *ON_AMD, "--cases", cases, "-n", "2", inside=["--gpus", "2"])[1] == (
        "passed",
        None,
    )
    assert sorted(path.read_text() for path in cases.glob("*.gpu")) == ["0", "1"]


AS_APU = """
import re, sys
if "amd" in sys.orig_argv and "exec" not in sys.orig_argv:
    from hip_regress._devices.amd import topology
    topology._APU_TARGETS = re.compile(".*")
"""
GREEDY = """
    @reproducer("SITE-001")
    def test_fitted(worker, vram):
        expect("size", size := vram.size(30 * GiB), at_most=2 * GiB)
        worker.hipMalloc(size)

    @reproducer("SITE-002")
    def test_direct(worker):
        worker.hipMalloc(size=5 * GiB)

    @reproducer("SITE-003")
    def test_inside_the_worker(worker):
        worker.call(lambda gpu: gpu.hipMallocAsync(5 << 30))
"""


@pytest.mark.parametrize(
    ("options", "outcomes"),
    [
        ([], ["passed", "unsupported", "unsupported"]),
        (["--allow-harmful"], ["regression", "passed", "passed"]),
    ],
    ids=["unasked", "asked"],
)
def test_apu_takes_much_of_the_hosts_ram_only_when_asked(
    hip_regress, write_cases, tmp_path, options, outcomes
):
    (tmp_path / "sitecustomize.py").write_text(AS_APU)
    inner = [
        *COMMAND,
        "run",
        "SITE",
        *ON_AMD,
        "--cases",
        write_cases(GREEDY),
        "--lock-dir",
        tmp_path,
        *options,
    ]
    done = hip_regress(
        "exec", "--vram", 65536, "--", *inner, "--out", tmp_path / "out", env={"PYTHONPATH": tmp_path}
    )
    assert list(done.outcomes.values()) == outcomes, done.stdout

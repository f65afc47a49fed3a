"""`diagnose` looks at every GPU and at the ROCm that was loaded, and gives no verdict on what it missed."""

import json
import shutil
import sys

import pytest

from hip_regress import Leak, MiB
from hip_regress._diagnose.gauge import Gauge
from hip_regress._errors import HarnessError
from hip_regress._runtimes import resolve
from hip_regress._session.meter import Meter

pytestmark = pytest.mark.slow

ALL_CLEAR = "No hang, crash, failed call, leak or misuse was seen"
VARIABLES = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def assert_leak_on_second_gpu(symptom):
    assert Leak("vram").matches(symptom)
    assert (symptom.amount, symptom.gpus) == (pytest.approx(256 * MiB, abs=8 * MiB), (1,))


def test_a_leak_on_the_second_gpu_gets_its_id(diagnose, scenes):
    run = diagnose(scenes, "export-on-second-gpu", runtime="7.2.4", gpus=2)
    assert "on GPU 1" in run.stdout
    best = run.diagnosis["matches"][0]
    assert (best["id"], best["confirmed"]) == ("IPC-011", True)


@pytest.mark.parametrize("variable", VARIABLES)
def test_a_rank_that_hides_a_gpu_from_itself_is_charged_on_its_own(watch, scenes, variable):
    command = "env", f"VARIABLE={variable}", scenes
    symptom, report = watch(*command, "one-gpu-each", runtime="7.2.4", gpus=2)
    assert symptom is None
    assert "2 processes, and leaks of 32.0 MiB or more in the 256.0 MiB of VRAM" in report
    assert_leak_on_second_gpu(watch(*command, "one-gpu-each-exporting", runtime="7.2.4", gpus=2)[0])


def test_gpus_that_are_reordered_before_the_start_are_told_apart(watch, scenes):
    settings = "ROCR_VISIBLE_DEVICES=2,1", "HIP_VISIBLE_DEVICES=1"
    assert_leak_on_second_gpu(watch("env", *settings, scenes, "export-and-free", runtime="7.2.4", gpus=3)[0])


def test_on_real_gpus_a_ranks_own_choice_is_not_overruled(hip_regress, scenes):
    diagnose = sys.executable, "-m", "hip_regress", "diagnose", "--device", "amd", "--timeout-scale", "0.05"
    rank = "env", "CUDA_VISIBLE_DEVICES=1", scenes, "export-and-free"
    done = hip_regress("exec", "--runtime", "7.2.4", "--gpus", "2", "--", *diagnose, "--", *rank)
    assert (done.status, "still held on GPU 1" in done.stdout) == (1, True), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ('exec "$0" killed', "the program was killed by SIGKILL"),
        ('"$0" killed; true', "scenes did not exit, but was killed"),
        ('"$0" child-is-killed', "did not exit, but was killed"),
        ('exec "$0" catch-crash', "the program failed without the C library's exit"),
        ('"$0" export-and-free; env -u LD_AUDIT "$0" hold-memory', "the calls of scenes (process"),
    ],
)
def test_what_was_not_looked_at_gets_no_all_clear(watch, scenes, script, reason):
    symptom, report = watch("sh", "-c", script, scenes)
    assert symptom is None
    assert reason in report.partition("No verdict: ")[2]
    assert ALL_CLEAR not in report


def test_a_leak_of_pitched_memory_is_seen(watch, scenes):
    leak, _ = watch(scenes, "export-pitched", runtime="7.2.4")
    assert (leak.after, leak.amount) == ("hipFree", 256 * MiB)


def test_a_program_may_end_its_own_helper(watch, scenes):
    _, report = watch(scenes, "child-is-dismissed")
    assert ALL_CLEAR in report


def test_a_probe_that_fails_gives_no_verdict(watch, scenes, monkeypatch):
    def read(meter):
        if meter.history:
            raise HarnessError("the counter is gone")
        return working(meter)

    working = Meter.read
    monkeypatch.setattr(Meter, "read", read)
    _, report = watch(scenes, "export-and-free")
    assert "No verdict: no leak can be told on GPU 0: the counter is gone" in report


def test_a_probe_that_does_not_see_the_program_gives_no_verdict(watch, scenes, monkeypatch):
    monkeypatch.setattr(Meter, "read", lambda _: 0)
    _, report = watch(scenes, "export-and-free", runtime="7.2.4")
    assert "No verdict: the VRAM in use on GPU 0 did not rise" in report


def test_frees_that_were_never_measured_give_no_verdict(watch, scenes, monkeypatch):
    monkeypatch.setattr(Gauge, "_is_moving_memory", lambda *_, **__: True)  # as if a thread always allocated
    _, report = watch(scenes, "export-and-free", runtime="7.2.4")
    assert "No verdict: the 256.0 MiB that the program gave back on GPU 0 could not be measured" in report


def test_a_log_without_a_call_gives_no_verdict(ask, tmp_path):
    (tmp_path / "log").write_text(":1:rocdevice.cpp :100 : 1234567 us: something of no known form\n")
    status, said = ask("diagnose", "--log", tmp_path / "log", "--out", tmp_path / "out")
    assert (status, "No verdict: the log has no HIP call" in said) == (3, True)
    assert json.loads((tmp_path / "out/diagnosis.json").read_text())["verdict"] == "no verdict"


@pytest.fixture(scope="module")
def torch_lib(tmp_path_factory):
    """ROCm 6.1.0, laid out as in a wheel of PyTorch's."""
    packages = tmp_path_factory.mktemp("site-packages")
    (packages / "torch-2.4.1+rocm6.1.dist-info").mkdir()
    (folder := packages / "torch/lib").mkdir(parents=True)
    for path in resolve("6.1.0").library.parent.glob("*.so*"):
        if path.name.startswith(("libamdhip64", "libhsa-runtime64")):
            shutil.copy(path, folder, follow_symlinks=False)
        else:
            (folder / path.name).symlink_to(path)
    return folder


def test_a_program_with_its_own_rocm_is_judged_by_that(diagnose, scenes, torch_lib):
    run = diagnose("env", f"LD_LIBRARY_PATH={torch_lib}", scenes, "map-and-release", runtime="6.4.3")
    stack, best = run.diagnosis["environment"], run.diagnosis["matches"][0]
    assert (stack["rocm_version"], stack["library"].startswith(str(torch_lib))) == ("6.1.x", True)
    assert (best["id"], best["confirmed"]) == ("VMM-008", True)
    assert "scenes has loaded its own ROCm 6.1.x" in run.stdout


def test_no_case_runs_for_a_rocm_of_unknown_release(diagnose, scenes, torch_lib, tmp_path):
    shutil.copytree(torch_lib, tmp_path / "lib", symlinks=True)
    run = diagnose("env", f"LD_LIBRARY_PATH={tmp_path}/lib", scenes, "map-and-release", runtime="6.4.3")
    assert run.diagnosis["environment"]["rocm_version"] is None
    assert {match["reproduced"] for match in run.diagnosis["matches"]} == {None}
    assert "No case can be run on that ROCm" in run.stdout


def test_a_program_that_changes_a_setting_is_judged_with_it(diagnose, scenes):
    run = diagnose("env", "HSA_ENABLE_SDMA=0", scenes, "export-and-free", runtime="7.2.4")
    assert run.diagnosis["environment"]["variables"]["HSA_ENABLE_SDMA"] == "0"
    assert run.diagnosis["matches"][0]["confirmed"]


def test_a_program_that_chooses_its_ipc_mode_is_judged_in_that_mode(diagnose):
    script = (
        "import os; os.environ['HSA_ENABLE_IPC_MODE_LEGACY'] = '1'; from hip import hip; hip.hipMalloc(4096)"
    )
    run = diagnose(sys.executable, "-c", script, runtime="7.2.4")
    assert (run.status, run.diagnosis["environment"]["ipc_mode"]) == (0, "legacy")

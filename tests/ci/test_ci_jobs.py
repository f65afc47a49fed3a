import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from rattler.package_streaming import extract

from hip_regress._runtimes import conda, find_system, sdk
from hip_regress._runtimes.download import download

CI = Path(__file__).parents[2] / "ci"
EXAMPLE = CI.with_name("examples") / "kvcache"
PATH = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
ACTIONLINT = conda.Package(
    name="actionlint",
    version="1.7.12",
    build="h8bc977c_0",
    subdir="linux-64",
    extension="conda",
    size=2131192,
    sha256="1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
)


def run(*command, env=None, **settings):
    environment = os.environ | PATH | (env or {})
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, **settings)


@pytest.fixture
def night_on(hip_regress, tmp_path):
    """The virtual GPU plays the runner's own."""

    def one_night(runtime, **env):
        script = CI / "nightly.sh", tmp_path / "the nights", "IPC-002", "VMM-001"
        return hip_regress("exec", "--runtime", runtime, "--", *script, env=PATH | env)

    return one_night


@pytest.mark.exhaustive
def test_two_nights_with_a_runtime_change_between_them(night_on, tmp_path):
    history = tmp_path / "the nights"
    for name in ("2020-01-01T000000Z", "notes"):
        (history / name).mkdir(parents=True)
    first = night_on("6.3.3")
    assert first.status == 0, first.stdout + first.stderr

    # As if the machine had gone down in the second case: the next job resumes that night, if it can.
    cut_off = history / "2099-01-01T000000Z"
    data = json.loads((history / "latest/results.json").read_text())
    cut_off.mkdir()
    (cut_off / "results.json").write_text(json.dumps(data | {"finished": None, "results": []}, indent=1))

    second = night_on("6.1.0", HIP_REGRESS_KEEP="3")
    assert second.status == 1 and "cannot be resumed" in second.stdout, second.stdout + second.stderr
    diff = (history / "latest/diff.txt").read_text()
    assert "virtual 6.3.3 legacy -> virtual 6.1.0 legacy" in diff and diff.endswith("worse: VMM-001\n")
    assert all(
        (history / "latest" / name).stat().st_size for name in ("doctor.txt", "report.html", "junit.xml")
    )
    assert len(list(history.glob("20*"))) == 3 and (history / "notes").exists()
    assert not (history / "2020-01-01T000000Z").exists()


def test_a_rehearsed_job_stays_red_until_the_change_is_accepted(tmp_path):
    def night_on(runtime, device="virtual"):
        variables = {"HIP_REGRESS_DEVICE": device, "HIP_REGRESS_RUNTIME": runtime, "HIP_REGRESS_KEEP": "1"}
        return run(CI / "nightly.sh", tmp_path / "it's nights", "VMM-001", env=variables)

    first = night_on("6.3.3")
    assert first.returncode == 0 and "REHEARSAL" in first.stdout.splitlines()[-1], first.stdout + first.stderr
    assert night_on("6.1.0").returncode == 1
    again = night_on("6.1.0")
    assert again.returncode == 1 and "worse: VMM-001" in again.stdout
    assert "1 got worse" in (tmp_path / "it's nights/latest/summary.md").read_text()

    [advice] = [line for line in again.stdout.splitlines() if line.startswith("  touch ")]
    assert run("bash", "-c", advice).returncode == 0
    assert night_on("6.1.0").returncode == 0
    assert "holds a rehearsal" in night_on("6.1.0", device="amd").stderr


def test_a_rehearsal_stays_out_of_real_nights(night, result, tmp_path):
    night("2020-01-01T000000Z", {"IPC-002": result()})
    done = run(CI / "nightly.sh", tmp_path, env={"HIP_REGRESS_DEVICE": "virtual"})
    assert done.returncode == 2 and "rehearse in another folder" in done.stderr


def test_a_runner_without_its_gpu_fails_and_keeps_the_last_good_night(night, result, tmp_path):
    good = night("2020-01-01T000000Z", {"IPC-002": result()})
    (good / "status").write_text("0")
    done = run(CI / "nightly.sh", tmp_path, env={"HIP_REGRESS_KEEP": "1", "ROCR_VISIBLE_DEVICES": "-1"})
    assert done.returncode == 3 and good.exists() and not (tmp_path / "latest/results.json").exists()
    assert run(CI / "nightly.sh", tmp_path, "--device=virtual").returncode == 2


@pytest.mark.parametrize(
    ("old", "new", "arguments", "status", "words"),
    [
        ("6.1.0", "6.3.3", ["--require", "VMM-001"], 0, "newly fixed"),
        ("6.1.0", "6.1.0", ["--require", "VMM-001"], 1, "a required case does not behave correctly"),
        ("6.3.3", "6.1.0", [], 1, "worse: VMM-001"),
    ],
)
def test_the_upgrade_gate(tmp_path, old, new, arguments, status, words):
    done = run(
        CI / "upgrade-gate.sh",
        tmp_path,
        old,
        new,
        "VMM-001",
        *arguments,
        env={"HIP_REGRESS_DEVICE": "virtual"},
    )
    assert done.returncode == status and words in done.stdout, done.stdout + done.stderr
    assert (tmp_path / "new/report.html").exists()


GATE_CASES = """
@reproducer("GATE-001")
def test_no_verdict_on_the_new_stack(worker):
    if worker.hipRuntimeGetVersion() >= 60300000:
        raise RuntimeError("the probe broke")
    with under_test():
        worker.hipFree(1)

@reproducer("GATE-002")
def test_fails_on_both(worker):
    with under_test():
        worker.hipFree(1)
"""
WAIVER = '[VMM-005]\nexpect = "fail"\nsymptoms = [{ kind = "crash" }]\nreason = "we never call it"\n'


@pytest.mark.parametrize(
    ("arguments", "status", "last_line"),
    [
        (
            ["GATE-002", "--require=GATE-001"],
            3,
            "cannot tell; a required case has no verdict: GATE-001; "
            "no bug or baseline explains the failure: GATE-002",
        ),
        (["VMM-005", "GATE-001", "--exclude=GATE-001"], 0, "yes; waived: VMM-005; excluded: GATE-001"),
    ],
)
def test_the_gate_says_yes_only_on_evidence(tmp_path, write_cases, arguments, status, last_line):
    (tmp_path / "waiver.toml").write_text(WAIVER)
    options = "--cases", write_cases(GATE_CASES), "--baseline", tmp_path / "waiver.toml", *arguments
    done = run(
        CI / "upgrade-gate.sh", tmp_path, "6.1.0", "6.3.3", *options, env={"HIP_REGRESS_DEVICE": "virtual"}
    )
    assert done.returncode == status and done.stdout.endswith(f"gate: {last_line}\n"), (
        done.stdout + done.stderr
    )
    assert ("<error" in (tmp_path / "new/junit.xml").read_text()) == bool(status)


def test_install_needs_a_source(tmp_path):
    done = run(CI / "install.sh", tmp_path / "venv", env={"HIP_REGRESS_SOURCE": ""})
    assert done.returncode and "git URL" in done.stderr and not (tmp_path / "venv").exists()


def test_install_keeps_the_images_rocm_wheels_in_sight(tmp_path, monkeypatch):
    image = tmp_path / "image"
    (image / "_rocm_sdk_core/lib").mkdir(parents=True)
    (image / "_rocm_sdk_core/lib/libamdhip64.so.7").touch()
    (image / "rocm_sdk_core-7.12.0.dist-info").mkdir()
    # The links are made before pip runs, which this source soon stops.
    run(
        CI / "install.sh", tmp_path / "venv", env={"HIP_REGRESS_SOURCE": str(image), "PYTHONPATH": str(image)}
    )
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    monkeypatch.syspath_prepend(packages)
    monkeypatch.delenv("ROCM_PATH", raising=False)
    assert str(find_system(system_root=tmp_path).release) == "7.12.0"


def test_actionlint_accepts_the_workflows(tmp_path):
    archive = download([ACTIONLINT], conda.MIRROR_VARIABLE)[0]
    extract(archive, tmp_path)
    workflows = [*CI.glob("github/*.yml"), EXAMPLE / "ci/github.yml"]
    done = run(tmp_path / "bin/actionlint", *workflows)
    assert len(workflows) == 5 and done.returncode == 0, done.stdout + done.stderr


def test_shellcheck_accepts_the_scripts_and_gitlabs_jobs():
    files = CI / "gitlab/hip-regress.yml", EXAMPLE / "ci/gitlab.yml"
    jobs = [job for path in files for job in yaml.safe_load(path.read_text()).values()]
    scripts = ["\n".join(["(", *job[key], ")"]) for job in jobs for key in job if key.endswith("script")]
    shipped = *CI.glob("*.sh"), EXAMPLE / "run-tests", *sdk.TEMPLATES.glob("*.sh")
    done = run("shellcheck", "--shell=bash", *shipped, "-", input="\n".join(scripts))
    assert len(scripts) == 8 and done.returncode == 0, done.stdout


def test_doctor_checks_the_stack_that_the_night_tests(tmp_path):
    variables = {"HIP_REGRESS_DEVICE": "virtual", "HIP_REGRESS_RUNTIME": "7.2.4"}
    done = run(
        CI / "nightly.sh", tmp_path, "--runtime", "6.4.3", "--require=VMM-005", "VMM-005", env=variables
    )
    assert "ROCm 6.4.3" in (tmp_path / "latest/doctor.txt").read_text()
    assert done.returncode == 1 and "each unexpected result" in done.stdout and "touch" not in done.stdout


def test_the_gate_refuses_a_missing_runtime_before_it_runs_anything(tmp_path):
    done = run(CI / "upgrade-gate.sh", tmp_path / "gate", "6.1.0", tmp_path / "rocm")
    assert done.returncode == 2 and not (tmp_path / "gate").exists()

import re
import resource
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from hip_regress._cli.doctor.findings import check_limits
from hip_regress._cli.doctor.trials import mainline_cure
from hip_regress._cli.main import main
from hip_regress._devices import choice
from hip_regress._devices.virtual.observer import VirtualProbe
from hip_regress._errors import HarnessError
from hip_regress._processes.worker import Worker
from hip_regress._release import Release
from hip_regress._units import MiB

COMMAND = [sys.executable, "-m", "hip_regress"]


def levels(report):
    return {
        topic.strip(): level
        for level, topic in re.findall(r"^(ok|warning|fault) +(.{11})", report, re.MULTILINE)
    }


def test_mainline_kernel_is_diagnosed_and_its_cure_works(tmp_path):
    def doctor(*flags):
        inside = [*COMMAND, "doctor", "--device", "amd", "--lock-dir", tmp_path, *flags]
        command = [*COMMAND, "exec", "--driver", "mainline", "--", *inside]
        return subprocess.run(command, capture_output=True, text=True, timeout=240)

    ill = doctor()
    assert (ill.returncode, levels(ill.stdout)["IPC"]) == (3, "fault")
    assert "cure: use --ipc-mode dmabuf" in ill.stdout
    cured = doctor("--ipc-mode", "dmabuf")
    assert cured.returncode == 0, cured.stdout + cured.stderr
    assert {levels(cured.stdout)[topic] for topic in ("probe", "IPC", "VMM", "kernel")} == {"ok"}
    assert "sysfs rose by 256.0 MiB for 256.0 MiB" in cured.stdout


def test_release_that_ignores_the_ipc_mode_is_not_told_just_to_switch():
    assert mainline_cure(Release(6, 2, 2)).startswith("move to ROCm 6.3")


def test_stuck_probe_is_a_fault_but_a_releases_own_bug_only_a_warning(monkeypatch, capsys):
    monkeypatch.setattr(VirtualProbe, "used", lambda self: 0)
    assert main(["doctor", "--device", "virtual", "--runtime", "6.1.0"]) == 3
    report = capsys.readouterr().out
    assert [levels(report)[topic] for topic in ("probe", "IPC", "VMM")] == ["fault", "ok", "warning"]
    assert "does not move" in report and "error 801" in report


LACK = "the virtual GPU lacks what was asked of it: KFD ioctl 0x7f is not implemented"
CURE = "use a real GPU (--device amd), or add that to the virtual GPU"
UNKNOWN_IOCTL = "import ctypes, os; ctypes.CDLL(None).ioctl(os.open('/dev/kfd', os.O_RDWR), 0x4B7F, 0)"
ON_VIRTUAL = ["--device", "virtual", "--runtime", "6.3.3"]


@pytest.mark.parametrize("then", ["pass", "os._exit(1)"])
def test_what_the_virtual_gpu_lacks_at_start_up_is_named_once(monkeypatch, tmp_path, capsys, then):
    (tmp_path / "sitecustomize.py").write_text(
        f"import os\nif 'HIP_REGRESS_VIRTUAL_GPU' in os.environ:\n    {UNKNOWN_IOCTL}; {then}\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert main(["doctor", *ON_VIRTUAL]) == 3
    report = " ".join(capsys.readouterr().out.split())
    assert f"fault device {LACK} cure: {CURE}" in report and "1 fault," in report
    done = subprocess.run([*COMMAND, "run", *ON_VIRTUAL], capture_output=True, text=True, timeout=120)
    said = " ".join((done.stdout + done.stderr).split())
    assert (done.returncode, said.count(f"{LACK}; {CURE}"), "doctor" in said) == (3, 1, False), said


def test_what_the_virtual_gpu_lacks_in_one_trial_gets_no_cure_of_that_trials(monkeypatch, capsys):
    def require_vmm(worker):
        worker.call(lambda gpu, code=UNKNOWN_IOCTL: exec(code))
        raise HarnessError("what follows from it")

    monkeypatch.setattr(Worker, "require_vmm", require_vmm)
    assert main(["doctor", *ON_VIRTUAL]) == 3
    report = capsys.readouterr().out
    assert [levels(report)[topic] for topic in ("IPC", "VMM", "kernel")] == ["ok", "fault", "ok"]
    assert f"{LACK} cure: {CURE}" in " ".join(report.split()) and "ROCm 6.2" not in report


def test_limits_are_reported_even_without_a_usable_gpu(monkeypatch, tmp_path, capsys):
    real = choice.usable_gpus
    monkeypatch.setattr(choice, "usable_gpus", lambda root: real(tmp_path))
    assert main(["doctor", "--device", "amd"]) == 3
    report = capsys.readouterr().out
    assert levels(report)["device"] == "fault" and "fd limit" in levels(report)
    assert "cure: use --device virtual" in report


def test_bad_usage_is_no_diagnosis(capsys):
    assert main(["doctor", "--device", "virtual", "--runtime", "9.9.9"]) == 2
    assert capsys.readouterr().out == ""


@pytest.fixture
def container(tmp_path):
    """Gives the cure, if any, for one topic in a container that has these files."""
    (tmp_path / "dev/shm").mkdir(parents=True)

    def cure(topic, files=()):
        for name, content in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        return {finding.topic: finding.cure for finding in check_limits(tmp_path)}[topic]

    return cure


@pytest.mark.parametrize(("limit", "cure"), [(256, True), (1024, False)])
def test_low_fd_limit(container, monkeypatch, limit, cure):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, limit))
    assert ("ulimit -n" in container("fd limit")) == cure


@pytest.mark.parametrize(("free", "cure"), [(64 * MiB, True), (1024 * MiB, False)])
def test_small_dev_shm(container, monkeypatch, free, cure):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert ("--shm-size" in container("/dev/shm")) == cure


@pytest.mark.parametrize(
    ("groups", "file", "content", "cure"),
    [
        ("0::/job/step", "job/memory.max", str(512 * MiB), True),
        ("0::/", "pids.max", "100", True),
        ("0::/", "memory.max", "max", False),
        ("4:memory:/docker/abc", "memory/memory.limit_in_bytes", str(512 * MiB), True),
        ("4:memory:/", "memory/memory.limit_in_bytes", "9223372036854771712", False),
    ],
)
def test_tight_cgroup(container, groups, file, content, cure):
    assert bool(container("cgroup", {"proc/self/cgroup": groups, f"sys/fs/cgroup/{file}": content})) == cure


def test_host_network_with_private_pids(container, tmp_path):
    assert container("namespaces") == ""
    assert "--pid host" in container("namespaces", {"proc/sys/net/core/netdev_max_backlog": "1000"})
    (tmp_path / "proc/self/ns").mkdir(parents=True)
    (tmp_path / "proc/self/ns/pid").symlink_to("pid:[4026531836]")
    assert container("namespaces") == ""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=CHECKOUT)
    return next(folder.glob("*-py3-none-any.whl"))


def test_wheel_adds_one_top_level_name(wheel):
    paths = zipfile.ZipFile(wheel).namelist()
    names = {path.partition("/")[0] for path in paths if ".data/data/share/hip-regress/" not in path}
    assert {name for name in names if not name.endswith(".dist-info")} == {"hip_regress"}


def test_wheel_carries_the_measured_records(wheel):
    folder = "hip_regress/_catalogue/measured"
    shipped = {Path(name).name for name in zipfile.ZipFile(wheel).namelist() if name.startswith(folder)}
    assert shipped == {path.name for path in (CHECKOUT / "harness" / folder).iterdir()} >= {"cuda.json"}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_copy_reproduces_the_leak(origin, wheel, tmp_path):
    source = wheel.as_uri() if origin == "wheel" else f"git+{CHECKOUT.as_uri()}"
    venv = tmp_path / "my énv"
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=tmp_path)
    install = sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", venv / "bin/python"
    run(*install, f"hip-regress[virtual] @ {source}", cwd=tmp_path)
    shown = run(
        venv / "bin/hip-regress", "run", "IPC-001", "--runtime", "6.1.0", "--", "-k", "exits", cwd=tmp_path
    )
    assert "1.0 GiB still held after hipIpcCloseMemHandle; fixed in ROCm 6.2" in " ".join(shown.split())
    for script in ("ci/nightly.sh", "ci/upgrade-gate.sh", "examples/kvcache/run-tests"):
        assert os.access(venv / "share/hip-regress" / script, os.X_OK)


def test_plain_pytest_in_the_checkout():
    options = (
        "--hip-device",
        "virtual",
        "--hip-runtime",
        "6.1.0",
        "--hip-id",
        "VMM-001",
        "--hip-id",
        "IPC-002",
    )
    shown = run(sys.executable, "-m", "pytest", "cases/", *options, cwd=CHECKOUT)
    assert "1 passed" in shown
    assert "1 xfailed" in shown


def test_pytest_process_loads_no_gpu_runtime(hip_regress, write_cases):
    cases = write_cases("""
        @reproducer("ACME-001")
        def test_maps(worker):
            worker.load_kernel("square")
            assert "libamdhip64" in open(f"/proc/{worker.pid}/maps").read()
            ours = open("/proc/self/maps").read()
            assert not [name for name in ("libamdhip64", "libhsa-runtime", "cyhip") if name in ours]
    """)
    assert hip_regress("run", "ACME", "--cases", cases).outcomes == {"ACME-001": "passed"}

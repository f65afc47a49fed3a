import os
import shutil
import subprocess

import pytest

from hip_regress._devices.base import Needs
from hip_regress._devices.virtual import VirtualConfig, VirtualDevice, VirtualGpu, build
from hip_regress._devices.virtual import gpu as gpu_module
from hip_regress._errors import HarnessError, HipRegressError
from hip_regress._units import GiB


@pytest.fixture
def small_source(tmp_path, monkeypatch):
    source = tmp_path / "source"
    source.mkdir()
    (source / "answer.h").write_text("#define ANSWER 1\n")
    (source / "answer.cpp").write_text('#include "answer.h"\nint answer() { return ANSWER; }\n')
    (source / "other.cpp").write_text("int other() { return 2; }\n")
    monkeypatch.setattr(build, "VIRTUAL_GPU_SOURCE", source)
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path / "cache"))
    return source


def test_a_changed_header_rebuilds_only_its_users(small_source, tmp_path):
    first = build.library.__wrapped__()
    assert build.library.__wrapped__() == first
    (small_source / "answer.h").write_text("#define ANSWER 2\n")
    assert build.library.__wrapped__() != first
    assert len(list((tmp_path / "cache").rglob("*.o"))) == 3


@pytest.mark.parametrize("environment", [{"PATH": "", "CXX": ""}, {"CXX": "no-such-c++"}, {"CXX": "false"}])
def test_no_working_compiler_gives_the_cure(small_source, monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(HarnessError, match=r"install g\+\+"):
        build.library.__wrapped__()


def test_the_library_brings_no_cxx_runtime_into_the_process():
    symbols = subprocess.check_output(
        ["readelf", "-W", "--dynamic", "--dyn-syms", build.library()], text=True
    )
    assert "libstdc++" not in symbols
    assert [line for line in symbols.splitlines() if " _Z" in line and " UND " not in line] == []


def test_the_library_is_preloaded_from_any_path(tmp_path, monkeypatch, start):
    awkward = shutil.copy(build.library(), tmp_path / "a b:$LIB.so")
    monkeypatch.setattr(gpu_module, "library", lambda: awkward)
    monkeypatch.setenv("LD_PRELOAD", "libm.so.6")
    with VirtualGpu(tmp_path, VirtualConfig()) as gpu:
        assert gpu.environment["LD_PRELOAD"].startswith("libm.so.6:")
        assert start(on=gpu).read("/sys/module/amdgpu/initstate") == "live"


def test_a_lease_is_what_the_case_needs_and_leaves_nothing(tmp_path):
    with VirtualDevice().lease(Needs(gpus=2, driver="mainline", vram=GiB), tmp_path) as lease:
        assert lease.config == VirtualConfig(gpus=2, driver="mainline", vram=GiB)
    assert os.listdir(tmp_path) == []
    with pytest.raises(HarnessError, match="cannot be read"):
        lease.probe.used()


def test_an_unusable_folder_gives_the_cure(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(HarnessError, match="TMPDIR"):
        VirtualGpu(tmp_path / "file", VirtualConfig())


@pytest.mark.parametrize(
    "options", [{"gpus": 0}, {"vram": 1}, {"driver": "nvidia"}, {"model": "mi25"}, {"free_delay": -1}]
)
def test_an_impossible_config_is_refused(options):
    with pytest.raises(HipRegressError):
        VirtualConfig(**options)

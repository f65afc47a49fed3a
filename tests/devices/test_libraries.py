"""Workers and the kernel compiler take ROCm's libraries from the runtime under test alone."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from hip_regress._runtimes import resolve
from hip_regress._session import kernels
from hip_regress._session.stack import DeviceOptions, StackOptions, open_testbed

ROCR = "libhsa-runtime64.so.1"


@pytest.mark.parametrize("release", ["6.4.3", "7.2.4"])
def test_release_compiles_with_its_own_hiprtc_beside_a_wheel(tmp_path, monkeypatch, release):
    wheel = resolve("6.3.3").root / "lib"
    (tmp_path / "rocm_sdk.py").write_text(f"def find_libraries(name): return [f'{wheel}/lib{{name}}.so']")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(kernels, "cached", lambda name, fill: fill(tmp_path) or tmp_path)
    with open_testbed(StackOptions(DeviceOptions("virtual"), release)) as testbed:
        assert kernels.kernel_image(testbed, "square", None).startswith(b"\x7fELF")
        own = str(testbed.runtime.library.parent)
    loaded = json.loads((tmp_path / "libraries.json").read_text())
    assert [path.partition(".so")[0] for path in loaded] == [f"{own}/libamd_comgr", f"{own}/libhiprtc"]


def test_builds_of_one_release_and_targets_share_no_kernel(tmp_path, monkeypatch):
    names = []
    (tmp_path / "image").touch()
    monkeypatch.setattr(kernels, "cached", lambda name, fill: names.append(name) or tmp_path)
    tree = tmp_path / "lib"
    tree.mkdir()
    (tree / "libamdhip64.so").touch()
    for hiprtc, model in [("one", "mi210"), ("one", "mi300x"), ("another", "mi210")]:
        if not names or hiprtc != "one":
            (tree / "libhiprtc.so").write_text(hiprtc)
        with open_testbed(StackOptions(DeviceOptions("virtual", model=model), str(tree), "7.0.0")) as testbed:
            kernels.kernel_image(testbed, "square", None)
            kernels.kernel_image(testbed, "square", None)
    assert (len(set(names)), names[::2]) == (3, names[1::2])


def test_pinned_release_keeps_its_kernels_when_the_cache_is_restored_with_other_times(tmp_path, monkeypatch):
    names = []
    (tmp_path / "image").touch()
    (tmp_path / "libhiprtc.so").touch()
    monkeypatch.setattr(kernels, "cached", lambda name, fill: names.append(name) or tmp_path)
    with open_testbed(StackOptions(DeviceOptions("virtual"), "6.3.3")) as testbed:
        copy = replace(testbed.runtime, library=tmp_path / "libhiprtc.so")
        monkeypatch.setattr(kernels, "_compilers", lambda testbed: [copy])
        for time in (1, 2):
            os.utime(copy.library, (time, time))
            kernels.kernel_image(testbed, "square", None)
    assert names[0] == names[1]


def test_another_rocr_in_a_worker_is_refused(hip_regress):
    other = (resolve("6.3.3").root / "lib" / ROCR).resolve()
    done = hip_regress("run", "POOL-007", "--runtime", "6.1.0", env={"LD_PRELOAD": other})
    assert f"loaded {other} in place of" in done.refusal()


@pytest.mark.parametrize(
    ("hip", "rocr", "words"),
    [("7.2.4", "6.3.3", "needs a newer ROCr than"), ("6.1.0", "6.3.3", "came with ROCr 1.13, but finds")],
)
def test_hip_that_finds_another_releases_rocr_is_refused(hip_regress, tmp_path, hip, rocr, words):
    library = resolve(hip).library
    shutil.copy(library, tmp_path)
    (tmp_path / ".info").mkdir()
    (tmp_path / ".info/version").write_text(hip)
    search = resolve(rocr).library.parent
    said = hip_regress("run", "POOL-007", "--runtime", tmp_path, env={"LD_LIBRARY_PATH": search}).refusal()
    assert "HIP and ROCr are of different releases" in said and words in said

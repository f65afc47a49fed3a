import hashlib
import json
import os
import subprocess
import sys

import pytest

from hip_regress._errors import HarnessError, UsageError
from hip_regress._release import Release
from hip_regress._runtimes import DEFAULT, find_system, release_of_library, resolve

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def no_rocm_path(monkeypatch):
    monkeypatch.delenv("ROCM_PATH", raising=False)


def tree(root, library="lib/libamdhip64.so.6", files=()):
    for name, content in {library: "hip", **dict(files)}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return root


HEADER = "#define ROCM_VERSION_MAJOR   6\n#define ROCM_VERSION_MINOR   4\n#define ROCM_VERSION_PATCH   1\n"


def therock(**manifest):
    return {".info/version": "7.13.0", "share/therock/therock_manifest.json": json.dumps(manifest)}


@pytest.mark.parametrize(
    ("library", "files", "release"),
    [
        ("libamdhip64.so.6", {".info/version": "6.2.4-139\n"}, "6.2.4"),
        ("libamdhip64.so.7.15.26333", {".info/version": "10.0.0\n"}, "10.0.0"),
        ("libamdhip64.so.6", {"include/rocm-core/rocm_version.h": HEADER}, "6.4.1"),
        ("libamdhip64.so.7.0.70002", {}, "7.0.2"),
        (
            "libamdhip64.so.6",
            {"conda-meta/hip-runtime-amd-6.1.0-h5_0.json": "", ".info/version": "7.0.2"},
            "6.1.0",
        ),
        ("libamdhip64.so.7", therock(rocm_package_version="7.13.0a20260430"), "7.13.0a20260430"),
        ("libamdhip64.so.7", therock(submodules=[{"pin_sha": "79e85e1468f96a86"}]), "7.13.0"),
        ("libamdhip64.so.7", therock(submodules=[{"pin_sha": "0123456789abcdef"}]), "7.13.0.dev0"),
        ("libamdhip64.so.7", therock(rocm_package_version=7), "7.13.0.dev0"),
        ("libamdhip64.so.7.2.53150", {}, "None"),
        ("libamdhip64.so.6.1.40091", {}, "None"),
        ("libamdhip64.so.6", {".info/version": "6.2"}, "None"),
    ],
)
def test_release_is_known_to_the_patch_or_not_at_all(tmp_path, library, files, release):
    assert str(resolve(str(tree(tmp_path, f"lib/{library}", files))).release) == release


@pytest.mark.parametrize(
    ("package", "metadata", "release"),
    [
        ("_rocm_sdk_core", "rocm_sdk_core-7.14.0a20260520", "7.14.0a20260520"),
        ("torch", "torch-2.6.0+rocm6.2.4", "6.2.4"),
        ("torch", "torch-2.8.0+rocm6.4", "6.4.x"),
        ("torch", "torch-2.8.0+rocm7.0.2.lw.git245bf6ed", "7.0.2"),
        ("torch", "torch-2.8.0", "None"),
    ],
)
def test_a_loaded_library_tells_its_wheels_release(tmp_path, package, metadata, release):
    library = f"{package}/lib/libamdhip64.so"
    tree(tmp_path, library, {f"{metadata}.dist-info/METADATA": ""})
    assert str(release_of_library(tmp_path / library)) == release


@pytest.mark.parametrize("part", [".", "lib", "lib/libamdhip64.so.6"])
def test_path_may_name_the_root_the_folder_or_the_library(tmp_path, part):
    runtime = resolve(str(tree(tmp_path) / part))
    assert (runtime.root, runtime.library) == (tmp_path, tmp_path / "lib/libamdhip64.so.6")


@pytest.mark.parametrize(
    ("spec", "stated", "message"),
    [
        ("6.2.0", None, "not a release that can be installed.*6.0.2, 6.1.0, 6.3.3"),
        ("6", None, "not a release that can be installed"),
        ("", None, "neither a release nor a path"),
        ("/no/such/rocm", None, "neither a release nor a path"),
        ("x" * 5000, None, "neither a release nor a path"),
        (os.path.dirname(__file__), None, "no readable libamdhip64.so"),
        ("6.1.0", "6.2", "contradicts"),
        ("6.1.0", "latest", "--rocm-version: 'latest'"),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_bad_request_says_what_to_give(spec, stated, message):
    with pytest.raises(UsageError, match=message):
        resolve(spec, stated)


def test_system_prefers_rocm_path_then_opt_rocm_then_the_newest(tmp_path, monkeypatch):
    def found():
        return str(find_system(system_root=tmp_path).release)

    for name, version in [("rocm-7.2.0", "7.2.0"), ("rocm-10.0.0", "10.0.0")]:
        tree(tmp_path / "opt" / name, files={".info/version": version})
    assert found() == "10.0.0"
    (tmp_path / "opt/rocm").symlink_to("rocm-7.2.0")
    assert found() == "7.2.0"
    monkeypatch.setenv("ROCM_PATH", str(tree(tmp_path / "mine", files={".info/version": "6.4.3"})))
    assert found() == "6.4.3"


def test_wrong_rocm_path_does_not_fall_back(tmp_path, monkeypatch):
    tree(tmp_path / "opt/rocm", files={".info/version": "7.2.0"})
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    with pytest.raises(UsageError, match="ROCM_PATH is"):
        find_system(system_root=tmp_path)


def test_distribution_package_is_asked_for_its_version(tmp_path, monkeypatch):
    tree(tmp_path / "usr", f"lib/{os.uname().machine}-linux-gnu/libamdhip64.so.6")
    dpkg = tmp_path / "dpkg-query"
    dpkg.write_text('#!/bin/sh\n[ "$1" = --search ] && echo "libamdhip64-6:amd64: $2" || echo 6.4.3-2\n')
    dpkg.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    runtime = find_system(system_root=tmp_path)
    assert (runtime.root, runtime.origin, str(runtime.release)) == (tmp_path / "usr", "distribution", "6.4.3")


def test_amd_wheels_are_found_without_importing_them(tmp_path, monkeypatch):
    tree(tmp_path / "_rocm_sdk_core", "lib/libamdhip64.so.7", {"__init__.py": "raise SystemExit"})
    (tmp_path / "rocm_sdk_core-7.10.0a20251120.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    runtime = find_system(system_root=tmp_path)
    assert (runtime.origin, runtime.release) == ("wheel", Release.parse("7.10.0a20251120"))


def test_unknown_system_release_must_be_stated(tmp_path):
    tree(tmp_path / "opt/rocm")
    with pytest.raises(UsageError, match="--rocm-version"):
        find_system(system_root=tmp_path)
    assert find_system("6.2.4", system_root=tmp_path).release == Release(6, 2, 4)


def test_machine_without_rocm_is_offered_the_virtual_gpu(tmp_path):
    with pytest.raises(HarnessError, match="--device virtual"):
        find_system(system_root=tmp_path)


def test_hashes_follow_a_rebuilt_library(tmp_path):
    runtime = resolve(str(tree(tmp_path, files={"lib/libhsa-runtime64.so.1": "rocr"})))
    assert runtime.hashes()["libhsa-runtime64"] == hashlib.sha256(b"rocr").hexdigest()
    runtime.library.write_text("rebuilt")
    assert runtime.hashes()["libamdhip64"] == hashlib.sha256(b"rebuilt").hexdigest()


def loaded_by_hip_python(runtime):
    script = "from hip import hip; print(hip.hipRuntimeGetVersion()[1], open('/proc/self/maps').read())"
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | runtime.environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(("version", "hip"), [("6.0.2", 60032831), ("6.1", 60140091), ("6.3.3", 60342134)])
def test_pinned_runtime_loads_ahead_of_an_inherited_one(monkeypatch, version, hip):
    other = resolve("6.1.0" if version == DEFAULT else DEFAULT)
    for name, value in other.environment().items():
        monkeypatch.setenv(name, value)
    loaded = loaded_by_hip_python(resolve(version))
    assert loaded.startswith(f"{hip} ")
    assert not [name for name in ("libamd", "libhsa", "libdrm") if f"{other.root}/lib/{name}" in loaded]


def test_tree_without_the_unversioned_name_still_loads(tmp_path, monkeypatch):
    real = resolve(DEFAULT).library
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path / "cache"))
    folder = tree(tmp_path / "wheel é", "lib/README") / "lib"
    for path in real.parent.glob("*.so.*"):
        if not path.name.startswith("libamdhip64"):
            (folder / path.name).symlink_to(path)
    (folder / "libamdhip64.so.6").write_bytes(real.read_bytes())
    assert str(folder / "libamdhip64.so.6") in loaded_by_hip_python(resolve(str(folder)))


def test_conda_environment_keeps_its_other_libraries_off_the_loaders_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path / "cache"))
    prefix = tree(tmp_path / "env", "lib/libamdhip64.so", {"conda-meta/history": "", "lib/libtinfo.so.6": ""})
    search = resolve(str(prefix)).environment()["LD_LIBRARY_PATH"].split(":")[0]
    assert [name for name in os.listdir(search) if name.startswith("lib")] == ["libamdhip64.so"]

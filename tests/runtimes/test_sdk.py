"""Building under `exec` against a pinned release, and running what was built."""

import re
import subprocess
import sys

import pytest

from hip_regress._cache import cache_root
from hip_regress._runtimes import PINNED, find_system, resolve, sdk
from hip_regress._runtimes.pinned import install

HIP_VERSIONS = {"6.0.2": 60032831, "6.1.0": 60140091, "6.3.3": 60342134, "6.4.3": 60443484, "7.2.4": 70253211}
# Each prints the version that it was compiled for, the one that it has loaded, and a number from the GPU.
HOST = """
#include <hip/hip_runtime.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#ifdef __HIPCC__
__global__ void answer(int* place) { *place = warpSize - 22; }
#endif
int main(void) {
  int loaded = 0, value = 42, *place = NULL;
  if (hipRuntimeGetVersion(&loaded) || hipMalloc((void**)&place, sizeof value)) return 1;
#ifdef __HIPCC__
  answer<<<1, 1>>>(place);
#else
  if (hipMemcpy(place, &value, sizeof value, hipMemcpyHostToDevice)) return 1;
#endif
  value = 0;
  if (hipMemcpy(&value, place, sizeof value, hipMemcpyDeviceToHost)) return 1;
  printf("%d %d %d\\n", HIP_VERSION, loaded, value);
  return 0;
}
"""
KERNEL = f"#ifndef __HIP__\n#error This must be compiled as HIP.\n#endif\n{HOST}"
PROJECTS = {
    "host": "project(p C)\nfind_package(hip REQUIRED)\nadd_executable(program ../host.c)\n"
    "target_link_libraries(program hip::host)",
    "device": "project(p CXX)\nfind_package(hip REQUIRED)\nadd_executable(program ../kernel.cpp)\n"
    "target_link_libraries(program hip::device)",
    "language": "project(p HIP)\nadd_executable(program ../kernel.hip)",
}
CMAKE = "cmake -S {} -B build >&2 && cmake --build build >&2 && build/program"
WAYS = {
    "gcc": "gcc -Wall -Werror host.c -lamdhip64 && ./a.out",
    "g++": "g++ -I$ROCM_PATH/include -x c++ host.c -L$ROCM_PATH/lib -lamdhip64 && ./a.out",
    "through a library": "gcc -shared -fPIC host.c -lamdhip64 -o libown.so && gcc $PWD/libown.so && ./a.out",
    "hip::host": CMAKE.format("host"),
    "hipcc": "hipcc -Wall -Werror kernel.cpp && ./a.out",
    "hip::device": f"export CXX=hipcc; {CMAKE.format('device')}",
    "HIP language": CMAKE.format("language"),
}
EVERY_RELEASE = ("gcc", "g++", "hip::host", "hipcc")
CHEAP = {("gcc", "7.2.4"), ("g++", "7.2.4"), ("through a library", "7.2.4"), ("gcc", "6.1.0")}


@pytest.fixture
def shell(hip_regress, tmp_path):
    for name, text in {"host.c": HOST, "kernel.cpp": KERNEL, "kernel.hip": KERNEL}.items():
        (tmp_path / name).write_text(text)
    for name, text in PROJECTS.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.21)\n{text}\n")
    return lambda release, line, **env: hip_regress(
        "exec", "--runtime", release, "--", "sh", "-c", line, cwd=tmp_path, env=env
    )


def right_output(release):
    return f"{HIP_VERSIONS[release]} {HIP_VERSIONS[release]} 42\n"


@pytest.mark.parametrize(
    ("way", "release"),
    [
        pytest.param(way, release, marks=() if (way, release) in CHEAP else pytest.mark.exhaustive)
        for way in WAYS
        for release in (PINNED if way in EVERY_RELEASE else ("6.3.3", "7.2.4"))
    ],
)
def test_a_program_builds_and_runs(shell, way, release):
    done = shell(release, WAYS[way])
    assert (done.status, done.stdout) == (0, right_output(release)), done.stderr


def test_one_build_folder_follows_the_release(shell):
    for release in ("6.4.3", "7.2.4", "6.4.3"):
        done = shell(release, WAYS["hip::host"])
        assert (done.status, done.stdout) == (0, right_output(release)), done.stderr


def test_a_function_that_the_release_lacks_does_not_link(shell, tmp_path):
    (tmp_path / "newer.c").write_text("void hipGetProcAddress(void); int main(void) { hipGetProcAddress(); }")
    assert "undefined reference to `hipGetProcAddress'" in shell("6.0.2", "gcc newer.c -lamdhip64").stderr
    assert shell("6.4.3", "gcc newer.c -lamdhip64").status == 0


def cache_with(cache, *entries):
    """A new cache that has only these of our runtimes."""
    (cache / "runtimes").mkdir(parents=True)
    cache.chmod(0o700)
    for path in (*map(install, entries), cache_root() / "virtual-gpu"):
        (cache / path.relative_to(cache_root())).symlink_to(path)
    return cache


@pytest.mark.exhaustive
def test_hipcc_works_from_a_cache_with_a_space_and_as_cxx(shell, tmp_path):
    cache = cache_with(tmp_path / "a cache", "6.3.3", "headers-6.4.3", "hipcc", "glibc")
    done = shell("6.3.3", f"export CXX=hipcc; {WAYS['hipcc']}", HIP_REGRESS_CACHE=cache)
    assert (done.status, done.stdout) == (0, right_output("6.3.3")), done.stderr


def test_the_compilers_are_installed_only_when_they_run_and_say_their_size(shell, tmp_path):
    cache = cache_with(tmp_path / "cache", "6.3.3", "headers-6.4.3")
    (cache / "packages").touch()  # It ends any install before a download begins.
    host = shell("6.3.3", WAYS["gcc"], HIP_REGRESS_CACHE=cache)
    assert (host.status, host.stderr) == (0, "")
    kernel = shell("6.3.3", "hipcc kernel.cpp", HIP_REGRESS_CACHE=cache)
    size, failure = kernel.stderr.splitlines()
    assert re.fullmatch(r"hip-regress: installing hipcc from Debian \([0-9.]+ MiB, once\)", size)
    assert (kernel.status, "cannot write to the cache" in failure) == (1, True)


@pytest.mark.parametrize(
    "line",
    [
        "gcc host.c -L{folder} -lamdhip64 -Wl,--disable-new-dtags,-rpath,{folder} && ./a.out",
        "{python} -c 'import ctypes; ctypes.CDLL(\"{folder}/libamdhip64.so\")'",
    ],
)
def test_a_command_that_loads_another_release_is_no_success(shell, line):
    other = resolve("6.0.2").library
    done = shell("6.1.0", line.format(folder=other.parent, python=sys.executable))
    assert f"the command loaded {other}, so its result is not that of ROCm 6.1.0" in done.refusal()


def test_the_tree_stands_for_its_release_in_rocm_path(monkeypatch):
    pinned = resolve("7.2.4")
    monkeypatch.setenv("ROCM_PATH", str(sdk.tree_of(pinned)))
    assert (find_system().root, find_system().release) == (pinned.root, pinned.release)


def test_the_linker_is_found_under_two_trees():
    first, second = (sdk.environment(resolve(release))["COMPILER_PATH"] for release in ("6.4.3", "7.2.4"))
    command = ["env", f"COMPILER_PATH={first}/:{second}", f"{first}/ld", "--version"]
    assert subprocess.run(command, capture_output=True, timeout=60).stdout.startswith(b"GNU ld")

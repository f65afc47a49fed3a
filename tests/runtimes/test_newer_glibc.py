"""Debian's releases, in every kind of process that a user starts."""

import os
import subprocess
import sys

import pytest

from hip_regress._errors import HarnessError
from hip_regress._runtimes import loader, resolve

REPORT = r"""
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <unistd.h>
int main(int, char** arguments) {
  char self[4096] = {};
  if (arguments[1] && execl("/proc/self/exe", "again", nullptr)) return 1;
  if (readlink("/proc/self/exe", self, 4095) < 0) return 1;
  int version = 0;
  ((int (*)(int*))dlsym(dlopen("libamdhip64.so", RTLD_NOW), "hipRuntimeGetVersion"))(&version);
  printf("%d %s %s\n", version / 100000, arguments[0], self);
}
"""
ALLOCATE = "import ctypes as c; print(c.CDLL('libamdhip64.so').hipMalloc(c.byref(c.c_void_p()), 64))"


def build(folder, *flags):
    command = ["g++", "-xc++", "-", "-ldl", *flags, "-o", folder / "report"]
    subprocess.run(command, input=REPORT, text=True, check=True)
    return folder / "report"


def output(command, release="7.2.4", **variables):
    environment = {**os.environ, **resolve(release).environment(), **variables}
    return subprocess.check_output(
        command, env=environment, text=True, shell=isinstance(command, str)
    ).split()


@pytest.mark.parametrize(
    "flags",
    [["-pie"], ["-no-pie"], ["-Wl,--disable-new-dtags,-rpath,/lib/x86_64-linux-gnu:/usr/lib64"]],
    ids=["pie", "fixed address", "rpath to the system's libraries"],
)
def test_program_keeps_its_name_and_can_start_itself(tmp_path, flags):
    program = build(tmp_path, *flags)
    assert output([program]) == ["702", str(program), str(program)]
    assert output([program, "again"], "6.4.3") == ["604", "again", str(program)]


def test_children_get_the_environment_as_it_was_given():
    given = resolve("7.2.4").environment()
    names = [name for name in loader.LOADER_VARIABLES if name in given]
    assert output(f"sh -c 'printenv {' '.join(names)}'") == [
        part for name in names for part in given[name].split()
    ]


def test_child_that_drops_the_start_up_code_gets_the_systems_glibc():
    assert output("env -u LD_AUDIT getconf GNU_LIBC_VERSION") == os.confstr("CS_GNU_LIBC_VERSION").split()


def test_machine_with_a_new_glibc_needs_no_start_up_code(monkeypatch):
    monkeypatch.setattr(os, "confstr", lambda _: "glibc 2.100")
    assert "LD_AUDIT" not in resolve("7.2.4").environment()


def test_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "install", lambda _: tmp_path)
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setattr(os, "confstr", lambda _: "glibc 2.28")
    with pytest.raises(HarnessError, match=r"newer glibc .* no C\+\+ compiler; install g\+\+"):
        loader.loader_environment(tmp_path, new_glibc=True)


@pytest.mark.parametrize("release", ["6.4.3", "latest"])
def test_grandchild_of_exec_uses_the_gpu(hip_regress, release):
    child = "import os, sys; os.system(sys.executable + ' -c \"$ALLOCATE\"')"
    done = hip_regress(
        "exec", "--runtime", release, "--", sys.executable, "-c", child, env={"ALLOCATE": ALLOCATE}
    )
    assert (done.status, done.stdout) == (0, "0\n"), done.stderr


def test_hang_has_native_and_python_stacks(hip_regress, write_cases):
    cases = write_cases("""
        def wait_for_ever(gpu):
            import threading
            gpu.hipMalloc(64)
            threading.Event().wait()

        @reproducer("ACME-001")
        def test_hang(worker):
            worker.call(wait_for_ever)
    """)
    done = hip_regress("run", "ACME", "--cases", cases, "--runtime", "7.2.4")
    evidence = "".join(path.read_text() for path in (done.out / "ACME-001").rglob("*") if path.is_file())
    assert "wait_for_ever" in evidence
    assert "(C)      libhsa-runtime64.so.1.18.0+0x" in evidence

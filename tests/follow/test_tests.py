"""Calls have the name of their test, and tests an outcome, under runners that know nothing of us."""

import subprocess
import sys

import pytest

ALLOCATE = """\
import ctypes
def allocate(size):
    ctypes.CDLL("libamdhip64.so").hipMalloc(ctypes.byref(ctypes.c_void_p()), size)
"""

SUITE = """\
import os, subprocess, sys, threading, pytest
from unittest import mock
from kv import allocate
SERVER = "import sys, kv\\nfor line in sys.stdin: kv.allocate(int(line)); print(flush=True)"

@pytest.fixture(scope="module")
def ask():
    with subprocess.Popen([sys.executable, "-c", SERVER], stdin=-1, stdout=-1, bufsize=0) as server:
        yield lambda size: server.stdin.write(b"%d\\n" % size) and server.stdout.readline()

@pytest.fixture
def buffer():
    yield allocate(1)
    allocate(2)

def test_share(buffer, ask):
    ask(3)
    thread = threading.Thread(target=allocate, args=[4])
    thread.start(), thread.join()

@pytest.mark.parametrize("name", ["a (call)"])
def test_fails(ask, name):
    ask(5)
    with mock.patch.dict(os.environ, clear=True):
        allocate(6)
    assert False

@pytest.mark.skip
def test_skipped(): pass

def test_dies():
    allocate(7)
    os._exit(1)
"""

GOOGLETEST = """\
#include <dlfcn.h>
#include <gtest/gtest.h>
void allocate(unsigned long size) {
  void* buffer;
  ((int (*)(void**, unsigned long))dlsym(dlopen("libamdhip64.so", 2), "hipMalloc"))(&buffer, size);
}
struct Kv_Cache : testing::TestWithParam<int> { void SetUp() override { allocate(1); } };
TEST_P(Kv_Cache, fails) { printf("no newline"); FAIL(); }
INSTANTIATE_TEST_SUITE_P(Sizes, Kv_Cache, testing::Values(7));
TEST(Kv, shares) { allocate(2); }
TEST(Kv, skips) { GTEST_SKIP(); }
TEST(Last, dies) { if (getenv("DIES")) abort(); }
"""


def names(seen):
    return {call.arguments["size"]: call.origin.test for call in seen.named("hipMalloc")}


@pytest.mark.parametrize("flags", [[], ["-n1", "--max-worker-restart=0"]], ids=["alone", "xdist"])
def test_pytest(follow, tmp_path, flags):
    (tmp_path / "kv.py").write_text(ALLOCATE)
    (tmp_path / "test_kv.py").write_text(SUITE)
    seen = follow(sys.executable, "-m", "pytest", "-p", "no:hip-regress", "-p", "no:hypothesispytest", *flags)
    share, fails, skipped, dies = (
        f"test_kv.py::test_{name}" for name in ("share", "fails[a (call)]", "skipped", "dies")
    )
    assert names(seen) == {1: share, 2: share, 3: share, 4: share, 5: fails, 6: fails, 7: dies}, seen.output
    assert seen.outcomes == {share: "passed", fails: "failed", skipped: "skipped", dies: "failed"}
    assert [place.where for place in seen.named("hipMalloc")[-1].origin.places] == [
        "kv.py:3",
        "test_kv.py:32",
    ]


def test_pytest_without_our_plugin_still_has_names(follow, tmp_path):
    (tmp_path / "test_kv.py").write_text(f"{ALLOCATE}def test_share(): allocate(1)")
    seen = follow("env", "PYTHONPATH=", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest")
    assert (seen.status, names(seen)) == (0, {1: "test_kv.py::test_share"})
    assert seen.outcomes == {"test_kv.py::test_share": "unknown"}


def test_googletest(follow, tmp_path):
    (tmp_path / "kv.cpp").write_text(GOOGLETEST)
    subprocess.run(
        ["g++", "kv.cpp", "-s", "-lgtest_main", "-lgtest", "-pthread", "-ldl"], cwd=tmp_path, check=True
    )
    fails = "Sizes/Kv_Cache.fails/0"
    on_a_terminal = [sys.executable, "-c", "import pty; pty.spawn('./a.out')"]
    for command in (["./a.out"], ["env", "TERM=xterm", *on_a_terminal]):
        seen = follow(*command)
        assert names(seen) == {1: fails, 2: "Kv.shares"}
        assert seen.outcomes == {
            "Kv.shares": "passed",
            "Kv.skips": "skipped",
            "Last.dies": "passed",
            fails: "failed",
        }
    assert follow("env", "DIES=1", "./a.out").outcomes["Last.dies"] == "failed"


@pytest.mark.parametrize("flags", [["-j2"], ["-V"]], ids=" ".join)
def test_ctest(follow, tmp_path, flags):
    (tmp_path / "kv.py").write_text(f"{ALLOCATE}import sys; allocate(int(sys.argv[1]))")
    (tmp_path / "CTestTestfile.cmake").write_text(
        f'add_test(shares "{sys.executable}" kv.py 1)\n'
        f'add_test("fails late" sh -c "\'{sys.executable}\' kv.py 2; false")\n'
        "add_test(skips false)\n"
        "set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 1)\n"
        "add_test(missing no-such-program)\n"
    )
    seen = follow("ctest", *flags)
    assert names(seen) == {1: "shares", 2: "fails late"}
    assert seen.outcomes == {
        "shares": "passed",
        "fails late": "failed",
        "skips": "skipped",
        "missing": "failed",
    }

"""Each call has the lines of the user's code that made it. In these programs, a size names its own line."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hip_regress._follow.ownership import is_installed, may_be_own

LIBRARY = """\
#include <dlfcn.h>
#include <functional>
#include <thread>
auto hip_malloc = (int (*)(void**, unsigned long))dlsym(dlopen("libamdhip64.so", 2), "hipMalloc");
inline int wrapped(unsigned long size) { void* buffer; return hip_malloc(&buffer, size) + 1; }
extern "C" int allocate(unsigned long size) { return wrapped(size) + 1; }
int main(int count, char**) {
  std::function<void()> in_header = [] { allocate(8); asm(""); };
  for (int round = 0; round < 300; ++round) allocate(9);
  in_header();
  std::thread(in_header).join();
  if (count > 1) hip_malloc((void**)16, 12);
  return 0;
}
"""

SCRIPT = """\
import contextlib, ctypes, threading
hip, buffer = ctypes.CDLL("libamdhip64.so"), ctypes.c_void_p()
def call(name, *arguments):
    return getattr(hip, name)(*arguments)
def generator():
    yield call("hipMalloc", ctypes.byref(buffer), 6)
class Made:
    def __init__(self): call("hipMalloc", ctypes.byref(buffer), 8)
for _ in range(300):
    call("hipMalloc", ctypes.byref(buffer), 10)
    list(generator()), Made()
with contextlib.ExitStack() as stack: stack.callback(call, "hipMalloc", ctypes.byref(buffer), 12)
thread = threading.Thread(target=lambda: call("hipMalloc", ctypes.byref(buffer), 13))
thread.start(), thread.join()
"""
PYTHONS = [sys.executable, *filter(None, os.environ.get("TEST_ON_PYTHONS", "").split(":"))]


def build(folder, name, *flags):
    (folder / "kv.cpp").write_text(LIBRARY)
    subprocess.run(["g++", "kv.cpp", "-o", name, "-pthread", "-ldl", *flags], cwd=folder, check=True)


def wheres(seen):
    calls = seen.named("hipMalloc")
    return {(call.arguments["size"], *(place.where for place in call.origin.places)) for call in calls}


@pytest.mark.parametrize("flags", [["-O0", "-no-pie"], ["-O2"]], ids=" ".join)
def test_native_lines_are_found_after_the_program_is_removed(follow, tmp_path, flags):
    build(tmp_path, "kv", "-g", *flags)
    seen = follow("sh", "-c", "./kv && rm kv")
    assert wheres(seen) == {
        (9, "kv.cpp:5", "kv.cpp:6", "kv.cpp:9"),
        (8, "kv.cpp:5", "kv.cpp:6", "kv.cpp:8", "kv.cpp:10"),
        (8, "kv.cpp:5", "kv.cpp:6", "kv.cpp:8"),
    }
    first, *_ = origins = [call.origin for call in seen.named("hipMalloc")]
    assert (first.path, first.line, first.test, len(set(origins))) == (tmp_path / "kv.cpp", 5, None, 3)


def test_without_debug_information_there_is_a_function_or_an_offset(follow, tmp_path):
    build(tmp_path, "kv")
    subprocess.run(["strip", "kv", "-o", "stripped"], cwd=tmp_path, check=True)
    calls = follow("sh", "-c", "./kv; ./stripped").named("hipMalloc")
    assert (9, "wrapped(unsigned long)", "allocate", "main") in wheres(follow("./kv"))
    assert calls[-1].origin.where.startswith("stripped+0x")
    assert {(call.origin.path, call.origin.line) for call in calls} == {(None, None)}


def test_a_crash_in_a_call_has_its_line(follow, tmp_path):
    build(tmp_path, "kv", "-g")
    seen = follow("./kv", "crash")
    assert [seen.crash.where, *(call.origin.where for call in seen.unfinished)] == ["kv.cpp:12"] * 2


@pytest.mark.parametrize("crash", ["hip.hipGetDevice(8)", "ctypes.string_at(8)"])
def test_so_has_one_in_a_question_that_was_often_asked_or_outside_any_call(follow, tmp_path, crash):
    asks = "for _ in range(300): hip.hipGetDevice(ctypes.byref(buffer))"
    (tmp_path / "kv.py").write_text("\n".join([*SCRIPT.splitlines()[:2], asks, crash]))
    assert follow(sys.executable, "kv.py").crash.where == "kv.py:4"


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("name", ["kv.py", "größe-键.py"])
def test_pythons_lines_leave_the_standard_library_out(follow, tmp_path, python, name):
    (tmp_path / name).write_text(SCRIPT)
    lines = [(6, 6, 11), (8, 8, 11), (10, 10), (12, 12), (13, 13)]  # Line 4 is a wrapper.
    expected = {(size, *(f"{name}:{line}" for line in stack)) for size, *stack in lines}
    assert wheres(follow(python, name)) == expected


def test_a_library_of_the_users_gives_the_line_if_it_has_any(follow, tmp_path):
    build(tmp_path, "with.so", "-g", "-shared", "-fPIC")
    subprocess.run(["strip", "-g", "with.so", "-o", "without.so"], cwd=tmp_path, check=True)
    (tmp_path / "site-packages").mkdir()
    shutil.copy(tmp_path / "with.so", tmp_path / "site-packages")
    libraries = ["./with.so", "./without.so", "./site-packages/with.so"]
    uses = [f"ctypes.CDLL({name!r}).allocate({line})" for line, name in enumerate(libraries, 2)]
    (tmp_path / "kv.py").write_text(
        "\n".join(["import ctypes", *uses, "from hip import hip; hip.hipMalloc(5)"])
    )
    assert wheres(follow(sys.executable, "kv.py")) == {
        (2, "kv.cpp:5", "kv.cpp:6", "kv.py:2"),
        (3, "kv.py:3"),
        (4, "kv.cpp:5", "kv.cpp:6", "kv.py:4"),
        (5, "kv.py:5"),
    }


@pytest.mark.quick
def test_whose_a_file_is():
    foreign = [
        os.__file__,
        pytest.__file__,
        sys.executable,
        "/usr/include/c++/12/thread",
        "/opt/rocm/include/a.h",
    ]
    assert all(is_installed(Path(path)) for path in [*foreign, "/home/me/.cargo/registry/src/hip/lib.rs"])
    assert not any(is_installed(Path(path)) for path in ["/usr/src/app/kv.py", "/home/me/kv/lib/kv.c"])
    assert [may_be_own(Path("/a", name)) for name in ("librccl.so.1", "libhipkv.so")] == [False, True]


RUST = """\
#[link(name = "amdhip64")]
extern "C" { fn hipMalloc(buffer: *mut usize, size: usize) -> i32; }
fn main() {
    let codes: Vec<i32> = (0..2).map(|_| unsafe { hipMalloc(&mut 0, 4) }).collect();
    assert_eq!(codes, [0, 0]);
}
"""


@pytest.mark.exhaustive
@pytest.mark.skipif(not shutil.which("rustc"), reason="there is no rustc")
@pytest.mark.parametrize("level", ["0", "3"])
def test_rusts_lines_leave_its_standard_library_out(follow, tmp_path, level):
    (tmp_path / "kv.rs").write_text(RUST)
    seen = follow("sh", "-c", f"rustc -g -C opt-level={level} kv.rs && ./kv", runtime="6.4.3")
    assert wheres(seen) == {(4, "kv.rs:4", "kv.rs:4")}

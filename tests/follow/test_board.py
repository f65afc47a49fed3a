"""Every call that has an effect reaches the state, however long a program runs."""

import json
import subprocess
import sys
import time

import pytest

from hip_regress import MiB
from hip_regress._follow import board

CHURNS = """
from ctypes import *
hip, buffer, kept = CDLL("libamdhip64.so"), c_void_p(), c_void_p()
for round in range(20_000):
    hip.hipMalloc(byref(buffer), c_size_t(4096))
    hip.hipFree(buffer)
    if round == 15_000:
        hip.hipMalloc(byref(kept), c_size_t(3 << 20))
"""


def test_what_a_long_program_holds_is_exact(hip_regress, tmp_path):
    command = [
        "diagnose",
        "--device",
        "virtual",
        "--out",
        tmp_path / "out",
        "--",
        sys.executable,
        "-c",
        CHURNS,
    ]
    assert hip_regress(*command).status == 0
    assert list(json.loads((tmp_path / "out/diagnosis.json").read_text())["held"].values()) == [3 * MiB]


THREADS = """
import threading
from ctypes import *
hip, buffer = CDLL("libamdhip64.so"), c_void_p()
hip.hipMalloc(byref(buffer), c_size_t(1 << 20))
def fill(byte):
    for size in range(1, 8001):
        hip.hipMemsetAsync(None, byte, c_size_t(size), None)
threads = [threading.Thread(target=fill, args=[byte]) for byte in range(3)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
"""


def test_no_call_is_lost_when_the_journal_is_full(follow, monkeypatch):
    def let_it_fill(following, process):
        header = following.board.header
        while header.written - header.read < MiB - 200 and header.asked == header.answered:
            if process.poll() is not None:
                return
            time.sleep(0.001)
        filled.append(header.written - header.read >= MiB - 200)

    filled = []
    monkeypatch.setattr(board, "_LARGEST_JOURNAL", MiB)
    fills = follow(sys.executable, "-c", THREADS, while_running=let_it_fill).named("hipMemsetAsync")
    assert any(filled)
    for byte in range(3):
        assert [call.arguments["size"] for call in fills if call.arguments["byte"] == byte] == [
            *range(1, 8001)
        ]


def test_a_program_does_not_wait_for_its_calls_to_be_read(follow):
    def read_only_when_asked(following, process):
        header = following.board.header
        while header.asked == header.answered and process.poll() is None:
            time.sleep(0.001)
        backlogs.append(header.written - header.read)

    backlogs = []
    follow(sys.executable, "-c", THREADS, while_running=read_only_when_asked)
    assert max(backlogs) > 24_000 * 64


def test_an_entry_whose_writer_was_killed_is_skipped(follow, monkeypatch):
    def leave_a_gap(following, process):
        header = following.board.header
        while header.asked == header.answered and process.poll() is None:
            time.sleep(0.001)
        if not gaps:  # The only thread waits at its first call.
            gaps.append(header.written)
            header.written += 64

    gaps = []
    monkeypatch.setattr(board, "_PATIENCE_WITH_THE_DEAD", 0.2)
    script = "import ctypes; ctypes.CDLL('libamdhip64.so').hipSetDevice(0)"
    assert len(follow(sys.executable, "-c", script, while_running=leave_a_gap).named("hipSetDevice")) == 1


def test_processes_in_other_pid_namespaces_have_our_numbers(follow):
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this machine allows no namespaces")
    script = (
        "import ctypes, os; ctypes.CDLL('libamdhip64.so').hipSetDevice(0); print(os.readlink('/proc/self'))"
    )
    seen = follow("sh", "-c", '"$@"; "$@"', "sh", *unshare, sys.executable, "-c", script)
    assert [call.thread for call in seen.named("hipSetDevice")] == list(map(int, seen.output.split()))
    assert len({call.process for call in seen.calls}) == 2


def test_a_library_with_much_storage_for_each_thread_loads_and_small_stacks_still_do(follow, tmp_path):
    (tmp_path / "kv.c").write_text(
        "#include <pthread.h>\n"
        "__thread char storage[24000];\n"
        "void* run(void* unused) { return storage; }\n"
        "int main() {\n"
        "  pthread_t thread; pthread_attr_t small;\n"
        "  pthread_attr_init(&small), pthread_attr_setstacksize(&small, 48 << 10);\n"
        "  return pthread_create(&thread, &small, run, 0) || pthread_join(thread, 0);\n"
        "}\n"
    )
    build = "gcc -pthread -shared -fPIC -ftls-model=initial-exec kv.c -o kv.so && gcc ./kv.so"
    subprocess.run(build, shell=True, cwd=tmp_path, check=True)
    assert follow("./a.out").status == 0


LEAKS_LATE = """
from ctypes import *
hip, buffer, small = CDLL("libamdhip64.so"), c_void_p(), c_void_p()
hip.hipMalloc(byref(buffer), c_size_t(256 << 20))
hip.hipIpcGetMemHandle((c_char * 64)(), buffer)
for round in range(5000):
    hip.hipMalloc(byref(small), c_size_t(4096))
    hip.hipFree(small)
hip.hipFree(buffer)
hip.hipMalloc(byref(buffer), c_size_t(512 << 20))
"""


def test_a_leak_is_seen_right_after_a_hot_loop(hip_regress):
    flags = ["--device", "virtual", "--runtime", "7.2.4", "--ipc-mode", "dmabuf"]
    done = hip_regress("diagnose", *flags, "--", sys.executable, "-c", LEAKS_LATE)
    assert "Leak: " in done.stdout and "after hipFree" in done.stdout, done.stdout

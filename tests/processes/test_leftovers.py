"""Each command removes only what the runtime has made, and looks after a program's descendants."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hip_regress import hipEventDisableTiming, hipEventInterprocess
from hip_regress._processes import dropped_files
from hip_regress._wire import leftovers

# It makes and maps the files that its arguments name, and then has the runtime make an event's and a pool's.
SHARER = """
import ctypes, json, mmap, os, sys, time
report, ending, *names = sys.argv[1:]
maps = []
for name in names:
    with open(name, "a+b") as file:
        file.write(b"mine"), file.flush()
        maps.append(mmap.mmap(file.fileno(), 0))
hip, event, pool = ctypes.CDLL("libamdhip64.so"), ctypes.c_void_p(), ctypes.c_void_p()
handle, properties = ctypes.create_string_buffer(64), (ctypes.c_int * 32)(1, 1, 1)
assert hip.hipEventCreateWithFlags(ctypes.byref(event), 6) == hip.hipIpcGetEventHandle(handle, event) == 0
assert hip.hipMemPoolCreate(ctypes.byref(pool), properties) == 0
assert hip.hipMemPoolExportToShareableHandle(ctypes.byref(ctypes.c_int()), pool, 1, 0) == 0
made = [line.split()[-1] for line in open("/proc/self/maps") if " /dev/shm/0x" in line]
name = handle.value.decode()
made = [*set(made) - set(names), "/dev/shm" + name, name.replace("/hip_", "/tmp/")]
assert len(made) == 3 and all(map(os.path.exists, made))
with open(report + ".new", "w") as file:
    json.dump(made, file)
os.rename(report + ".new", report)
time.sleep(60 if ending == "waits" else 0)
"""
CASE = """
    import json, os

    @reproducer("ACME-001")
    def test_program(workers):
        workers.run(json.loads(os.environ["PROGRAM"])).wait()
"""
# The shell's grandchild has no environment, a session of its own, and no parent.
ESCAPE = "(env -i setsid sh -c 'echo $$ > pid.new; mv pid.new pid; exec sleep 60' &)"


def soon(holds):
    give_up = time.monotonic() + 30
    while not holds() and time.monotonic() < give_up:
        time.sleep(0.02)
    return holds()


@pytest.fixture
def start(write_cases, tmp_path):
    """Starts a program under one of our commands, in `tmp_path`."""

    def start(command, *program):
        program = [*map(str, program)]
        rest = ["ACME", "--cases", write_cases(CASE)] if command == "run" else ["--", *program]
        process = subprocess.Popen(
            [sys.executable, "-m", "hip_regress", command, "--runtime", "6.4.3", *rest],
            env=os.environ | {"PROGRAM": json.dumps(program)},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process

    with contextlib.ExitStack() as cleanup:
        yield start


@pytest.fixture
def own_files():
    """Named as the runtime names its own. The first exists already."""
    tag = secrets.token_hex(3)
    names = f"hip_{tag}", f"hip_event{tag}", f"0x{tag}{tag}", f"hip_{int(tag, 16)}_0"
    paths = [*(Path("/dev/shm", name) for name in names), Path(f"/tmp/event{tag}")]
    paths[0].write_text("mine")
    yield paths
    for path in paths:
        path.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("command", "ending"), [("diagnose", "exits"), ("exec", "exits"), ("run", "exits"), ("exec", "waits")]
)
def test_only_the_runtimes_files_are_removed(start, own_files, tmp_path, command, ending):
    report = tmp_path / "made"
    process = start(command, sys.executable, "-c", SHARER, report, ending, *own_files)
    if ending == "waits":
        assert soon(report.exists)
        process.kill()  # This leaves the work to the janitor.
    said, _ = process.communicate(timeout=120)
    assert report.exists(), said
    assert soon(lambda: not any(map(os.path.exists, json.loads(report.read_text()))))
    assert [path for path in own_files if not path.exists()] == []


def test_a_worker_knows_the_runtimes_files_without_a_compiler(testbed, observed, own_files, monkeypatch):
    monkeypatch.setattr(dropped_files, "watched", dict)
    testbed.templates.close()  # A template has the library already.

    def map_files(_, paths):
        import mmap

        sys.kept = []
        for path in paths:
            with open(path, "a+b") as file:
                file.truncate(4)
                sys.kept.append(mmap.mmap(file.fileno(), 0))

    def case(session):
        worker = session.spawn("w")
        worker.call(map_files, [*map(str, own_files)])
        worker.hipIpcGetEventHandle(
            worker.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
        )
        session.resources.expect_no_files()

    seen = observed(testbed, case)
    assert seen.symptom.amount == 2
    assert all(path.exists() for path in own_files)


def test_a_noted_name_that_now_has_another_file_stays(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (dropped := tmp_path / "a b").write_text("the runtime's")
    (scratch / "created-files").write_text(f"{dropped.stat().st_ino} {dropped}\n")
    assert leftovers.dropped_files(str(scratch)) == [str(dropped)]
    (tmp_path / "new").write_text("mine")
    (tmp_path / "new").rename(dropped)
    leftovers.clear(str(scratch))
    assert dropped.read_text() == "mine"


@pytest.mark.parametrize("command", ["diagnose", "exec"])
def test_a_child_that_outlives_the_command_is_waited_for(start, tmp_path, command):
    os.mkfifo(tmp_path / "go")
    process = start(command, "sh", "-c", "(env -i setsid sh -c 'cat go; sleep 2.5; echo whole > saved' &)")
    assert "the command has ended; waiting for sh" in process.stdout.readline()
    (tmp_path / "go").write_text("")
    process.communicate(timeout=60)
    assert (tmp_path / "saved").read_text() == "whole\n"


@pytest.mark.parametrize("command", ["diagnose", "exec"])
@pytest.mark.parametrize("then", ["true", "exec sleep 60"])
def test_ctrl_c_ends_the_descendants(start, tmp_path, command, then):
    process = start(command, "sh", "-c", f"{ESCAPE}; {then}")
    assert soon((tmp_path / "pid").exists)
    assert then != "true" or "waiting for" in process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 128 + signal.SIGINT
    assert not leftovers.is_alive(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("command", ["diagnose", "exec", "run"])
def test_no_descendant_survives_our_being_killed(start, tmp_path, command):
    process = start(command, "sh", "-c", f"{ESCAPE}; exec sleep 60")
    assert soon((tmp_path / "pid").exists)
    process.kill()
    assert soon(lambda: not leftovers.is_alive(int((tmp_path / "pid").read_text())))


def test_a_case_that_leaves_such_a_descendant_has_leaked_it(start, tmp_path):
    process = start("run", "sh", "-c", ESCAPE)
    said, _ = process.communicate(timeout=120)
    assert (process.returncode, "child" in said) == (1, True), said
    assert not leftovers.is_alive(int((tmp_path / "pid").read_text()))

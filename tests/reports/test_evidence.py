import ctypes
import json
import os
import re
import struct
import subprocess
import sys

import pytest

CASES = """
    import ctypes, sys

    @reproducer("ACME-001")
    def test_hang(worker, workers):
        def sleeper(gpu, rounds):
            gpu.hipFree(1)
        def spinner(gpu, rounds):
            gpu.hipFree(2)
        workers.spawn("by/stander").call(lambda gpu: print("standing by"))
        with under_test():
            worker.race(sleeper, spinner, rounds=1)

    @reproducer("ACME-002")
    def test_crash(worker):
        with under_test():
            worker.hipFree(3)

    @reproducer("ACME-003")
    def test_program(workers):
        with under_test():
            workers.run(["sh", "-c", "trap 'echo signalled' USR1; sleep 60 & wait"], deadline=2).wait()

    RUNS = []

    @reproducer("ACME-004")
    def test_sometimes(worker):
        RUNS.append(worker.hipMalloc(1))
        assert len(RUNS) != 2
"""
PLANT = """
    import ctypes, time
    def hipFree(real, pointer):
        if pointer == 1:
            time.sleep(60)
        elif pointer == 2:
            lock = ctypes.c_int(1)
            ctypes.CDLL(None).pthread_spin_init(ctypes.byref(lock), 0)
            for _ in range(2):
                ctypes.CDLL(None).pthread_spin_lock(ctypes.byref(lock))
        elif pointer == 3:
            ctypes.string_at(8)
        return real(pointer)
"""
QUICK = ("--device", "virtual", "--timeout-scale", "0.25")


@pytest.fixture(scope="module")
def cases(write_cases):
    return write_cases(CASES)


@pytest.fixture(scope="module")
def run(hip_regress, cases):
    variables = {"HSA_XNACK": "0", "HIP_API_TOKEN": "hunter2", "OTHER": "unrelated"}
    ids = ("ACME-001", "ACME-002", "ACME-003")
    return hip_regress("run", *ids, "--cases", cases, *QUICK, plant=PLANT, env=variables)


def read(run, id, name):
    return (run.out / id / name).read_text()


def deny_ptrace():
    """As a container's seccomp profile does."""
    ptrace = {"x86_64": 101, "aarch64": 117}[os.uname().machine]
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, ptrace), (0x06, 0, 0, 0x50001), (0x06, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0  # PR_SET_NO_NEW_PRIVS
    assert prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


def test_the_terminal_has_one_line_a_stuck_thread(run):
    first, second = (line for line in run.stdout.splitlines() if " s into " in line)
    assert "worker/1: asleep" in first and "hipFree(pointer=0x1)" in first
    assert "worker/2: spinning" in second and "hipFree(pointer=0x2)" in second
    assert "--rocm-log" in run.stdout


def test_a_hang_has_python_and_native_stacks_of_every_process(run):
    stacks = read(run, "ACME-001", "stacks.txt")
    assert "pthread_spin_lock" in stacks and "libhsa-runtime64.so" in stacks
    assert " spinner\n" in stacks and "== by/stander" in stacks


def test_the_files_cover_every_process(run):
    assert read(run, "ACME-001", "output-by-stander.txt") == "standing by\n"
    assert read(run, "ACME-001", "timeline.txt").count("-> never returned") == 2
    assert read(run, "ACME-001", "libraries.txt").count("libamdhip64.so") == 2
    assert read(run, "ACME-001", "vram.csv").splitlines()[-1].partition(",")[2].isdecimal()


def test_a_crash_has_its_signal_call_and_libraries(run):
    assert "crashes (SIGSEGV) in hipFree" in read(run, "ACME-002", "summary.txt")
    assert "in hipFree" in read(run, "ACME-002", "stacks.txt")
    assert re.search(r"crashed:\n#0 +\(C\) +\S+\.so\S*\+0x", read(run, "ACME-002", "stacks.txt"))
    libraries = read(run, "ACME-002", "libraries.txt")
    assert json.loads(read(run, "ACME-002", "environment.json"))["library"] in libraries
    assert "it had ended" in libraries


def test_a_hung_program_and_its_children_have_native_stacks(run):
    stacks = read(run, "ACME-003", "stacks.txt")
    assert "== descendant" in stacks
    assert re.search("#0 .*nanosleep", stacks)


def test_only_gpu_variables_are_recorded(run):
    everything = "".join(path.read_text() for path in run.out.rglob("*") if path.is_file())
    assert "HSA_XNACK" in everything and "hunter2" not in everything and "unrelated" not in everything


def test_the_recorded_command_runs_it_again(run):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    script = run.out / "ACME-002" / "rerun.sh"
    again = subprocess.run([script], env={**os.environ, "PATH": path}, capture_output=True, text=True)
    # Without the plant, the runtime refuses the made-up pointer.
    assert again.returncode == 125 and "it fails in another way: hipFree gives error" in again.stdout
    assert "again: HSA_XNACK=0 " in again.stdout


def test_without_ptrace_a_hang_has_less_and_says_so(hip_regress, cases):
    ids = ("ACME-001", "ACME-003")
    run = hip_regress("run", *ids, "--cases", cases, *QUICK, plant=PLANT, preexec_fn=deny_ptrace)
    assert "ptrace is denied" in run.stdout and "worker/2: spinning" in run.stdout
    stacks = read(run, "ACME-001", "stacks.txt")
    assert "in spinner" in stacks and "(C)" not in stacks
    processes = json.loads(read(run, "ACME-003", "evidence.json"))["processes"]
    assert processes and not any("signalled" in process["output"] for process in processes)
    assert "asleep" in read(run, "ACME-003", "stacks.txt")


def test_repeat_counts_failures_and_rocm_log_joins_the_evidence(hip_regress, cases):
    run = hip_regress(
        "run", "ACME-004", "--cases", cases, "--device", "virtual", "--repeat", "3", "--rocm-log"
    )
    assert run.status == 1 and "failed 1 of 3 runs" in run.stdout
    assert "hipMalloc" in read(run, "ACME-004", "output-worker.txt")
    assert "--rocm-log adds" not in run.stdout

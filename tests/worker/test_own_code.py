"""Forked children, and a user's own hip-python calls: all in one run of private cases."""

import json

import pytest

CASES = """
import contextlib, ctypes, mmap, os, sys, threading, time

def on_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()

@reproducer("OWN-001")
def test_timeline(worker):
    def own(gpu):
        from hip import hip
        from rocm.bindings.hip import hipFree
        _, pointer = hip.hipMalloc(4096)
        on_thread(lambda: hipFree(pointer))
        on_thread(lambda: gpu.hipGetDevice())
        hip.hipSetDevice(deviceId=99)
        try:
            hip.hipMalloc("big")
        except TypeError:
            pass
    def racer(gpu, rounds):
        from rocm.bindings import hip
        for _ in rounds:
            hip.hipGetDeviceCount()
    with under_test():
        worker.call(own)
        worker.race(racer, threads=2, rounds=1)
        worker.hsa_amd_ipc_memory_create(NULL, 4096)

@reproducer("OWN-002")
def test_busy_loop(worker):
    def loop():
        from hip import hip
        end = time.monotonic() + 2.5
        while time.monotonic() < end:
            hip.hipGetDevice()
            time.sleep(0.01)
    with under_test():
        worker.call(lambda gpu: on_thread(loop))

@reproducer("OWN-003")
@variants(how=["blocks", "polls"])
def test_hang(worker, how):
    def wait():
        from hip import hip
        while (hip.hipStreamSynchronize if how == "blocks" else hip.hipStreamQuery)(stream)[0]:
            time.sleep(0.001)
    stream = worker.hipStreamCreate()
    worker.hold(stream)
    with under_test():
        worker.call(lambda gpu: on_thread(wait))

@reproducer("OWN-004")
def test_crash(worker):
    def crash():
        from hip import hip
        hip.hipMemcpy(8, 16, 8, hip.hipMemcpyKind.hipMemcpyHostToHost)
    with under_test():
        worker.call(lambda gpu: on_thread(crash))

@reproducer("OWN-005")
@variants(through=["hip-python", "a description", "a constant"])
def test_missing(worker, through):
    def own(gpu):
        from hip import hip
        hip.hipMemGetHandleForAddressRange(0, 0, 0, hip.hipMemRangeHandleType(1), 0)
    with under_test():
        if through == "hip-python":
            worker.call(own)
        elif through == "a description":
            worker.hipMemGetHandleForAddressRange(NULL, 0)
        else:
            worker.hipMemCreate(2 * MiB, type=hipMemAllocationTypeUncached)

@reproducer("OWN-006")
@variants(where=["case", "function", "race"])
def test_misspelt(worker, where):
    with under_test():
        if where == "case":
            worker.hipMallocc(1)
        elif where == "function":
            worker.call(lambda gpu: gpu.hipMallocc(1))
        else:
            worker.race(lambda gpu, rounds: gpu.hipMallocc(1), rounds=1)

@reproducer("FORK-001")
def test_fork(worker):
    def child(gpu, buffer, byte):
        gpu.host_expect(buffer, MiB, 1)
        gpu.host_fill(buffer, MiB, byte)
        return os.getppid()
    buffer = worker.host_buffer(MiB, 1)
    with under_test():
        expect("parent", worker.fork(child, buffer, byte=2), equals=worker.pid)
        worker.host_expect(buffer, MiB, 1)
        worker.hipFree(worker.hipMalloc(MiB))

@reproducer("FORK-003")
def test_what_is_not_inherited(worker):
    def keep_from_children(gpu):
        sys.kept = mmap.mmap(-1, 64 * MiB)
        sys.kept.madvise(mmap.MADV_DONTFORK)
    def read(gpu):
        own = mmap.mmap(-1, 64 * MiB)
        return sys.kept[32 * MiB], len(own)
    worker.call(keep_from_children)
    with under_test():
        worker.fork(read)

@reproducer("FORK-002")
@variants(it=["catches", "errs", "thread errs", "crashes in a call", "crashes", "exits", "hangs", "raises"])
def test_child_fails(worker, it):
    def catch():
        with contextlib.suppress(Exception):
            expect("answer", 1, equals=2)
    def child(gpu):
        {
            "catches": catch,
            "thread errs": threading.Timer(0.05, gpu.hipSetDevice, [99]).start,
            "errs": lambda: gpu.hipSetDevice(99),
            "crashes in a call": lambda: gpu.hipMemPoolTrimTo(64, 0),
            "crashes": lambda: ctypes.string_at(8),
            "exits": lambda: sys.exit(0),
            "hangs": lambda: gpu.hipStreamSynchronize(stream),
            "raises": lambda: 1 / 0,
        }[it]()
    stream = worker.hipStreamCreate()
    if it == "hangs":
        worker.hold(stream)
    with under_test():
        worker.fork(child)
"""


@pytest.fixture(scope="module")
def run(hip_regress, write_cases):
    """A deadline is 1 s here, and twice that for a process that computes."""
    return hip_regress("run", "OWN", "FORK", "--cases", write_cases(CASES), "--timeout-scale", 0.2)


def test_own_calls_are_in_the_timeline_of_their_thread(run):
    evidence = json.loads((run.out / "OWN-001/evidence.json").read_text())
    calls = [(step["thread"], step["text"], step["result"]) for step in evidence["timeline"] if step["call"]]
    pointer = calls[1][2].removeprefix("pointer=")
    assert pointer.startswith("0x")
    assert calls[1:6] == [
        (0, "hipMalloc(size=4.0 KiB)", f"pointer={pointer}"),
        (1, f"hipFree(pointer={pointer})", "ok"),
        (1, "hipGetDevice()", "device=0"),
        (0, "hipSetDevice(deviceId=99)", "error 101 (hipErrorInvalidDevice)"),
        (0, "hipMalloc(<str>)", "raised TypeError"),
    ]
    assert sorted(calls[6:8]) == [
        (1, "hipGetDeviceCount()", "count=1"),
        (2, "hipGetDeviceCount()", "count=1"),
    ]
    assert (
        evidence["symptom"]
        == "hsa_amd_ipc_memory_create gives error 4097 (HSA_STATUS_ERROR_INVALID_ARGUMENT)"
    )


def test_own_calls_count_as_progress_and_are_named_in_a_hang_or_crash(run):
    assert run.outcomes["OWN-002"] == "passed"
    assert symptoms(run, "OWN-003") == {
        "blocks": ("hang", "hipStreamSynchronize"),
        "polls": ("hang", "hipStreamQuery"),
    }
    assert symptoms(run, "OWN-004") == {"": ("crash", "hipMemcpy", "SIGSEGV")}


def test_what_the_release_lacks_is_unsupported(run):
    assert [(variant["outcome"], variant["note"]) for variant in run.results["OWN-005"]["variants"]] == [
        ("unsupported", f"this runtime has no {name}")
        for name in (*["hipMemGetHandleForAddressRange"] * 2, "hipMemAllocationTypeUncached")
    ]


def test_unknown_method_suggests_the_near_name_and_how_to_make_the_call(run):
    variants = run.results["OWN-006"]["variants"]
    assert [variant["outcome"] for variant in variants] == ["error"] * 3
    for variant in variants:
        assert "did you mean hipMalloc?" in variant["note"] and "worker.call(function)" in variant["note"]


def test_forked_child_has_its_own_memory_and_returns_a_result(run):
    assert run.outcomes["FORK-001"] == "passed"


def test_forked_childs_own_memory_does_not_stand_in_for_what_it_lacks(run):
    assert symptoms(run, "FORK-003") == {"": ("crash", "read", "SIGSEGV")}


def test_forked_childs_failure_is_the_cases(run):
    assert symptoms(run, "FORK-002") == {
        "catches": ("wrong", "answer"),
        "thread errs": ("error", "hipSetDevice"),
        "errs": ("error", "hipSetDevice"),
        "crashes in a call": ("crash", "hipMemPoolTrimTo", "SIGSEGV"),
        "crashes": ("crash", "child", "SIGSEGV"),
        "exits": ("crash", "child", "exit 0"),
        "hangs": ("hang", "hipStreamSynchronize"),
        "raises": (),
    }
    raises = run.results["FORK-002"]["variants"][-1]
    assert raises["outcome"] == "error" and "ZeroDivisionError" in raises["note"]


def symptoms(run, id):
    found = {variant["name"]: variant["symptom"] or {} for variant in run.results[id]["variants"]}
    keys = ("kind", "call", "what", "signal")
    return {name: tuple(symptom[key] for key in keys if key in symptom) for name, symptom in found.items()}

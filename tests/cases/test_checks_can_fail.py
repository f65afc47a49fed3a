"""A fault planted under a real case, on a release where the case passes, is caught and named."""

import pytest


@pytest.fixture
def planted(hip_regress):
    def run(id, plant, *options):
        finished = hip_regress("run", id, *options, plant=plant)
        assert finished.status == 1, finished.stdout + finished.stderr
        assert finished.outcomes == {id: "regression"}
        return finished.results[id]["symptom"], finished.stdout

    return run


@pytest.mark.quick
def test_leak(planted):
    plant = "def hipIpcCloseMemHandle(real, pointer): return 0"
    symptom, shown = planted("IPC-001", plant, "--", "-k", "exits")
    assert (symptom["kind"], symptom["resource"], symptom["amount"]) == ("leak", "vram", 1 << 30)
    assert "1.0 GiB still held after hipIpcCloseMemHandle" in shown
    assert "ROCm before 6.2" in shown  # the nearest evidence


def test_hang(planted):
    plant = "import time\ndef hipIpcCloseMemHandle(real, pointer): time.sleep(1000)"
    symptom, _ = planted("IPC-004", plant, "--timeout-scale", "0.4")
    assert symptom == {"kind": "hang", "process": "consumer", "call": "hipIpcCloseMemHandle"}


@pytest.mark.quick
def test_crash(planted):
    symptom, _ = planted("IPC-004", "import ctypes\ndef hipIpcOpenMemHandle(real, *_): ctypes.string_at(8)")
    assert symptom == {
        "kind": "crash",
        "process": "consumer",
        "call": "hipIpcOpenMemHandle",
        "signal": "SIGSEGV",
    }


def test_crash_on_one_thread_of_a_race(planted):
    plant = """
        import os, threading
        def hipStreamSynchronize(real, stream):
            return os.abort() if threading.current_thread().name == "race-3" else real(stream)
    """
    symptom, _ = planted("POOL-001", plant)
    assert symptom == {
        "kind": "crash",
        "process": "worker",
        "call": "hipStreamSynchronize",
        "signal": "SIGABRT",
    }


@pytest.mark.quick
def test_one_wrong_byte(planted):
    plant = """
        import ctypes
        def hipMemcpy(real, destination, source, size, kind):
            code = real(destination, source, size, kind)
            if kind == 2 and WORKER == "producer":
                ctypes.memset(destination + 70001, 0xEE, 1)
            return code
    """
    symptom, _ = planted("IPC-004", plant)
    assert (symptom["kind"], symptom["process"], symptom["got"]) == (
        "wrong",
        "producer",
        "0xee at offset 70001",
    )


def test_kernel_that_never_runs(planted):
    symptom, _ = planted("IPC-004", "def hipModuleLaunchKernel(real, *_): return 0")
    assert (symptom["kind"], symptom["what"], symptom["process"]) == ("wrong", "bytes", "consumer")


def test_success_where_an_error_is_due(planted):
    symptom, _ = planted("IPC-002", "def hipIpcOpenMemHandle(real, *_): return 0")
    assert (symptom["kind"], symptom["what"], symptom["got"]) == ("wrong", "hipIpcOpenMemHandle", "success")


def test_code_that_hip_does_not_define(planted):
    symptom, _ = planted("IPC-002", "def hipIpcOpenMemHandle(real, *_): return 4242")
    assert (symptom["kind"], symptom["code"]) == ("error", 4242)

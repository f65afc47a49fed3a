"""Whose fault it is, for programs that run on real ROCm."""

import sys
import tarfile
import textwrap
from pathlib import Path

import pytest

SHARER = f"{sys.executable} {Path(__file__).parents[1] / 'diagnose/programs/sharer.py'}"
EXPORTS = """
    _, buffer = hip.hipMalloc(128 << 20)
    for _ in range(300):
        hip.hipFree(hip.hipMalloc(4096)[1])
    hip.hipIpcGetMemHandle(buffer)
    hip.hipFree(buffer)
"""


@pytest.fixture(scope="module")
def blame(diagnose, tmp_path_factory):
    def run(source, **settings):
        script = tmp_path_factory.mktemp("program") / "private_name.py"
        script.write_text(f"from hip import hip{textwrap.dedent(source)}")
        return diagnose(sys.executable, script, cwd=script.parent, **{"runtime": "7.2.4", **settings})

    return run


@pytest.fixture(scope="module")
def known(blame):
    return blame(EXPORTS)


def confirmed(done):
    return [match["id"] for match in done.diagnosis["matches"] if match["confirmed"]]


def test_a_known_bug_is_named_alone_with_its_line_and_its_steps(known):
    found = known.diagnosis
    assert (found["blame"], confirmed(known), len(found["matches"])) == ("rocm", ["IPC-011"], 1)
    assert (found["where"], found["steps"]) == ("private_name.py:6", 3)
    assert "the replay passes on ROCm 7.2.4 with legacy IPC" in known.stdout
    assert "private_name" not in (known.out / found["case"]).read_text()


def test_its_case_is_one_that_the_other_commands_take(known, hip_regress, ask, tmp_path):
    flags = ["DIAG-001", "--cases", known.out / "cases", "--device", "virtual"]
    ran = hip_regress("run", *flags, "--runtime", "7.2.4")
    assert (ran.status, ran.results["DIAG-001"]["symptom"]["kind"]) == (1, "leak")
    assert ask("bundle", ran.out, *flags[:3])[0] == 0
    assert "hipIpcGetMemHandle" in ask("export", *flags[:3])[1]
    assert ask("bundle", known.out, "DIAG-001", "-o", tmp_path / "report.tar.gz")[0] == 0
    with tarfile.open(tmp_path / "report.tar.gz") as archive:
        assert {"test_diag_001.py", "DIAG-001.cpp"} <= {Path(name).name for name in archive.getnames()}


@pytest.mark.exhaustive
def test_its_case_can_be_bisected(known, hip_regress):
    done = hip_regress("bisect", "DIAG-001", "--cases", known.out / "cases", "--device", "virtual")
    assert "6.4.3" in done.stdout and "7.2.4" in done.stdout, done.stdout + done.stderr


def test_a_failure_that_stays_where_the_known_bug_is_gone_is_a_new_bug(blame):
    plant = """
        exported = []
        def hipIpcGetMemHandle(real, handle, pointer):
            exported.append(pointer)
            return real(handle, pointer)
        def hipFree(real, pointer):
            return 0 if pointer in exported else real(pointer)
    """
    done = blame(EXPORTS, plant=plant)
    assert (done.diagnosis["blame"], done.diagnosis["matches"], done.diagnosis["steps"]) == ("rocm", [], 3)


def test_a_failure_that_a_replay_does_not_show_is_not_laid_to_rocm(blame):
    plant = "def hipIpcGetMemHandle(real, handle, pointer): return 0"
    done = blame(EXPORTS, plant=plant)
    assert (done.diagnosis["blame"], confirmed(done), done.diagnosis["case"]) == ("unknown", [], None)


def test_a_broken_rule_is_the_programs_fault_though_a_bug_has_the_same_symptom(blame):
    done = blame("""
        _, stream = hip.hipStreamCreate()
        hip.hipStreamBeginCapture(stream, hip.hipStreamCaptureMode.hipStreamCaptureModeGlobal)
        hip.hipMallocAsync(1 << 20, stream)
        _, executable = hip.hipGraphInstantiateWithFlags(hip.hipStreamEndCapture(stream)[1], 0)
        for _ in range(2):
            if int(hip.hipGraphLaunch(executable, stream)[0]):
                raise SystemExit(1)
    """)
    found = done.diagnosis
    assert (found["blame"], found["rule"], found["where"]) == (
        "program",
        "relaunch-before-free",
        "private_name.py:7",
    )
    assert not found["matches"] and "workaround" not in done.stdout


def test_misuse_that_hip_accepts_is_no_all_clear(blame):
    done = blame(
        """
        _, buffer = hip.hipMallocAsync(1 << 20, 0)
        hip.hipFreeAsync(buffer, 0)
        hip.hipMemsetAsync(buffer, 0, 64, 0)
    """,
        runtime="6.4.3",
    )
    assert (done.status, done.diagnosis["blame"], done.diagnosis["rule"]) == (1, "program", "use-after-free")


def test_a_leak_that_an_exporters_end_hides_is_shown_by_a_replay(blame):
    done = blame(
        """
        import os
        from ctypes import CDLL, Structure, byref, c_char, c_size_t, c_void_p
        class Handle(Structure):
            _fields_ = [("data", c_char * 64)]
        lib, buffer, handle = CDLL("libamdhip64.so"), c_void_p(), Handle()
        there, back = os.pipe(), os.pipe()
        if not os.fork():
            lib.hipMalloc(byref(buffer), c_size_t(96 << 20))
            lib.hipIpcGetMemHandle(byref(handle), buffer)
            os.write(there[1], handle)
            raise SystemExit(os.read(back[0], 1) and 0)
        lib.hipIpcOpenMemHandle(byref(buffer), Handle.from_buffer_copy(os.read(there[0], 64)), 1)
        lib.hipIpcCloseMemHandle(buffer)
        os.write(back[1], b"x")
        os.wait()
        lib.hipFree(c_void_p(int(hip.hipMalloc(4096)[1])))
    """,
        runtime="6.1.0",
    )
    assert (done.status, confirmed(done), "No hang" in done.stdout) == (1, ["IPC-001"], False)


def test_a_mode_that_was_relaxed_and_restored_is_no_known_bug(blame):
    done = blame("""
        from ctypes import CDLL, byref, c_int
        mode, streams = c_int(2), [hip.hipStreamCreateWithFlags(flags)[1] for flags in (0, 1)]
        hip.hipStreamBeginCapture(streams[0], hip.hipStreamCaptureMode.hipStreamCaptureModeGlobal)
        for _ in range(2):
            CDLL("libamdhip64.so").hipThreadExchangeStreamCaptureMode(byref(mode))
        raise SystemExit(int(hip.hipMallocAsync(1 << 20, streams[1])[0]) and 1)
    """)
    assert (done.diagnosis["blame"], done.diagnosis["rule"]) == ("program", "forbidden-in-capture")


def test_a_death_test_is_no_symptom(blame):
    done = blame("""
        import os
        if not os.fork():
            hip.hipMalloc(4096)
            os.abort()
        os.wait()
        hip.hipMalloc(4096)
    """)
    assert (done.status, done.diagnosis["blame"]) == (0, None)


def test_a_set_up_gets_its_cure_and_no_other_advice(diagnose):
    done = diagnose("sh", "-c", f"{SHARER} export buffer", runtime="6.4.3", flags=["--driver", "mainline"])
    assert (done.diagnosis["blame"], done.diagnosis["setup"]["name"]) == ("setup", "legacy-ipc-on-mainline")
    assert "cure:" in done.stdout and "workaround" not in done.stdout

"""`diagnose` as a process among others: its streams, signals and files, `--pid`, and `bundle`."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tarfile

import psutil
import pytest

from hip_regress._wire.leftovers import is_alive

COMMAND = [sys.executable, "-m", "hip_regress"]


@contextlib.contextmanager
def waiting(*words):
    """The command, once its scene has said that it waits, and that scene's process."""
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, *map(str, words)], stdin=pipe, stdout=pipe, text=True) as process:
        try:
            assert process.stdout.readline() == "waiting\n"
            family = psutil.Process(process.pid).children(recursive=True)
            yield process, next(process.pid for process in family if process.name() == "scenes")
        finally:
            process.kill()


@pytest.fixture(scope="module")
def leak(diagnose, scenes):
    return diagnose(scenes, "map-and-release", runtime="6.1.0")


def test_the_folder_has_the_diagnosis_and_the_usual_evidence(leak):
    assert (leak.diagnosis["format"], leak.symptom["kind"]) == (1, "leak")
    best = leak.diagnosis["matches"][0]
    assert (best["id"], best["confirmed"]) == ("VMM-008", True)
    assert "hipMemCreate(size=256.0 MiB" in (leak.out / "evidence/timeline.txt").read_text()
    assert "libamdhip64" in (leak.out / "evidence/libraries.txt").read_text()
    assert (
        "diagnose --device=virtual --runtime=6.1.0 --gpus=1 -- "
        in (leak.out / "evidence/rerun.sh").read_text()
    )


def test_an_earlier_diagnosis_is_not_overwritten(leak, ask):
    status, said = ask("diagnose", "--out", leak.out, "--", "true")
    assert (status, "choose a new folder" in said) == (2, True)


def test_a_bundle_has_no_local_path(leak, scenes, ask, tmp_path):
    status, said = ask("bundle", leak.out, "-o", tmp_path / "report.tar.gz")
    assert status == 0, said
    with tarfile.open(tmp_path / "report.tar.gz") as archive:
        files = {member.name: archive.extractfile(member).read().decode() for member in archive}
    assert "512.0 MiB still held after hipMemRelease" in files["diagnosis/issue.md"]
    assert "This is VMM-008, a known bug" in said
    assert files["diagnosis/issue.md"].startswith(
        "# [Issue]: hipMemRelease never frees the allocation's VRAM"
    )
    assert (
        "```cpp\nvoid steps() {" in files["diagnosis/issue.md"] and "main(" not in files["diagnosis/issue.md"]
    )
    assert "rocmemory.cpp" in files["diagnosis/issue.md"]
    assert "hip-regress run DIAG-001 --device virtual" in files["diagnosis/cases/rerun.sh"]
    assert "not from AMD hardware" in files["diagnosis/issue.md"]
    assert "hipMemUnmap" in files["diagnosis/evidence/timeline.txt"]
    for path in (scenes.parent, leak.out, os.path.expanduser("~/")):
        assert not [name for name, text in files.items() if str(path) in text]


@pytest.mark.parametrize(
    ("text", "refusal"), [("{", "is damaged"), ('{"format": 1, "symptom": null}', "no failure to report")]
)
def test_a_bundle_needs_a_symptom(ask, tmp_path, text, refusal):
    (tmp_path / "diagnosis.json").write_text(text)
    status, said = ask("bundle", tmp_path)
    assert (status, refusal in said) == (2, True)


def test_the_program_has_our_streams(diagnose):
    run = diagnose("sh", "-c", "cat; echo said >&2; exit 7", input="typed\n")
    typed, *_ = run.stdout.splitlines()
    assert (typed, run.stderr, run.diagnosis["exit_status"]) == ("typed", "said\n", 7)
    assert (run.status, "No verdict: no HIP call was seen" in run.stdout) == (3, True)


def test_sigterm_reaches_the_program_and_gets_a_report(scenes):
    with waiting("diagnose", "--device", "virtual", "--", scenes, "poll-for-input") as (process, pid):
        process.terminate()
        report = process.stdout.read()
        assert process.wait() == 128 + signal.SIGTERM
    assert "poll_for_input()" in report
    assert "died of SIGTERM" in report
    assert not is_alive(pid)


def test_a_stuck_process_is_named_and_left_running(scenes, ask, tmp_path):
    with waiting("exec", "--runtime", "7.2.4", "--", scenes, "stuck-callback") as (process, pid):
        status, said = ask("diagnose", "--pid", process.pid, "--timeout-scale", "0.2", "--out", tmp_path)
        assert psutil.Process(pid).status() in (psutil.STATUS_SLEEPING, psutil.STATUS_RUNNING)
    diagnosis = json.loads((tmp_path / "diagnosis.json").read_text())
    assert status == 1, said
    assert diagnosis["symptom"] == {"kind": "hang", "process": "scenes", "call": "hipStreamSynchronize"}
    assert diagnosis["environment"]["rocm_version"] == "7.2.4"
    assert "wait_for_callback" in (tmp_path / "evidence/stacks.txt").read_text()


def test_an_idle_process_is_not_hung_and_does_not_notice(scenes, ask):
    with waiting("exec", "--", scenes, "poll-for-input") as (process, pid):
        status, said = ask("diagnose", "--pid", pid)
        assert process.communicate("go\n")[0] == "epoll_wait gave 1\n"
    assert (status, "no thread is in a HIP call" in said) == (0, True)


@pytest.mark.parametrize(("pid", "refusal"), [(2**30, "no such process"), (None, "has loaded HIP")])
def test_a_process_without_hip_is_refused(ask, pid, refusal):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as cat:
        status, said = ask("diagnose", "--pid", pid or cat.pid)
    assert (status, refusal in said) == (2, True)


def test_a_stuck_process_is_judged_by_its_own_rocm_whatever_is_named(scenes, hip_regress, tmp_path):
    with waiting("exec", "--runtime", "6.1.0", "--", scenes, "stuck-callback") as (_, pid):
        flags = "--device", "virtual", "--runtime", "6.4.3", "--timeout-scale", "0.2", "--out", tmp_path
        done = hip_regress("diagnose", "--pid", pid, *flags)
    stack = json.loads((tmp_path / "diagnosis.json").read_text())["environment"]
    assert (done.status, stack["rocm_version"], stack["hip_version"][:3]) == (1, "6.1.0", "6.1")

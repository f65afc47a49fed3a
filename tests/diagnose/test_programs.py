import pytest

QUICK = ("--timeout-scale", "0.1")  # so a call that stands still for a second is a hang


def test_a_leak_is_memory_that_was_given_back(diagnose, scenes):
    run = diagnose(scenes, "map-and-release", runtime="6.1.0")
    assert run.symptom["kind"] == "leak"
    assert (run.symptom["amount"], run.symptom["after"]) == (512 << 20, "hipMemRelease")
    assert "hipMemCreate(size=256.0 MiB" in (run.out / "evidence/timeline.txt").read_text()


def test_a_leak_is_followed_between_processes(diagnose, scenes):
    run = diagnose(scenes, "close-import", runtime="6.1.0")
    assert (run.symptom["kind"], run.symptom["after"]) == ("leak", "hipIpcCloseMemHandle")


@pytest.mark.parametrize(
    ("scene", "runtime", "own"),
    [
        ("hold-memory", "7.2.4", "306.0 MiB from hipMalloc, 256.0 MiB kept by its pools"),
        ("keep-import", "6.4.3", "256.0 MiB from hipIpcOpenMemHandle"),
    ],
)
def test_what_a_program_holds_is_its_own(diagnose, scenes, scene, runtime, own):
    run = diagnose(scenes, scene, runtime=runtime)
    assert run.symptom is None
    assert own in run.stdout


def test_a_program_that_is_idle_or_slow_is_not_hung(diagnose, scenes):
    script = '"$0" idle & "$0" slow-callback & "$0" slow-exit & wait'
    run = diagnose("sh", "-c", script, scenes, options=QUICK)
    assert (run.symptom, run.diagnosis["exit_status"]) == (None, 0)


def test_a_hang_has_its_call_and_stack(diagnose, scenes):
    run = diagnose(scenes, "stuck-callback", options=QUICK)
    assert (run.symptom["kind"], run.symptom["call"]) == ("hang", "hipStreamSynchronize")
    assert run.diagnosis["matches"] == []
    assert "wait_for_callback" in run.stdout


def test_a_crash_in_a_child_has_its_call_and_stack(diagnose, scenes):
    run = diagnose(scenes, "crash-in-a-child", runtime="7.2.4")
    assert run.symptom == {
        "kind": "crash",
        "process": "scenes",
        "call": "hipStreamCreate",
        "signal": "SIGSEGV",
    }
    assert "#0  (C)      libamdhip64" in run.stdout
    assert "crash_in_a_child()" in (run.out / "evidence/stacks.txt").read_text()


def test_a_programs_own_crash_is_not_laid_to_another_threads_call(diagnose, scenes):
    run = diagnose(scenes, "crash-beside-a-call")
    assert run.symptom == {"kind": "crash", "process": "scenes", "signal": "SIGSEGV"}
    assert run.diagnosis["matches"] == []
    assert "my_own_bug()" in run.stdout


def test_a_failed_call_is_seen_through_hip_python(diagnose):
    run = diagnose("python", "-c", "from hip import hip; hip.hipSetDevice(99)", runtime="6.0.2")
    assert (run.symptom["call"], run.symptom["code"]) == ("hipSetDevice", 101)
    assert "hipSetDevice(device=99)" in run.stdout


def test_answers_and_retries_are_no_failures(diagnose, scenes):
    run = diagnose(scenes, "ask-and-retry")
    assert run.symptom is None
    assert "and then succeeded" in run.stdout

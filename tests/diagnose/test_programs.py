"""What `diagnose` makes of programs that run on real ROCm releases."""

import subprocess
import sys
from pathlib import Path

import pytest

from hip_regress import Crash, Error, Hang, Leak, MiB

pytestmark = pytest.mark.slow

QUICK = 0.2  # so a call that stands still for a second is a hang


@pytest.mark.parametrize(
    ("scene", "runtime", "amount", "after"),
    [
        ("map-and-release", "6.1.0", 512 * MiB, "hipMemRelease"),
        ("close-import", "6.1.0", 256 * MiB, "hipIpcCloseMemHandle"),
        ("close-import", "7.2.4", 256 * MiB, "hipIpcCloseMemHandle"),
    ],
)
def test_a_leak_is_memory_that_was_given_back(watch, scenes, scene, runtime, amount, after):
    symptom, _ = watch(scenes, scene, runtime=runtime)
    assert Leak("vram").matches(symptom)
    assert (symptom.amount, symptom.after) == (pytest.approx(amount, abs=8 * MiB), after)


@pytest.mark.parametrize("scene", ["map-and-release", "close-import"])
def test_the_same_programs_are_sound_where_rocm_is(watch, scenes, scene):
    symptom, report = watch(scenes, scene, runtime="6.4.3")
    assert symptom is None
    assert "No hang, crash, failed call, leak or misuse" in report


@pytest.mark.parametrize(
    ("scene", "own"),
    [
        ("hold-memory", "306.0 MiB from hipMalloc, 256.0 MiB kept by its pools"),
        ("keep-import", "256.0 MiB from hipIpcOpenMemHandle"),
    ],
)
def test_what_a_program_holds_is_its_own(watch, scenes, scene, own):
    symptom, report = watch(scenes, scene, runtime="7.2.4")
    assert symptom is None
    assert own in report


def test_a_program_that_is_idle_or_slow_is_not_hung(watch, scenes):
    script = '"$0" idle & "$0" slow-callback & "$0" slow-exit & wait'
    symptom, report = watch("sh", "-c", script, scenes, scale=QUICK)
    assert symptom is None
    assert "exited with status 0" in report


@pytest.mark.parametrize("scene", ["flag-set-late", "flag-set-by-the-gpu", "counting-callback"])
def test_waiting_for_work_that_gets_on_is_no_hang(watch, scenes, scene):
    symptom, report = watch(scenes, scene, scale=QUICK)
    assert symptom is None
    assert "exited with status 0" in report


def test_a_slow_program_that_runs_out_of_time_is_not_hung(watch, scenes):
    symptom, report = watch(scenes, "slower-callback")
    assert symptom is None
    assert "died of SIGALRM" in report


def test_a_hang_has_each_threads_call_and_stack(watch, scenes):
    symptom, report = watch(scenes, "stuck-callback", scale=QUICK)
    assert Hang("hipStreamSynchronize").matches(symptom)
    assert "scenes.cpp:" in report
    assert "in a host function of the program's" in report


@pytest.mark.parametrize("scene", ["watchdog", "slow-death"])
def test_a_hang_is_seen_though_a_watchdog_ends_it_first(watch, scenes, scene):
    symptom, report = watch(scenes, scene, scale=4)
    assert Hang("hipStreamSynchronize").matches(symptom)
    assert "Crash" not in report


def test_a_crash_in_a_child_has_its_call_and_stack(watch, scenes):
    symptom, report = watch(scenes, "crash-in-a-child", runtime="7.2.4")
    assert symptom == Crash("hipStreamCreate", "SIGSEGV", process="scenes")
    assert "#0  (C)      libamdhip64" in report
    assert "crash_in_a_child()" in report


def test_a_programs_own_crash_is_not_laid_to_another_threads_call(watch, scenes):
    symptom, report = watch(scenes, "crash-beside-a-call")
    assert symptom == Crash(signal="SIGSEGV", process="scenes")
    assert "my_own_bug()" in report


def test_a_crash_for_want_of_stack_is_seen_in_a_child_too(watch, scenes):
    symptom, report = watch("sh", "-c", '"$0" overflow; true', scenes)
    assert symptom == Crash(signal="SIGSEGV", process="scenes")
    assert "recurse(int)" in report


def test_a_crash_that_python_handles_first_keeps_its_place(watch):
    script = "import ctypes; ctypes.CDLL('libamdhip64.so').hipStreamCreate(8)"
    symptom, report = watch(sys.executable, "-X", "faulthandler", "-c", script)
    assert Crash("hipStreamCreate", "SIGSEGV").matches(symptom)
    assert "#0  (C)      libamdhip64" in report
    assert "(Python) <string>:1" in report


@pytest.mark.parametrize(
    ("child", "is_seen"),
    [("ctypes.string_at(int(pinned), 1)", True), ("os.execlp('sh', 'sh', '-c', 'kill -SEGV $$')", False)],
)
def test_a_forked_childs_crash_counts_until_it_becomes_another_program(watch, child, is_seen):
    script = "import ctypes, os; from hip import hip; _, pinned = hip.hipHostMalloc(65536, 0); "
    symptom, _ = watch(sys.executable, "-c", f"{script} os.wait() if os.fork() else {child}")
    assert Crash(signal="SIGSEGV").matches(symptom) if is_seen else symptom is None


def test_a_failed_call_is_seen_through_hip_python(watch):
    script = "from hip import hip; exit(hip.hipSetDevice(9)[0])"
    symptom, report = watch(sys.executable, "-c", script, runtime="6.0.2")
    assert Error("hipSetDevice", 101).matches(symptom)
    assert "hipSetDevice(device=9)" in report


def test_answers_and_retries_are_no_failures(watch, scenes):
    symptom, report = watch(scenes, "ask-and-retry")
    assert symptom is None
    assert "Handled by the program: hipMalloc(size=40.0 GiB) gives error 2" in report


def test_a_child_has_failed_by_its_own_status(watch, scenes):
    symptom, report = watch(scenes, "fail-in-a-child")
    assert Error("hipFree").matches(symptom)
    assert "Handled by the program: hipSetDevice(device=9)" in report


@pytest.mark.parametrize(("then", "amount"), [("work", 256 * MiB), ("look", 256 * MiB), ("clean-up", None)])
def test_a_leak_counts_though_it_is_cleaned_up_unless_that_is_all_that_follows(watch, scenes, then, amount):
    symptom, _ = watch(scenes, f"shrink-and-{then}", runtime="7.2.4")
    assert (symptom and symptom.amount) == (amount and pytest.approx(amount, abs=8 * MiB))


def test_the_runtimes_files_leak_only_for_events_that_were_destroyed(watch, scenes):
    assert watch(scenes, "keep-events")[0] is None
    assert watch(scenes, "destroy-some-events", runtime="7.2.4")[0] is None
    assert (
        str(watch(scenes, "destroy-some-events")[0]) == "at least 4 files left behind after hipEventDestroy"
    )


@pytest.mark.parametrize(
    ("scene", "call"),
    [
        ("flag-never-set", "hipStreamSynchronize"),
        ("polling-callback", "hipStreamSynchronize"),
        ("wait-for-each-other", None),
    ],
)
def test_waiting_for_what_nothing_can_do_is_a_hang(watch, scenes, scene, call):
    symptom, _ = watch(scenes, scene, scale=QUICK)
    assert (type(symptom), symptom.call) == (Hang, call)


def test_a_crash_at_exit_is_laid_to_whoever_called_through_the_bad_pointer(watch, scenes):
    symptom, report = watch("env", "MALLOC_PERTURB_=165", scenes, "exit-with-a-mapping", runtime="6.4.3")
    assert Crash("exit", "SIGSEGV").matches(symptom)
    assert "while the runtime was shutting down" in report
    symptom, report = watch(scenes, "own-crash-at-exit")
    assert symptom == Crash(signal="SIGSEGV", process="scenes")
    assert "jump_wildly()" in report


@pytest.fixture(scope="module")
def hoarder(tmp_path_factory):
    library, source = (
        tmp_path_factory.mktemp("hoarder") / "hoarder.so",
        Path(__file__).parent / "programs/hoarder.cpp",
    )
    subprocess.run(["g++", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    return library


@pytest.mark.parametrize(
    ("scene", "leak"),
    [
        ("export-small-buffers", "at least 3 file descriptors still held after hipFree"),
        ("pin-and-free", "at least 64.0 MiB of host memory still held after hipHostFree"),
    ],
)
def test_descriptors_and_pinned_pages_leak_if_the_runtime_keeps_them(watch, scenes, hoarder, scene, leak):
    assert watch(scenes, scene, runtime="7.2.4")[0] is None
    preloading = "sh", "-c", 'LD_PRELOAD="$0:$LD_PRELOAD" exec "$@"', hoarder
    assert str(watch(*preloading, scenes, scene, runtime="7.2.4")[0]) == leak

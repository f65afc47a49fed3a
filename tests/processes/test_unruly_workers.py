import atexit
import gc
import os
import select
import signal
import sys
import time
from dataclasses import replace

import psutil
import pytest

from benchmarks.runs import is_alive
from hip_regress import Crash, Hang, Leak, MiB, Wrong, under_test


@pytest.fixture
def run(testbed, observed):
    """Runs `steps(worker)`, with a deadline of about a second."""
    hasty = replace(testbed, timeout_scale=0.25)
    return lambda steps: observed(hasty, lambda session: steps(session.spawn("w")))


def test_stopped_worker_is_an_error_not_a_hang(run):
    def steps(worker):
        worker.hipMalloc(MiB)
        os.kill(worker.pid, signal.SIGSTOP)
        worker.hipMalloc(MiB)

    assert "suspended" in run(steps).error


@pytest.mark.quick
def test_worker_killed_from_outside_is_an_error_not_a_crash(run):
    seen = run(lambda worker: worker.call(lambda gpu: os.kill(os.getpid(), signal.SIGKILL)))
    assert "killed from outside by SIGKILL" in seen.error


def test_flood_of_output_is_cut_and_is_no_progress(run):
    def flood(gpu):
        while True:
            os.write(1, b"x" * 65536)

    seen = run(lambda worker: worker.call(flood))
    assert seen.symptom == Hang("flood", process="w")
    output = seen.evidence["processes"][0]["output"]
    assert len(output) < MiB
    assert "of output cut]" in output


@pytest.mark.quick
def test_death_in_mid_message_is_a_crash(run):
    def half_a_reply(gpu):
        server = next(thing for thing in gc.get_objects() if type(thing).__name__ == "Server")
        os.write(server._channel.fileno(), b"\xff\x00\x00\x00half")
        os._exit(7)

    assert run(lambda worker: worker.call(half_a_reply)).symptom == Crash(
        "half_a_reply", "exit 7", process="w"
    )


@pytest.mark.quick
def test_hang_while_exiting(run):
    seen = run(lambda worker: worker.call(lambda gpu: bool(atexit.register(time.sleep, 1000))))
    assert (seen.symptom, seen.under_test) == (Hang("exit", process="w"), False)


def test_exit_status_is_checked_after_the_case(run):
    seen = run(lambda worker: worker.call(lambda gpu: bool(atexit.register(os._exit, 3))))
    assert seen.symptom == Crash("exit", "exit 3", process="w")


def test_child_that_left_the_session_is_reported_and_killed(run):
    children = []

    def fork(gpu):
        if (child := os.fork()) == 0:
            os.setsid()
            time.sleep(1000)
        return child

    seen = run(lambda worker: children.append(psutil.Process(worker.call(fork))))
    assert Leak("children").matches(seen.symptom)
    assert not [child for child in children if is_alive(child)]


def test_forked_child_does_not_answer_for_its_parent(run):
    def fork(gpu):
        if child := os.fork():
            os.waitpid(child, 0)
        return os.getpid()

    def steps(worker):
        assert worker.call(fork) == worker.pid

    assert run(steps).state == "correct"


def test_race_that_outlasts_the_deadline_but_progresses_is_no_hang(run):
    def thread(gpu, rounds):
        for _ in rounds:
            time.sleep(0.3)
            gpu.hipGetDevice()

    assert run(lambda worker: worker.race(thread, threads=2, rounds=8)).state == "correct"


def test_busy_threads_do_not_hide_a_stuck_main_thread(run):
    def chatter(gpu, rounds):
        for _ in rounds:
            time.sleep(0.01)
            gpu.hipGetDevice()

    def steps(worker):
        stream = worker.hipStreamCreate()
        worker.hold(stream)
        with worker.meanwhile(chatter):
            worker.hipStreamSynchronize(stream)

    assert Hang("hipStreamSynchronize").matches(run(steps).symptom)


def test_long_trace_keeps_both_ends_and_says_that_it_was_cut(run):
    def thread(gpu, rounds):
        gpu.hipGetDeviceCount()
        for _ in rounds:
            gpu.hipGetDevice()
        gpu.hipSetDevice(99)

    timeline = run(lambda worker: worker.race(thread, rounds=5000)).evidence["timeline"]
    texts = [step["text"] for step in timeline if step["thread"] == 1]
    assert (texts[0], texts[-1]) == ("hipGetDeviceCount()", "hipSetDevice(device=99)")
    assert f"[{5002 - len(texts) + 1} calls cut]" in texts


def test_error_that_follows_a_peers_killing_is_not_the_runtimes(testbed, observed):
    def case(session):
        producer, consumer = session.spawn("producer"), session.spawn("consumer")
        handle = producer.hipIpcGetMemHandle(producer.hipMalloc(4 * MiB))
        os.kill(producer.pid, signal.SIGKILL)
        select.select([os.pidfd_open(producer.pid)], [], [])
        consumer.hipIpcOpenMemHandle(handle)

    assert "producer was killed from outside" in observed(testbed, case).error


def test_crash_of_an_idle_worker_is_noticed(testbed, observed):
    def case(session):
        first, second = session.spawn("first"), session.spawn("second")
        with under_test():
            second.call(lambda gpu, pid: (os.kill(pid, signal.SIGSEGV), time.sleep(2)), first.pid)

    seen = observed(testbed, case)
    assert (seen.symptom, seen.under_test) == (Crash(None, "SIGSEGV", process="first"), True)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (lambda worker: worker.hipMalloc("big"), "hipMalloc(size) cannot take ('big',)"),
        (lambda worker: worker.hipMalloc(), "lacks its argument 'size'"),
        (lambda worker: (worker.exit(), worker.hipMalloc(MiB)), "uses w after it has ended"),
        (lambda worker: worker.call(lambda gpu: 1 / 0), "ZeroDivisionError"),
        (lambda worker: worker.call(lambda gpu: worker.pid), "its `gpu` argument"),
        (lambda worker: worker.call(lambda gpu: sys.stdout), "cannot be sent back"),
    ],
)
def test_mistake_in_a_case_is_an_error_not_a_regression(run, steps, words):
    assert words in run(steps).error


@pytest.mark.parametrize(
    ("script", "symptom"),
    [
        ("echo ready; read line; test $line = go", None),
        ("echo ready; read line; exit 4", Wrong("exit status", expected="0", got="4", process="p")),
        ("echo ready; read line; kill -SEGV $$", Crash(None, "SIGSEGV", process="p")),
        ("echo ready; sleep 1000", Hang(process="p")),
        ("true", Wrong("output", expected="'ready'", got="its end", process="p")),
    ],
)
@pytest.mark.quick
def test_supervised_program(testbed, observed, script, symptom):
    def case(session):
        program = session.run(["sh", "-c", script], "p", {}, deadline=0.5)
        program.wait_for("ready")
        program.send("go")

    seen = observed(testbed, case)
    assert (seen.symptom, seen.error) == (symptom, None)

"""A deadlock is declared early only where it is proved. Each pause here outlasts a proof several times."""

import ctypes
import json
import mmap
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from hip_regress import NULL, MiB
from hip_regress._devices.base import Needs
from hip_regress._session.session import Session

PAUSE = 1.0


@pytest.fixture
def run(testbed, observed):
    return lambda case: observed(testbed, case)


def warm(session, name="w"):
    worker = session.spawn(name)
    worker.write(worker.hipMalloc(MiB), MiB, 1)
    return worker


def sleep_until(arrange):
    """Sleeps with no time limit, until what `arrange(wake)` set up calls `wake`."""
    lock = threading.Lock()
    lock.acquire()
    arrange(lambda *_: lock.release())
    lock.acquire()


def sleep_until_signalled(gpu):
    sleep_until(lambda wake: signal.signal(signal.SIGUSR2, wake))


@pytest.mark.parametrize("options", [(), ("-n", 2)])
def test_sleeper_beside_an_idle_peer_and_a_blocked_queue_is_deadlocked(hip_regress, write_cases, options):
    source = """
        import threading

        @reproducer("ACME-001")
        def test_stuck(worker, producer):
            def stuck(gpu):
                threading.Event().wait()

            producer.hold(stream := producer.hipStreamCreate())
            producer.hipMemsetAsync(producer.hipMalloc(MiB), 0, MiB, stream)
            worker.call(stuck)
    """
    job = ["run", "ACME", "--cases", write_cases(source), "--device", "virtual", "--timeout-scale", 10]
    finished = hip_regress(*job, *options)
    evidence = json.loads(next(finished.out.rglob("evidence.json")).read_text())
    assert evidence["symptom"] == "worker hangs in stuck"
    assert any("is deadlocked" in step["text"] for step in evidence["timeline"])
    assert "stuck" in evidence["processes"][0]["stacks"]


def timed_wait(gpu):
    threading.Event().wait(PAUSE)


def sleeping_thread(gpu):
    sleep_until(lambda wake: threading.Thread(target=lambda: (time.sleep(PAUSE), wake())).start())


def interval_timer(gpu):
    sleep_until(lambda wake: (signal.signal(signal.SIGALRM, wake), signal.setitimer(0, PAUSE)))


def posix_timer(gpu):
    def arrange(wake):
        signal.signal(signal.SIGUSR2, wake)
        rt, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
        event = (ctypes.c_int * 16)(0, 0, signal.SIGUSR2)
        assert rt.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)) == 0
        assert rt.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, int(PAUSE), 0), None) == 0

    sleep_until(arrange)


def descendant(gpu):
    child = subprocess.Popen(["sh", "-c", f"sleep {PAUSE}; kill -USR2 {os.getpid()}"])
    sleep_until_signalled(gpu)
    child.wait()


@pytest.mark.parametrize("pause", [timed_wait, sleeping_thread, interval_timer, posix_timer, descendant])
def test_worker_that_will_be_woken_is_not_deadlocked(run, pause):
    assert run(lambda session: warm(session).call(pause)).state == "correct"


def test_peer_at_work_may_wake_it(run):
    def case(session):
        worker, peer = warm(session), warm(session, "peer")
        peer.call(lambda gpu, pid: threading.Timer(PAUSE, os.kill, (pid, signal.SIGUSR2)).start(), worker.pid)
        worker.call(sleep_until_signalled)

    assert run(case).state == "correct"


def test_thread_of_the_case_may_wake_it(run):
    def case(session):
        worker = warm(session)
        waker = threading.Timer(PAUSE, os.kill, (worker.pid, signal.SIGUSR2))
        waker.start()
        worker.call(sleep_until_signalled)
        waker.join()

    assert run(case).state == "correct"


@pytest.mark.parametrize("detached", [False, True])
def test_process_that_the_case_started_may_wake_it(run, detached):
    def case(session):
        worker = warm(session)
        with subprocess.Popen(
            ["sh", "-c", f"sleep {PAUSE}; kill -USR2 {worker.pid}"], start_new_session=detached
        ):
            worker.call(sleep_until_signalled)

    assert run(case).state == "correct"


def test_stranger_may_post_a_shared_semaphore(run, tmp_path):
    def wait(gpu, path):
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            libc, semaphore = ctypes.CDLL(None), ctypes.addressof(ctypes.c_char.from_buffer(memory))
            libc.sem_init(ctypes.c_void_p(semaphore), 1, 0)
            libc.sem_wait(ctypes.c_void_p(semaphore))

    def case(session):
        worker, path = warm(session), tmp_path / "semaphore"
        path.write_bytes(bytes(64))
        post = (
            f"import time, hip_regress._wire.gates as g; time.sleep({PAUSE}); g.open_from_outside('{path}')"
        )
        worker.call(lambda gpu: None)
        subprocess.run(["setsid", "--fork", sys.executable, "-c", post], check=True)  # so it is no child
        worker.call(wait, path)

    assert run(case).state == "correct"


def test_stopped_peer_is_no_proof(testbed, observed):
    def case(session):
        worker, peer = session.spawn("w"), session.spawn("peer")
        session.meet_workers()
        os.kill(peer.pid, signal.SIGSTOP)
        worker.call(lambda gpu: threading.Event().wait())

    assert "suspended" in observed(replace(testbed, timeout_scale=0.25), case).error


def test_queues_do_not_rest_while_a_kernel_runs(testbed, tmp_path):
    source = tmp_path / "spin.cu"
    source.write_text('extern "C" __global__ void spin(volatile int* flag) { while (*flag == 0) {} }')

    def rests(session, pids):
        for _ in range(5):
            since = time.monotonic_ns()
            time.sleep(0.2)
            if session.lease.queues.have_rested(pids, since):
                return True
        return False

    with Session(testbed, Needs()) as session:
        worker = warm(session)
        flag = worker.hipHostMalloc(4096)
        worker.host_fill(flag, 4, 0)
        kernel = worker.load_kernel("spin", source)
        worker.launch(kernel, 1, 1, flag)
        worker.hipStreamCreate()
        assert not rests(session, [worker.pid])
        worker.host_fill(flag, 4, 1)
        before = time.monotonic_ns()
        worker.hipMemset(worker.hipMalloc(MiB), 0, MiB)
        worker.hipStreamSynchronize(NULL)
        assert rests(session, [worker.pid])
        assert not session.lease.queues.have_rested([worker.pid], before)
        assert not session.lease.queues.have_rested([], time.monotonic_ns())  # it has another user

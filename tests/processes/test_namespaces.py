"""Workers in namespaces of their own, whose PIDs are equal."""

import contextlib
import os
import select

import psutil
import pytest

from hip_regress import Crash, Workers, Wrong, expect
from hip_regress._devices.virtual import observer
from hip_regress._wire import libc

BOTH = ["pid", "net"]
FORBIDDING = """
from hip_regress._wire import libc

def unshare(flags):
    raise PermissionError(1, "Operation not permitted")

libc.unshare = unshare
"""


@pytest.fixture
def run(testbed, observed):
    def run(steps):
        seen = observed(testbed, lambda session: steps(Workers(session), session))
        if seen.unsupported:
            pytest.skip(str(seen.unsupported))
        return seen

    return run


def identity(gpu):
    return os.getpid(), os.readlink("/proc/self/ns/net"), os.getuid()


def test_workers_with_equal_pids_are_told_apart_and_leave_nothing(run):
    found = {}

    def steps(workers, session):
        first, second = workers.spawn("first", unshare=BOTH), workers.spawn("second", unshare="pid")
        found["identities"] = [worker.call(identity) for worker in (first, second)]
        found["outer"] = {first.pid, second.pid}
        found["listed"] = set(observer.processes(session.lease.folder))
        found["threads"] = {child.log.thread(0).native_id for child in session.supervisor.children}
        found["family"] = psutil.Process(first.pid).parent().children()

    assert run(steps).state == "correct"
    (first_pid, first_network, user), (second_pid, second_network, _) = found["identities"]
    assert first_pid == second_pid and user == os.getuid()
    assert first_network != second_network == os.readlink("/proc/self/ns/net")
    assert found["listed"] == found["threads"] == found["outer"] and len(found["outer"]) == 2
    assert len(found["family"]) == 2  # the worker, and its namespace's first process
    for process in found["family"]:
        with contextlib.suppress(ProcessLookupError), open(libc.pidfd_open(process.pid)) as ending:
            assert select.select([ending], [], [], 30)[0]


def test_an_abort_keeps_its_signal(run):
    seen = run(lambda workers, _: workers.spawn("worker", unshare=BOTH).call(lambda gpu: os.abort()))
    assert Crash(signal="SIGABRT").matches(seen.symptom)


def test_a_failure_that_a_thread_swallows_is_still_seen(run):
    def swallow(gpu):
        with contextlib.suppress(Exception):
            expect("answer", 41, equals=42)

    seen = run(lambda workers, _: workers.spawn("worker", unshare=BOTH).call(swallow))
    assert Wrong("answer").matches(seen.symptom)


def test_an_unknown_kind_is_refused(run):
    assert "choose from pid, net" in run(lambda workers, _: workers.spawn("worker", unshare="ipc")).error


def test_a_machine_that_forbids_them_makes_the_case_unsupported(testbed, observed, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FORBIDDING)
    own = {"PYTHONPATH": str(tmp_path)}
    seen = observed(testbed, lambda session: Workers(session).spawn("worker", own, unshare=BOTH))
    assert "allows no user namespace (Operation not permitted)" in str(seen.unsupported)

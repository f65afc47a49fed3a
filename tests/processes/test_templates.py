"""A case's workers are forked from templates, and it cannot tell. TEST_ON_CUDA=1 uses an NVIDIA GPU."""

import os
import re
import sys

import psutil
import pytest

from hip_regress._devices.base import Needs
from hip_regress._errors import HarnessError
from hip_regress._session.session import Session

FIRST_CASE = """
    import os, pathlib, resource, time

    import psutil, pytest

    NOTE = pathlib.Path(__file__).with_name("template")

    def files_of(process):
        return pathlib.Path(f"/proc/{process.pid}/maps").read_text()

    def template_of(worker):
        return psutil.Process(worker.pid).parent()

    @reproducer("ACME-001")
    def test_first(worker):
        template = template_of(worker)
        NOTE.write_text(str(template.pid))
        with under_test():
            worker.hipMalloc(MiB)
"""


@pytest.fixture
def run(hip_regress, write_cases, tmp_path):
    def run(source, wrapper=()):
        cuda = bool(os.environ.get("TEST_ON_CUDA"))
        cases = write_cases(FIRST_CASE + source.replace("\n    ", "\n"))
        job = ["run", "ACME", "--cases", cases, "--device", "cuda" if cuda else "amd"]
        job += ["--lock-dir", tmp_path, "--out", tmp_path / "out"]
        if cuda and wrapper:
            pytest.skip("the wrapper runs under `exec`")
        outer = [] if cuda else ["exec", "--", *wrapper, sys.executable, "-m", "hip_regress"]
        return hip_regress(*outer, *job, env={"CASES": cases})

    return run


def assert_all_passed(finished, count):
    assert [result["outcome"] for result in finished.results.values()] == ["passed"] * count, finished.stdout


def test_template_loads_no_runtime_and_serves_the_next_case(run):
    source = """
                assert "libamdhip64" not in files_of(template) and "libcuda.so" not in files_of(template)

        @reproducer("ACME-002")
        def test_second(worker):
            with under_test():
                assert template_of(worker).pid == int(NOTE.read_text())
                assert worker.call(lambda gpu: os.path.isdir(os.environ["TMPDIR"]))
    """
    assert_all_passed(run(source), 2)


def test_template_that_was_killed_is_replaced(run):
    source = """
                worker.exit()
                template.kill()
                while template.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.01)

        @reproducer("ACME-002")
        def test_second(worker):
            worker.hipMalloc(MiB)
    """
    assert_all_passed(run(source), 2)


def test_worker_whose_template_is_killed_has_not_crashed(testbed):
    with Session(testbed, Needs()) as session:
        worker = session.spawn("worker")
        worker.hipGetDevice()
        psutil.Process(worker.pid).parent().kill()
        with pytest.raises(HarnessError, match="killed from outside"):
            while True:
                worker.hipGetDevice()


def test_addresses_differ_between_workers_and_between_runs(testbed):
    def layout(gpu):
        return id(None), gpu.hipMemAddressReserve(1 << 30)

    seen = []
    for _ in range(3):
        with Session(testbed, Needs()) as session:
            seen.append([session.spawn(name).call(layout) for name in ("producer", "consumer")])
    assert all(producer[0] != consumer[0] for producer, consumer in seen)
    assert len({producer[1] for producer, _ in seen}) > 1


def test_template_that_cannot_start_says_why(testbed):
    with (
        Session(testbed, Needs()) as session,
        pytest.raises(HarnessError, match=r"w cannot start \(exit 1\); "),
    ):
        session.spawn("w", {"PYTHONHOME": "/nowhere"})


def test_worker_inherits_what_changed_after_its_template_started(run):
    source = """
        def inherited(gpu=None):
            mask = os.umask(0)
            os.umask(mask)
            limit = resource.getrlimit(resource.RLIMIT_NOFILE)
            return os.environ.get("LATE"), os.getcwd(), mask, limit, os.sched_getaffinity(0)

        CHANGES = {
            "variable": lambda: os.environ.update(LATE="1"),
            "folder": lambda: os.chdir(NOTE.parent),
            "umask": lambda: os.umask(0o067),
            "limit": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (777, 777)),
            "cores": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
        }

        @reproducer("ACME-002")
        @variants(change=[*CHANGES, "none"])
        def test_second(worker, change):
            with under_test():
                assert worker.call(inherited) == inherited()
            CHANGES.get(change, int)()  # for the next variant

        @reproducer("ACME-003")
        def test_third(workers):
            with under_test():
                assert workers.spawn("worker", env={"LATE": "2"}).call(inherited)[0] == "2"
    """
    assert_all_passed(run(source), 3)


def test_template_dies_with_a_killed_run(run):
    source = """
                os.kill(os.getpid(), 9)
    """
    # `exec` would end it too, so look before that does.
    watch = """
        "$@"
        for _ in $(seq 200); do
            grep -qs . "/proc/$(cat "$CASES/template")/cmdline" || exec echo "gone: $(cat "$CASES/template")"
            sleep 0.1
        done
    """
    assert re.search(r"gone: \d+", run(source, wrapper=["sh", "-c", watch, "sh"]).stdout)


def test_worker_on_the_virtual_gpu_has_a_gpu_of_its_own(hip_regress, write_cases):
    source = """
                worker.hipMalloc(GiB)

        @reproducer("ACME-002")
        def test_second(worker):
            free, total = worker.hipMemGetInfo()
            with under_test():
                assert template_of(worker).pid == int(NOTE.read_text())
                assert total - free < GiB // 2

        @reproducer("ACME-003", gpus=2)
        def test_third(worker):
            with under_test():
                assert worker.hipGetDeviceCount() == 2
    """
    cases = write_cases(FIRST_CASE + source.replace("\n    ", "\n"))
    assert_all_passed(hip_regress("run", "ACME", "--cases", cases, "--device", "virtual"), 3)


def test_sessions_that_follow_each_other_share_the_name_of_their_folder_and_nothing_in_it(testbed):
    """ROCm's compiler cache goes by that name."""
    with Session(testbed, Needs()) as first, Session(testbed, Needs()) as second:
        assert first.supervisor.scratch != second.supervisor.scratch
        (first.supervisor.scratch / "left").touch()
    with Session(testbed, Needs()) as third:
        assert third.supervisor.scratch == first.supervisor.scratch
        assert not (third.supervisor.scratch / "left").exists()

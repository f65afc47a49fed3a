"""However a run is ended, it leaves no process, no VRAM and no file, and keeps its finished results."""

import json
import os
import random
import signal
import subprocess
import sys
import time

import psutil
import pytest

from hip_regress._cache import cache_root

CASES = """
    import os, pathlib, time

    @reproducer("ACME-001")
    def test_quick(worker):
        worker.hipMalloc(MiB)

    @reproducer("ACME-002")
    def test_long(producer, consumer, workers):
        consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(producer.hipMalloc(GiB)))
        event = producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
        name = producer.hipIpcGetEventHandle(event).partition(b"\\0")[0].decode()
        workers.run(["sh", "-c", "setsid sleep 500 & sleep 500"])
        note = pathlib.Path(os.environ["NOTE"])
        note.with_suffix(".new").write_text(f"{os.getpid()} {consumer.pid} /dev/shm{name}")
        note.with_suffix(".new").rename(note)
        for _ in range(100_000):
            consumer.hipFree(consumer.hipMalloc(MiB))
            time.sleep(0.001)
"""
COMMAND = ["hip_regress", "run", "ACME", "--cases", "{cases}", "--out", "{out}"]
PYTEST = ["pytest", "{cases}", "--hip-out={out}", "-p", "no:cacheprovider"]


class Run:
    def __init__(self, words, cases, folder):
        self.temporary, self.note, self.out = folder / "tmp", folder / "note", folder / "out"
        self.temporary.mkdir()
        self.process = subprocess.Popen(
            [sys.executable, "-m", *(word.format(cases=cases, out=self.out) for word in words)],
            env={**os.environ, "TMPDIR": str(self.temporary), "NOTE": str(self.note)},
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def await_long_case(self):
        assert within(120, lambda: self.note.exists() and "ACME-001" in self.outcomes())
        runner, worker, self.dropped_file = self.note.read_text().split()
        return {"runner": int(runner), "worker": int(worker), "command": self.process.pid}

    def outcomes(self):
        path = self.out / "results.json"
        return (
            {r["id"]: r["outcome"] for r in json.loads(path.read_text())["results"]} if path.exists() else {}
        )

    def processes(self):
        everyone = psutil.process_iter(["environ", "cmdline"])
        return [
            process for process in everyone if (process.info["environ"] or {}).get("NOTE") == str(self.note)
        ]

    def assert_nothing_left(self):
        # The promise is 3 s on a quiet machine; benchmarks/ measures that.
        assert within(20, lambda: not self.leftovers()), self.leftovers()
        self.process.wait()

    def leftovers(self):
        """The folders hold the virtual GPU's memory. They come first: a janitor that has only just been
        started shows no environment yet."""
        folders = list(self.temporary.glob("hip-regress-*"))
        return [*folders, *(process.info["cmdline"] for process in self.processes())]


def within(seconds, holds):
    """It must hold twice in a row, since one look can miss a process that is just starting a program."""
    give_up = time.monotonic() + seconds
    while not (has_held := holds() and holds()) and time.monotonic() < give_up:
        time.sleep(0.05)
    return has_held


@pytest.fixture
def start(write_cases, tmp_path):
    runs = []

    def start(words):
        runs.append(Run(words, write_cases(CASES), tmp_path))
        return runs[0]

    yield start
    for process in runs[0].processes():
        process.kill()


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name
)
@pytest.mark.parametrize(
    ("words", "victim"),
    [
        (COMMAND, "command"),
        (PYTEST, "command"),
        ([*COMMAND, "-n", "2"], "command"),
        ([*COMMAND, "-n", "2"], "runner"),
        (COMMAND, "worker"),
    ],
    ids=["command", "pytest", "xdist controller", "xdist worker", "gpu worker"],
)
def test_signal_during_a_case(start, words, victim, number):
    run = start(words)
    pid = run.await_long_case()[victim]
    time.sleep(random.Random(f"{words} {victim} {number}").uniform(0, 0.2))
    if victim == "command" and number == signal.SIGINT:
        os.killpg(pid, number)  # as a terminal does
    else:
        os.kill(pid, number)
    run.assert_nothing_left()
    assert not os.path.exists(run.dropped_file)
    assert run.process.returncode not in (0, 1)
    assert run.outcomes()["ACME-001"] == "passed"
    assert run.outcomes().get("ACME-002", "error") == "error"


@pytest.mark.parametrize("seed", range(4))
def test_kill_at_a_random_moment_of_start_up(start, seed):
    run = start([*COMMAND, "-n", str(seed % 2 * 2)])
    assert within(60, lambda: any(run.temporary.iterdir()))
    time.sleep(random.Random(seed).uniform(0.05, 1.5))
    run.process.kill()
    run.assert_nothing_left()


@pytest.mark.parametrize("processes", ["0", "2"])
def test_kill_as_soon_as_there_is_a_folder(start, processes):
    run = start([*COMMAND, "-n", processes])
    while not any(run.temporary.glob("hip-regress-*")):  # no pause: the moment is a millisecond long
        assert run.process.poll() is None
    run.process.kill()
    run.assert_nothing_left()


def test_killed_bisect_takes_its_run_with_it(start):
    run = start(["hip_regress", "bisect", "ACME-002", "--cases", "{cases}"])
    assert within(120, run.note.exists)
    run.process.kill()
    run.assert_nothing_left()


@pytest.mark.parametrize("words", [COMMAND, ["hip_regress", "exec", "--", "true"]], ids=["run", "exec"])
def test_kill_during_the_first_build(start, words, tmp_path, monkeypatch):
    compiler = tmp_path / "slow-compiler"
    compiler.write_text('#!/bin/sh\n[ "$1" = --version ] && exit\ntouch "$TMPDIR/cc.s" "$NOTE"\nsleep 500\n')
    compiler.chmod(0o755)
    (cache := tmp_path / "cache").mkdir(mode=0o700)
    (cache / "runtimes").symlink_to(cache_root() / "runtimes")
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(cache))
    monkeypatch.setenv("CXX", str(compiler))
    run = start(words)
    assert within(60, run.note.exists)
    run.process.kill()
    run.assert_nothing_left()
    assert not any(run.temporary.iterdir())


def test_next_run_clears_up_when_the_janitor_was_killed_too(start, hip_regress):
    run = start(COMMAND)
    run.await_long_case()
    for process in run.processes():
        if any(word.endswith("leftovers.py") for word in process.info["cmdline"] or ()):
            process.kill()
    run.process.kill()
    run.process.wait()
    assert os.path.exists(run.dropped_file)
    assert hip_regress("run", "IPC-002", env={"TMPDIR": run.temporary}).status == 0
    run.assert_nothing_left()
    assert not os.path.exists(run.dropped_file)

"""Whether verdicts depend on luck or on the machine's load."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from benchmarks.measure import COMMAND, Figure, variants_of
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._wire.parent import die_with

RUN = [*COMMAND, "run", "--device", "virtual"]


def races_find_their_bugs() -> Iterator[Figure]:
    runs, cores = 20, sorted(os.sched_getaffinity(0))
    job = [*RUN, "POOL-001", "POOL-016", "--runtime", "6.1.0", "--repeat", str(runs), "--", "-k", "not own"]
    for where, prefix in ((f"{len(cores)} cores", []), ("one core", ["taskset", "-c", str(cores[0])])):
        for name, result in variants_of([*prefix, *job]).items():
            found = result["failures"] if result["outcome"] == "known-bug" else 0
            detail = f"{result['outcome']}, {result['seconds'] / runs:.1f} s a run"
            yield Figure(
                f"{name.split()[0]} on {where}, failures in {runs} runs", found, detail, at_least=runs
            )


def same_under_load() -> Iterator[Figure]:
    runs, job = 10, [*RUN, "--runtime", "7.2.4"]
    quiet, differing = variants_of(job), 0
    with _busy_cores():
        for number in range(1, runs + 1):
            busy = variants_of(job)
            names = [name for name in {**quiet, **busy} if _verdict(quiet, name) != _verdict(busy, name)]
            detail = "; ".join(
                f"{name}: {_verdict(quiet, name)}, now {_verdict(busy, name)}" for name in names
            )
            differing += bool(names)
            yield Figure(f"verdicts that differ in busy run {number}", len(names), detail)
    yield Figure(f"busy runs of {runs} that differ from a quiet one", differing, "", at_most=0)


def _verdict(results: dict[str, Any], name: str) -> object:
    if (result := results.get(name)) is None:
        return "no result"
    is_intermittent = any(bug.intermittent for bug in Catalogue().get(name.split()[0]).known)
    if is_intermittent and result["outcome"] in ("known-bug", "not-reproduced"):
        return "an intermittent bug"
    symptom = result["symptom"] or {}
    return result["outcome"], symptom.get("kind"), symptom.get("call")


@contextmanager
def _busy_cores() -> Iterator[None]:
    parent = os.getpid()
    with ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            # Linux may share the cores out by session, and each worker has its own.
            spinner = subprocess.Popen(
                [sys.executable, "-c", "while True: pass"],
                start_new_session=True,
                preexec_fn=lambda: die_with(parent),
            )
            stack.enter_context(spinner)
            stack.callback(spinner.kill)
        yield

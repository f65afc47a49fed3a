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
_EXPECTED = ("passed", "known-bug", "not-reproduced", "unsupported")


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
            changes = differences(quiet, variants_of(job))
            differing += bool(changes)
            yield Figure(f"verdicts that differ in busy run {number}", len(changes), "; ".join(changes))
    yield Figure(f"busy runs of {runs} that differ from a quiet one", differing, "", at_most=0)


def differences(quiet: dict[str, Any], busy: dict[str, Any]) -> list[str]:
    intermittent = {entry.id for entry in Catalogue() if any(bug.intermittent for bug in entry.known)}

    def is_chance(name: str, result: dict[str, Any]) -> bool:
        if result["outcome"] in ("known-bug", "not-reproduced"):
            return name.split()[0] in intermittent
        return result["blocked_by"] in intermittent  # as when IPC-017 strikes another case's exporter

    changes = [f"{name} has no result" for name in quiet.keys() - busy.keys()]
    for name in quiet.keys() & busy.keys():
        pair = quiet[name], busy[name]
        before, after = map(_verdict, pair)
        is_expected = all(result["outcome"] in _EXPECTED for result in pair)
        if before != after and not (is_expected and any(is_chance(name, result) for result in pair)):
            changes.append(f"{name} was {before}, and is {after}")
    return sorted(changes)


def _verdict(result: dict[str, Any]) -> str:
    symptom = result["symptom"] or {}
    return " ".join(filter(None, (result["outcome"], symptom.get("kind"), symptom.get("call"))))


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

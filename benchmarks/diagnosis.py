"""How often `diagnose` names the right ID for our C++ exports, and what a huge log costs it."""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.exports import Export, exports
from benchmarks.measure import COMMAND, Figure
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._devices.choice import DeviceOptions
from hip_regress._diagnose.program import run_program
from hip_regress._diagnose.suspects import suspects
from hip_regress._matching.ranking import triggers_of
from hip_regress._matching.sighting import Sighting
from hip_regress._session.stack import Stack, StackOptions, open_stack
from hip_regress._units import GiB, MiB

RELEASES = ("6.1.0", "7.2.4")
_KINDS = ("hang", "crash", "error", "leak")
_PATIENCE = {"FREE_SECONDS": "1"}


@dataclass(frozen=True)
class Diagnosed:
    export: Export
    verdict: str  # the program's own: "pass", "none", or the kind of its failure
    matches: list[dict[str, Any]]

    @property
    def place(self) -> int | None:
        """Of its own ID, from 1."""
        ids = [match["id"] for match in self.matches]
        return ids.index(self.export.entry.id) + 1 if self.export.entry.id in ids else None

    @property
    def names_its_cause(self) -> bool:
        """Whether the first match is an ID that a replay's failure is due to."""
        causes = {id for bug in self.export.entry.known for id in bug.due_to}
        return any(match["id"] in causes for match in self.matches[:1])

    @property
    def confirmed(self) -> list[str]:
        return [match["id"] for match in self.matches if match["confirmed"]]

    def __str__(self) -> str:
        named = " ".join(match["id"] + "!" * match["confirmed"] for match in self.matches)
        return f"{self.export}: {self.verdict}; {named or 'no match'}"


def accuracy() -> Iterator[Figure]:
    """Each diagnosed is printed on the standard error, with "!" after a confirmed ID.

    It takes the two steps of `diagnose` in this process, and runs cases only for programs that pass.
    """
    os.environ.update(_PATIENCE)
    with tempfile.TemporaryDirectory() as scratch:
        for release in RELEASES:
            with ExitStack() as stacks:
                yield from _figures(release, list(_diagnoses(release, Path(scratch), stacks)))


def _diagnoses(release: str, folder: Path, stacks: ExitStack) -> Iterator[Diagnosed]:
    catalogue = Catalogue()

    @cache
    def stack_for(driver: str | None, ipc_mode: str | None) -> Stack:
        options = StackOptions(DeviceOptions("virtual", driver=driver), release, ipc_mode=ipc_mode)
        return stacks.enter_context(open_stack(options))

    for export in exports(release):
        stack = stack_for(export.entry.driver, None if release == "6.1.0" else export.entry.ipc_mode)
        verdict, sightings = _observe(export, stack, catalogue, folder / "said.txt")
        found = suspects(catalogue, sightings, stack if verdict == "pass" else None)
        diagnosed = Diagnosed(export, verdict, found.to_json())
        print(release, diagnosed, file=sys.stderr, flush=True)
        yield diagnosed


def _observe(
    export: Export, stack: Stack, catalogue: Catalogue, said: Path
) -> tuple[str, Sequence[Sighting]]:
    """What the export prints, which names IDs, goes to a file that `diagnose` never sees."""
    words = ["sh", "-c", 'exec "$0" --allow-harmful > "$1" 2>&1', str(export.program), str(said)]
    sightings = run_program(stack, words, "", print, triggers_of(catalogue))[0].sightings
    if failed := re.search(r"^FAIL \((\w+)", text := said.read_text(), re.MULTILINE):
        return failed[1], sightings
    # Without a verdict, `diagnose` has ended it for a hang before it gave up by itself.
    return "pass" if "PASS" in text else "none" if "NO VERDICT" in text else "hang", sightings


def _figures(release: str, diagnoses: list[Diagnosed]) -> Iterator[Figure]:
    failing = [diagnosis for diagnosis in diagnoses if diagnosis.verdict in _KINDS]
    missed = [diagnosed for diagnosed in failing if (diagnosed.place or 4) > 3]
    first = sum(diagnosed.place == 1 for diagnosed in failing)
    by_cause = sum(diagnosed.names_its_cause for diagnosed in missed)
    detail = (
        f"{len(failing) - len(missed)} of {len(failing)}; {first} first; {by_cause} more by their cause; "
        f"missed: {', '.join(str(diagnosed.export) for diagnosed in missed) or 'none'}"
    )
    yield Figure(
        f"{release}: own ID among the first three", 1 - len(missed) / len(failing), detail, at_least=0.9
    )
    verdicts = Counter(diagnosis.verdict for diagnosis in diagnoses)
    blamed = [
        str(diagnosis) for diagnosis in diagnoses if diagnosis.verdict == "pass" and diagnosis.confirmed
    ]
    detail = f"{blamed}; the programs' own verdicts: {dict(verdicts)}"
    yield Figure(f"{release}: passing programs with a confirmed match", len(blamed), detail, at_most=0)


_BUSY = """
from hip import hip
_, stream = hip.hipStreamCreate()
for _ in range(2000):
    _, buffer = hip.hipMallocAsync(65536, stream)
    hip.hipMemsetAsync(buffer, 0, 65536, stream)
    hip.hipFreeAsync(buffer, stream)
    hip.hipStreamSynchronize(stream)
"""


def huge_log() -> Iterator[Figure]:
    """A real log, written over and over into a pipe."""
    command = [*COMMAND, "exec", "--runtime", "6.1.0", "--", sys.executable, "-c", _BUSY]
    log = subprocess.run(
        command, env=os.environ | {"AMD_LOG_LEVEL": "3"}, capture_output=True, check=True
    ).stderr
    small, _ = _read_repeated(log, 32 * MiB)
    large, seconds = _read_repeated(log, 2 * GiB)
    detail = f"{large / MiB:.0f} MiB against {small / MiB:.0f} MiB; {2048 / seconds:.0f} MiB a CPU second"
    yield Figure("peak memory for a log of 2 GiB / one of 32 MiB", large / small, detail, at_most=1.1)


def _read_repeated(log: bytes, size: int) -> tuple[int, float]:
    """Its peak memory, and its CPU time."""
    reader = subprocess.Popen(
        [*COMMAND, "diagnose", "--log", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )
    assert reader.stdin
    with reader.stdin:
        for _ in range(size // len(log) + 1):
            reader.stdin.write(log)
    _, status, usage = os.wait4(reader.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime

"""The other known bugs that can stop a program after its set-up, as the C++ that tells them."""

import signal
from collections.abc import Iterator

from hip_regress._calls.call import Call
from hip_regress._calls.program import Program
from hip_regress._calls.symptoms import Crash, Error, Leak, Symptom
from hip_regress._catalogue.bug import Bug
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._export.text import string_literal, words_in
from hip_regress._matching.history import History
from hip_regress._program.rehearsal import rehearse
from hip_regress._release import Release
from hip_regress._verdicts.expectation import Blocker, blockers
from hip_regress._words import Driver, IpcMode


def blockers_of(catalogue: Catalogue, entry: Entry, program: Program, code: str) -> Iterator[Blocker]:
    """`code` is what runs after set-up.

    A bug that is tied to a target, a build, a size or DRM excuses nothing: the program does not look.
    """
    reached = words_in(code) | {"exit"}
    for blocker in blockers(catalogue, entry):
        bug, call = blocker.bug, getattr(blocker.symptom, "call", None)
        if bug.target or bug.build or bug.drm_before or blocker.least_size or (call and call not in reached):
            continue
        if blocker.entry.id in entry.blocked_by or _may_meet(bug, program):
            yield blocker


def _may_meet(bug: Bug, program: Program) -> bool:
    exits = [Call("exit", str(step.process)) for step in program if step.operation == "spawn"]
    history = History.of([*rehearse(program), *exits], bug.triggers)
    return not bug.triggers or any(map(history.firings, bug.triggers))


def is_at_exit(blocker: Blocker) -> bool:
    return getattr(blocker.symptom, "call", None) == "exit"


def excuse(blocker: Blocker) -> str:
    """The statement that gives no verdict if the text in `failure` is this bug's."""
    bug = blocker.bug
    conditions = [f"strstr(failure, {string_literal(words)})" for words in _words_of(blocker.symptom)]
    if bug.since:  # HIP's version does not tell patch releases apart.
        conditions.append(f"hip_version >= {(_hip_number(bug.since) + bool(bug.since.patch)) * 100_000}")
    if bug.fixed_in:
        conditions.append(f"hip_version < {_hip_number(bug.fixed_in) * 100_000}")
    if bug.driver:
        conditions.append(has_driver(bug.driver))
    if bug.ipc_mode:
        conditions.append(f"may_use_legacy_ipc({str(bug.ipc_mode is IpcMode.LEGACY).lower()})")
    return f'if ({" && ".join(conditions)}) SKIP("blocked by {blocker.entry.id}");'


def has_driver(driver: Driver, negated: bool = False) -> str:
    return "has_dkms_driver()" if (driver is Driver.DKMS) != negated else "!has_dkms_driver()"


def _hip_number(release: Release) -> int:
    """The program can ask only for HIP's version. ROCm 10.0 has HIP 7.15, 10.1 has 7.16, and so on."""
    return 715 + release.minor if release.major == 10 else 100 * release.major + release.minor


def _words_of(symptom: Symptom) -> list[str]:
    """What the program's account of that failure holds."""
    subject = getattr(symptom, symptom.identity[0]) or ""
    if isinstance(symptom, Leak):
        return ["(leak)", subject.replace("vram", "VRAM")]
    words = [f"({symptom.kind}): {subject}"]
    if isinstance(symptom, Error) and symptom.code:
        words.append(f"gives {symptom.code:d} ")
    if isinstance(symptom, Crash) and symptom.signal:
        words.append(f"signal {signal.Signals.__members__.get(symptom.signal, -1):d}")
    return words

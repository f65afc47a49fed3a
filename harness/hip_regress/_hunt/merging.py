"""Puts hunts on one stack together, as if they had been one."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hip_regress._errors import UsageError
from hip_regress._hunt.findings import FINDINGS, Folder, read_summary


def read_hunts(paths: Sequence[Path]) -> list[Folder]:
    """Refuses those that cannot be merged."""
    hunts: list[Folder] = []
    for path in {path.resolve(): path for path in paths}.values():
        if not (path / FINDINGS).is_file():
            raise UsageError(f"--merge {path} has no {FINDINGS}; give the --out of a hunt")
        summary = read_summary(path, "leave that hunt out")
        hunts.append(hunt := Folder(path, summary.environment, None, summary.seed, summary.against))
        if not hunt.summary.is_on(hunts[0].summary.environment, hunts[0].summary.against):
            raise UsageError(
                f"{hunts[0].path} and {path} hold hunts on different stacks ({hunts[0].summary.stack}; "
                f"{summary.stack}); merge each stack's by themselves, and share a corpus with --corpus"
            )
    return hunts


def merged(hunts: Sequence[Folder], out: Path) -> Folder:
    """It can go on as the first of them would have."""
    first = hunts[0]
    if (out / FINDINGS).exists():
        raise UsageError(f"--out {out} holds a hunt already; merge into a new folder, and name that one too")
    folder = Folder(out, first.summary.environment, None, first.summary.seed, first.summary.against)
    summary, state = folder.summary, folder.state
    state.drawn, state.lessons.growth = first.state.drawn, first.state.lessons.growth
    for hunt in hunts:
        for total in ("seconds", "programs", "calls", "unconfirmed"):
            setattr(summary, total, round(getattr(summary, total) + getattr(hunt.summary, total), 1))
        summary.without_verdict = dict(
            Counter(summary.without_verdict) + Counter(hunt.summary.without_verdict)
        )
        summary.not_new = sorted({*summary.not_new, *hunt.summary.not_new})
        state.open += hunt.state.open
        state.lessons.take_in(hunt.state.lessons)
        folder.corpus.add(hunt.corpus.recipes)
        for finding in hunt.summary.findings:
            folder.adopt(finding, hunt.case_of(finding))
    folder.save()
    return folder

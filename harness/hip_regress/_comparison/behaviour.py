"""What one case did on one runtime, whatever was expected of it. Bisecting compares these."""

import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from hip_regress._calls.sameness import new_failures
from hip_regress._catalogue.bug import Bug
from hip_regress._catalogue.entry import Entry
from hip_regress._comparison.changes import describe
from hip_regress._comparison.sought import recorded_counts
from hip_regress._errors import UsageError
from hip_regress._progress import notice
from hip_regress._results.chance import runs_to_rule_out
from hip_regress._results.folder import RESULTS, read_run
from hip_regress._results.model import VariantResult
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import RACES_TO_BE_FIXED
from hip_regress._words import DeviceKind

_TELLING_FIRST = (Observed.FAILED, Observed.ERROR, Observed.UNSUPPORTED, Observed.CORRECT)


@dataclass(frozen=True)
class Behaviour:
    variants: tuple[VariantResult, ...] = ()
    trouble: str = ""  # why nothing ran
    refused: bool = False  # for a fault in the request
    halted: bool = False  # the GPU must be left alone

    @property
    def failures(self) -> list[VariantResult]:
        return [variant for variant in self.variants if variant.observed is Observed.FAILED]

    @property
    def state(self) -> Observed:
        seen = {variant.observed for variant in self.variants}
        return next((state for state in _TELLING_FIRST if state in seen), Observed.ERROR)

    def shows(self, kind: str | None) -> bool:
        """Whether it fails with that kind of symptom. With None: in any way, in the step under test."""
        if kind:
            return any(symptom.kind == kind for failure in self.failures for symptom in failure.symptoms)
        return any(failure.under_test for failure in self.failures)

    def resembles(self, other: "Behaviour") -> bool:
        theirs = {variant.name: variant for variant in other.variants}
        return self.state == other.state and all(
            variant.observed == twin.observed and _fails_alike(variant, twin)
            for variant in self.variants
            if (twin := theirs.get(variant.name)) and Observed.ERROR not in (variant.observed, twin.observed)
        )

    def __str__(self) -> str:
        if self.state is Observed.CORRECT:
            runs = self.variants[0].runs
            return "correct" + (f" in {runs} of {runs} runs" if runs > 1 else "")
        if self.state is Observed.FAILED:
            first = self.failures[0]
            partly = any(
                variant.observed is not Observed.FAILED and not variant.control for variant in self.variants
            )
            names = ", ".join(failure.name for failure in self.failures)
            notes = {
                f"{first.failures} of {first.runs} runs": first.runs > 1,
                "in set-up": not first.under_test,
                f"only: {names}": partly,
                "the control fails too": any(failure.control for failure in self.failures),
            }
            said = "; ".join(note for note, holds in notes.items() if holds)
            return f"{first.symptom} ({said})" if said else str(first.symptom)
        example = next((variant for variant in self.variants if variant.observed is self.state), None)
        return describe(example) if example else f"no verdict: {self.trouble}"


def observe(entry: Entry, flags: list[str], repeat: int | None, out: Path) -> Behaviour:
    """Without `repeat`, what could have passed by chance is run until that is unlikely."""
    first = _run(entry, flags, repeat or 1, out)
    needed = max(
        [
            RACES_TO_BE_FIXED if any(variant.race for variant in first.variants) else 1,
            *(_runs_to_rule_out(entry, bug) for bug in entry.known if bug.intermittent),
        ]
    )
    if repeat or first.state is not Observed.CORRECT or first.halted or needed == 1:
        return first
    notice(f"it passed once, perhaps by luck; running it {needed - 1} more times, unless you give --repeat")
    more = _run(entry, flags, needed - 1, out.with_name(f"{out.name}-again"))
    return replace(more, variants=tuple(replace(variant, runs=variant.runs + 1) for variant in more.variants))


def _runs_to_rule_out(entry: Entry, bug: Bug) -> int:
    return runs_to_rule_out(recorded_counts(entry, bug, DeviceKind.VIRTUAL), is_intermittent=True)


def _run(entry: Entry, flags: list[str], repeat: int, out: Path) -> Behaviour:
    command = [
        sys.executable,
        "-m",
        "hip_regress",
        "run",
        entry.id,
        *flags,
        f"--repeat={repeat}",
        f"--out={out}",
    ]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if (out / RESULTS).exists() and (run := read_run(out)).finished is not None:
        return Behaviour(tuple(run.cases[entry.id].variants), halted=bool(run.halted))
    halt = read_run(out).halted if (out / RESULTS).exists() else None
    said = done.stderr.strip().rpartition("\n")[2].removeprefix("hip-regress: ")
    return Behaviour(
        trouble=halt or said or f"the run ended with status {done.returncode}",
        refused=done.returncode == UsageError.exit_status,
        halted=bool(halt),
    )


def _fails_alike(old: VariantResult, new: VariantResult) -> bool:
    """A race fails in many ways, so one way in common is enough there."""
    fresh = new_failures(old.symptoms, new.symptoms)
    if old.race or new.race:
        return not fresh or len(fresh) < len(new.symptoms)
    return not fresh and not new_failures(new.symptoms, old.symptoms)

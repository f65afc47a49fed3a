"""A bug that did not show in its own case explains no other case's failure in the same run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hip_regress._results.model import CaseResult, Run, VariantResult
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import RACES_TO_BE_FIXED, Outcome


def has_alibi(results: Sequence[VariantResult]) -> bool:
    """Whether these results of one ID show that its bug is not there, and not by luck."""
    return any(not result.control for result in results) and all(
        result.observed is Observed.CORRECT
        and not result.intermittent
        and not (result.race and result.runs < RACES_TO_BE_FIXED)
        for result in results
    )


def withdraw_excuses(run: Run) -> Iterator[tuple[CaseResult, VariantResult]]:
    """Judges again each failure that was laid only to such bugs, and gives its new result."""
    for case in run.results:
        for position, result in enumerate(case.variants):
            blamed = (result.blocked_by,) if result.blocked_by else result.due_to
            is_excused = result.outcome in (Outcome.KNOWN_BUG, Outcome.UNSUPPORTED) and not result.waiver
            if is_excused and blamed and all(_is_cleared(run, id, result.machine) for id in blamed):
                case.variants[position] = _unexcused(result, blamed)
                yield case, case.variants[position]


def _is_cleared(run: Run, id: str, machine: str) -> bool:
    """A plain pass may be that of a variant in which the bug never shows."""
    results = [own for own in run.cases[id].variants if own.machine == machine] if id in run.cases else []
    return has_alibi(results) and any(own.outcome is not Outcome.PASSED for own in results)


def _unexcused(result: VariantResult, blamed: Sequence[str]) -> VariantResult:
    return replace(
        result,
        outcome=Outcome.REGRESSION if result.blocked_by else Outcome.CHANGED,
        observed=Observed.FAILED,
        note=f"it looks like the bug of {' and '.join(blamed)}, which passed in this run",
        reason=None,
        blocked_by=None,
        due_to=(),
    )

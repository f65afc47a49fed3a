"""Whether a run succeeded."""

from dataclasses import dataclass
from typing import NamedTuple

from hip_regress._results.model import Run
from hip_regress._results.verdict import Outcome


@dataclass(frozen=True)
class Policy:
    fail_on_known: bool = False
    strict: bool = False
    required: frozenset[str] = frozenset()

    def rejects(self, id: str, outcome: Outcome) -> bool:
        """Whether this verdict fails the run. An error is no verdict."""
        return (
            outcome in (Outcome.REGRESSION, Outcome.CHANGED)
            or (outcome is Outcome.KNOWN_BUG and self.fail_on_known)
            or (outcome is Outcome.FIXED and self.strict)
            or (id in self.required and outcome in (Outcome.KNOWN_BUG, Outcome.UNSUPPORTED))
        )


class Conclusion(NamedTuple):
    exit_status: int
    words: str


def conclude(run: Run, policy: Policy) -> Conclusion:
    rejected = [
        f"{case.id} {case.outcome}" + (" (required)" if case.id in policy.required else "")
        for case in run.results
        if any(policy.rejects(case.id, variant.outcome) for variant in case.variants)
    ]
    stop = f"stopped early: {run.halted}" if run.halted else "" if run.finished else "the run did not finish"
    if rejected:
        return Conclusion(1, "; ".join(filter(None, [f"unexpected: {', '.join(rejected)}", stop])))
    if stop:
        return Conclusion(3, stop)
    errors = [case.id for case in run.results if case.outcome is Outcome.ERROR]
    if missing := errors + sorted(policy.required - run.cases.keys()):
        return Conclusion(3, f"no verdict for {', '.join(missing)}")
    if all(case.outcome is Outcome.UNSUPPORTED for case in run.results):
        return Conclusion(3, "no case reached a verdict")
    return Conclusion(0, "nothing unexpected")

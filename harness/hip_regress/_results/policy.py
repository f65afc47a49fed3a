"""Which verdicts fail a run."""

from dataclasses import dataclass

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

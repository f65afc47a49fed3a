"""What one run of a case did, before anything is expected of it."""

from dataclasses import dataclass

from hip_regress._evidence import Evidence
from hip_regress._symptoms import Symptom


@dataclass(frozen=True)
class Prelude:
    """What led up to a failure, as far as it tells whether another case's bug was at work."""

    calls: frozenset[str] = frozenset()  # that the failing process had made with success
    size: int = 0  # of the buffer that the failing call was about, if that is known


@dataclass(frozen=True)
class Observation:
    """Correct behaviour, unless one of `symptom`, `unsupported` and `error` is set."""

    symptom: Symptom | None = None
    under_test: bool = False  # the symptom came from the step under test, not from set-up
    unsupported: str | None = None
    error: str | None = None
    raced: bool = False
    evidence: Evidence | None = None
    prelude: Prelude = Prelude()
    halt: str | None = None  # why no further case may run on this machine

    @property
    def state(self) -> str:
        if self.error:
            return "error"
        if self.unsupported:
            return "unsupported"
        return "failed" if self.symptom else "correct"

"""Gathers all that went wrong in one run of a case, from every process and thread, and says what counts."""

import math
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic_ns

from hip_regress._calls.ledger import is_failed_assertion
from hip_regress._calls.sameness import same_failure
from hip_regress._calls.symptoms import Crash, Failure, Hang, Leak
from hip_regress._errors import HarnessError
from hip_regress._processes.supervisor import Supervisor
from hip_regress._verdicts.observation import Observation
from hip_regress._wire.incident_file import IncidentFile


@dataclass(frozen=True)
class Incident:
    error: BaseException
    time_ns: int
    under_test: bool
    location: str = ""
    ended_the_case: bool = False


@dataclass(frozen=True)
class Meaning:
    """What an incident means."""

    seen: Observation
    ended_the_case: bool = False


def counts(later: Observation, counted: Sequence[Meaning]) -> bool:
    """Whether it adds to the verdict. It does not if it may merely follow from what came before."""
    earlier = [meaning for meaning in counted if not meaning.seen.unsupported]
    if later.symptom is None:
        return not counted
    return not any(_follows(later, meaning) for meaning in earlier)


def _follows(later: Observation, earlier: Meaning) -> bool:
    cause, symptom = earlier.seen.symptom, later.symptom
    if cause is None or symptom is None:
        return True  # after an error of ours, nothing can be laid at the runtime's door
    same_process = cause.process == symptom.process
    if same_process and same_failure(cause, symptom):
        return True
    if isinstance(cause, Leak) and isinstance(symptom, Leak):
        return False  # each was measured by itself
    # A process must outlive its peers' faults, and exit once its work is done.
    if isinstance(symptom, Crash) or Hang("exit").matches(symptom):
        return False
    return isinstance(cause, Crash | Hang) or (same_process and earlier.ended_the_case)


def summed_up(counted: Sequence[Meaning]) -> Observation:
    """The first, with the others as its `further`. A failure comes ahead of a skip."""
    seen = [meaning.seen for meaning in counted]
    first, *further = [failure for failure in seen if not failure.unsupported] or seen or [Observation()]
    return replace(first, further=tuple(further))


class Incidents:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._new: list[Incident] = []
        self._files: dict[int, IncidentFile] = {}
        self._spans: list[list[float]] = []  # the start and end of each step under test
        self._raised_under_test: list[BaseException] = []

    @contextmanager
    def under_test(self) -> Iterator[None]:
        span = [monotonic_ns(), math.inf]
        self._spans.append(span)
        try:
            yield
        except BaseException as error:
            self._raised_under_test.append(error)
            if is_failed_assertion(error):  # the ledger misses it while a debugger is tracing
                self.add(error)
            raise
        finally:
            span[1] = monotonic_ns()

    def add(self, error: BaseException) -> None:
        self._new.append(self._incident(error))

    def overrule(self, trouble: str) -> None:
        """It explains whatever else was seen."""
        self._new.append(Incident(HarnessError(trouble), time_ns=0, under_test=False))

    def add_ending(self, error: BaseException, location: str) -> None:
        """It ended the case. A process that had died unnoticed is the cause of whatever its peers saw."""
        written = next((incident for incident in self._new if incident.error is error), None)
        ending = replace(written or self._incident(error), location=location, ended_the_case=True)
        deaths = [replace(ending, error=death, time_ns=_time_of(ending) - 1) for death in self._deaths()]
        known = {id(incident.error) for incident in (*deaths, ending)}
        self._new = [
            *(incident for incident in self._new if id(incident.error) not in known),
            *deaths,
            ending,
        ]

    def take(self) -> list[Incident]:
        """Gives the incidents that were not taken yet, in order of time."""
        for death in self._deaths():
            self.add(death)
        taken, self._new = self._new, []
        # Where a worker's failure was also raised in the case, that one sorts first and says where.
        taken += self._from_workers()
        return [
            replace(incident, location=incident.location or _location(incident.error))
            for incident in sorted(taken, key=_time_of)
        ]

    def _incident(self, error: BaseException) -> Incident:
        incident = Incident(error, monotonic_ns(), any(raised is error for raised in self._raised_under_test))
        times = incident.time_ns, _time_of(incident)
        return replace(incident, under_test=incident.under_test or any(map(self._was_under_test, times)))

    def _was_under_test(self, time_ns: int) -> bool:
        return any(start <= time_ns <= end for start, end in self._spans)

    def _deaths(self) -> Iterator[Exception]:
        for _ in self._supervisor.children:
            try:
                self._supervisor.check_alive()
            except (Failure, HarnessError) as death:
                yield death

    def _from_workers(self) -> Iterator[Incident]:
        for child in self._supervisor.children:
            file = self._files.setdefault(child.pid, IncidentFile(self._supervisor.scratch, child.pid))
            for time_ns, error in file.read_new():
                if isinstance(error, Failure):
                    error.symptom = replace(error.symptom, process=child.name)
                yield Incident(error, time_ns, self._was_under_test(time_ns))


def _time_of(incident: Incident) -> int:
    """A worker's failure may have waited to be raised in the case, as a race's does."""
    error = incident.error
    return min(incident.time_ns, error.time_ns) if isinstance(error, Failure) else incident.time_ns


def _location(error: BaseException) -> str:
    """The last line of a case's file that it passed through before it was caught."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if (name := Path(frame.filename).name).startswith("test_"):
            return f"{name}:{frame.lineno}: {frame.line}"
    return ""

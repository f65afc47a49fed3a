"""Runs a case until what it measured can be trusted: never a false leak or hang, and never a false pass."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from hip_regress._calls.sameness import same_failure
from hip_regress._calls.symptoms import Crash, Hang, Leak, Symptom, Wrong
from hip_regress._processes.waits import Timings
from hip_regress._session.vram import Measurement
from hip_regress._units import format_bytes
from hip_regress._verdicts.observation import Observation, Observed

_TRIES = 3


@dataclass(frozen=True)
class Plan:
    """How one run of a case differs from the first."""

    confirming: bool = False  # it measures memory again, at half the size
    lingering: bool = False  # it pauses around each measurement, to fall out of step with another job
    timings: Timings | None = None  # of the calls that stood still in a check of waiting


FIRST_RUN = Plan()


@dataclass(frozen=True)
class Attempt:
    observation: Observation
    measurements: list[Measurement] = field(default_factory=list)
    noisy: bool = False
    other_jobs: list[str] = field(default_factory=list)
    timings: Timings = field(default_factory=dict)

    @property
    def leak(self) -> Symptom | None:
        """The first failure that rests on a measurement."""
        return next((failure.symptom for failure in self.observation.failures if is_measured(failure)), None)

    @property
    def is_final(self) -> bool:
        """Whether measuring again can change nothing."""
        seen = self.observation
        return bool(seen.halt) or not (self.noisy or self.leak or seen.state is Observed.CORRECT)


def is_measured(seen: Observation) -> bool:
    """Whether it is a failure that something else on the machine could have caused."""
    return isinstance(seen.symptom, Leak) or bool(seen.symptom and Wrong("VRAM held").matches(seen.symptom))


def observe(attempt: Callable[[Plan], Attempt], shared_gpu: bool) -> Observation:
    """`attempt(plan)` runs the case once, with fresh processes."""
    runs = _Runs(attempt)
    return runs.with_all_failures(_measure(runs, shared_gpu))


class _Runs:
    """Remembers the failures that need no confirming, so that running again cannot lose one."""

    def __init__(self, attempt: Callable[[Plan], Attempt]) -> None:
        self.other_jobs: list[str] = []
        self._attempt = attempt
        self._timings: Timings | None = None
        self._failures: list[Observation] = []

    def run(self, plan: Plan) -> Attempt:
        result = self._attempt(replace(plan, timings=self._timings))
        seen = result.observation
        self.other_jobs = result.other_jobs or self.other_jobs
        if result.timings and not (seen.halt or isinstance(seen.symptom, Crash | Hang)):
            # A gate was opened early, which may explain anything but a process that died or stayed stuck.
            self._failures += [
                failure for failure in seen.failures if isinstance(failure.symptom, Crash | Hang)
            ]
            self._timings = result.timings
            return self.run(plan)
        self._failures += [failure for failure in seen.failures if not is_measured(failure)]
        return result

    def with_all_failures(self, seen: Observation) -> Observation:
        for failure in self._failures:
            if _is_among(failure, seen):
                continue
            if seen.symptom or seen.error:
                seen = replace(seen, further=(*seen.further, failure))
            else:
                seen = replace(failure, raced=seen.raced, halt=seen.halt)
        return seen


def _is_among(failure: Observation, seen: Observation) -> bool:
    symptom = failure.symptom
    found = [other.symptom for other in seen.failures if other.symptom]
    return bool(
        symptom and any(same_failure(other, symptom) and other.process == symptom.process for other in found)
    )


def _measure(runs: _Runs, shared_gpu: bool) -> Observation:
    for _ in range(_TRIES):
        last = first = runs.run(FIRST_RUN)
        if first.is_final or not (first.noisy or _needs_confirming(first, shared_gpu)):
            return first.observation
        if not first.noisy:
            last = runs.run(Plan(confirming=True))
        doubt = _doubt(first, last)
        if doubt and _may_be_fixed_growth(first, last):
            last = runs.run(Plan(lingering=True))
            doubt = _doubt(first, last) or _doubt_of_fixed_growth(first, last)
        # A skip is no answer to a leak that was seen.
        if last.is_final and not (first.leak and last.observation.unsupported):
            return last.observation
        if not doubt:
            return _confirmed(first.observation, last.observation)
    others = ", ".join(runs.other_jobs)
    blame = f"also on the GPU: {others}" if others else "is another job using the GPU?"
    error = f"no trustworthy measurement in {_TRIES} tries, for noise: {doubt}; {blame}"
    return Observation(error=error, evidence=last.observation.evidence or first.observation.evidence)


def _confirmed(first: Observation, again: Observation) -> Observation:
    """The first observation, without any further leak that did not show again."""
    further = (failure for failure in first.further if not is_measured(failure) or _is_among(failure, again))
    return replace(first, further=tuple(further))


def _needs_confirming(attempt: Attempt, shared_gpu: bool) -> bool:
    # Another job that frees memory at the right moment would pass for our release.
    return bool(attempt.leak or (attempt.measurements and (shared_gpu or attempt.other_jobs)))


def _doubt(first: Attempt, second: Attempt) -> str:
    if second.noisy:
        return str(second.observation.error)
    one, other = first.leak, second.leak
    if one is None and _is_under_the_threshold(first, second):
        return ""
    if not same_failure(one, other):
        return f"one run gave {one or 'no failure'}, the next {other or 'no failure'}"
    a, b = _failed(first), _failed(second)
    if a and b and not _alike(a.excess / a.size, b.excess / b.size, within=1 / 4):
        seen = " and ".join(
            f"{format_bytes(measurement.excess)} at {format_bytes(measurement.size)}"
            for measurement in (a, b)
        )
        return f"the difference in VRAM use does not follow the size ({seen})"
    return ""


def _is_under_the_threshold(passed: Attempt, halved: Attempt) -> bool:
    """Halving the size halves the threshold, which the same small growth may then pass."""
    return any(
        late.failed and _alike(early.excess, late.excess, within=1 / 16)
        for early, late in zip(passed.measurements, halved.measurements, strict=False)
    )


def _may_be_fixed_growth(first: Attempt, halved: Attempt) -> bool:
    """Both runs leaked, and by all that the driver lists, no other job took the memory."""
    a, b = _failed(first), _failed(halved)
    if halved.noisy or a is None or b is None:
        return False
    return a.others_accounted_for and b.others_accounted_for and 0 < b.excess <= a.excess * 17 / 16


def _doubt_of_fixed_growth(first: Attempt, third: Attempt) -> str:
    a, b = _failed(first), _failed(third)
    if a and b and b.others_accounted_for and _alike(a.excess, b.excess, within=1 / 16):
        return ""
    return "VRAM use grew by an amount that neither follows the size nor stays the same"


def _failed(attempt: Attempt) -> Measurement | None:
    return next((measurement for measurement in attempt.measurements if measurement.failed), None)


def _alike(one: float, other: float, within: float) -> bool:
    return abs(one - other) <= max(abs(one), abs(other)) * within

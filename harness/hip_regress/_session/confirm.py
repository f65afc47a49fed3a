"""Runs a case until what it measured can be trusted: never a false leak or hang, and never a false pass."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from hip_regress._calls.symptoms import Crash, Hang, Leak, Wrong
from hip_regress._processes.waits import Timings
from hip_regress._results.observation import Observation
from hip_regress._results.sameness import same_failure
from hip_regress._session.vram import Measurement
from hip_regress._units import format_bytes

_TRIES = 3


@dataclass(frozen=True)
class Plan:
    """How one run of a case differs from the first."""

    confirming: bool = False  # it measures memory again, at half the size
    timings: Timings | None = None  # of the calls that stood still in a check of waiting


FIRST_RUN = Plan()


@dataclass(frozen=True)
class Attempt:
    observation: Observation
    measurements: list[Measurement] = field(default_factory=list)
    noisy: bool = False
    other_jobs: list[str] = field(default_factory=list)
    timings: Timings = field(default_factory=dict)


def observe(attempt: Callable[[Plan], Attempt], shared_gpu: bool) -> Observation:
    """`attempt(plan)` runs the case once, with fresh processes."""
    plan = FIRST_RUN

    def decided(confirming: bool) -> Attempt:
        nonlocal plan
        result = attempt(replace(plan, confirming=confirming))
        seen = result.observation
        # A gate was opened early, which may explain anything but a process that died or stayed stuck.
        if result.timings and not (seen.halt or isinstance(seen.symptom, Crash | Hang)):
            plan = Plan(timings=result.timings)
            return attempt(replace(plan, confirming=confirming))
        return result

    other_jobs: list[str] = []
    for _ in range(_TRIES):
        last = first = decided(confirming=False)
        if not first.noisy and not first.observation.halt:
            if not _needs_confirming(first, shared_gpu):
                return first.observation
            last = decided(confirming=True)
        if last.observation.halt:
            return last.observation
        other_jobs = last.other_jobs or first.other_jobs or other_jobs
        if last.noisy:
            doubt = str(last.observation.error)
        elif not _is_about_memory(last):
            return last.observation
        elif not (doubt := _disagreement(first, last)):
            return first.observation
    blame = f"also on the GPU: {', '.join(other_jobs)}" if other_jobs else "is another job using the GPU?"
    error = f"no trustworthy measurement in {_TRIES} tries, for noise: {doubt}; {blame}"
    return Observation(error=error, evidence=last.observation.evidence or first.observation.evidence)


def _is_about_memory(attempt: Attempt) -> bool:
    seen = attempt.observation
    if seen.symptom is None:
        return seen.state == "correct"
    return isinstance(seen.symptom, Leak) or Wrong("VRAM held").matches(seen.symptom)


def _needs_confirming(attempt: Attempt, shared_gpu: bool) -> bool:
    if attempt.observation.symptom:
        return _is_about_memory(attempt)
    # Another job that frees memory at the right moment would pass for our release.
    return _is_about_memory(attempt) and bool(attempt.measurements and (shared_gpu or attempt.other_jobs))


def _disagreement(first: Attempt, second: Attempt) -> str:
    one, other = first.observation.symptom, second.observation.symptom
    if not same_failure(one, other):
        return f"one run gave {one or 'no failure'}, the next {other or 'no failure'}"
    if one is None or not (Leak("vram").matches(one) or isinstance(one, Wrong)):
        return ""
    a, b = first.measurements[-1], second.measurements[-1]
    shares = abs(a.excess / a.size), abs(b.excess / b.size)
    if min(shares) < max(shares) * 3 / 4:
        seen = " and ".join(f"{format_bytes(m.excess)} at {format_bytes(m.size)}" for m in (a, b))
        return f"the difference in VRAM use does not follow the size ({seen})"
    return ""

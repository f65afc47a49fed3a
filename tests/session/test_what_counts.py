"""Properties of the rules by which several failures, and several runs, come to one verdict."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from hip_regress import Crash, Error, GiB, Hang, Leak, MiB, Wrong
from hip_regress._devices.neighbours import growth
from hip_regress._session.confirm import Attempt, observe
from hip_regress._session.incidents import Meaning, counts, summed_up
from hip_regress._session.vram import Measurement
from hip_regress._verdicts.expectation import Expectation, Known
from hip_regress._verdicts.observation import Observation
from hip_regress._verdicts.verdict import Outcome, judge, settle

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
PATTERNS = [Error("hipFree", 1), Wrong("bytes"), Wrong("x"), Hang("hipFree"), Hang("exit"), Crash("exit")]

failures = st.builds(
    lambda pattern, process, under_test: Observation(replace(pattern, process=process), under_test),
    st.sampled_from(PATTERNS),
    st.sampled_from(["a", "b", None]),
    st.booleans(),
)
skips, errors = st.just(Observation(unsupported="skipped")), st.just(Observation(error="mistake"))
known = st.lists(st.sampled_from(PATTERNS).map(lambda symptom: Known((symptom,), "note")), max_size=2).map(
    tuple
)
expectations = st.builds(Expectation, known, known)


def sightings(observations):
    return st.lists(st.builds(Meaning, observations, st.booleans()), max_size=5)


def summed(all_seen):
    counted = []
    for seen in all_seen:
        if counts(seen.seen, counted):
            counted.append(seen)
    return summed_up(counted)


@seeded
@given(sightings(skips), failures, sightings(failures | skips | errors), expectations)
def test_nothing_undoes_a_failure(before, failure, after, expected):
    seen = summed([*before, Meaning(failure), *after])
    assert seen.symptom == failure.symptom
    assert settle(seen, expected)[1].outcome.severity >= judge(failure, expected).outcome.severity


@seeded
@given(sightings(failures), sightings(failures | skips | errors), expectations)
def test_no_known_bug_hides_a_crash(before, after, expected):
    crash = Crash("hipMalloc", "SIGSEGV", process="c")
    settled, verdict = settle(summed([*before, Meaning(Observation(crash)), *after]), expected)
    assert verdict.outcome is Outcome.REGRESSION
    assert crash in [failure.symptom for failure in settled.failures]


@seeded
@given(st.sampled_from([Crash("hipFree", process="a"), Hang("hipFree", process="a")]), sightings(failures))
def test_wrong_answers_after_a_process_stopped_are_its_doing(stop, after):
    seen = summed([Meaning(Observation(stop, under_test=True)), *after])
    assert all(failure.symptom.call == "exit" for failure in seen.further)


@seeded
@given(failures, expectations)
def test_exit_crash_that_another_bug_explains_changes_no_result(first, expected):
    crash = Crash("exit", "SIGABRT", process="c")
    expected = Expectation(
        expected.known, (*expected.blockers, Known((crash.pattern(),), "blocked", id="X-001"))
    )
    settled, verdict = settle(summed([Meaning(first), Meaning(Observation(crash))]), expected)
    assert verdict.outcome is judge(first, expected).outcome
    assert settled.symptom == first.symptom


def measured(excess_of, accounted=True):
    """A case of 1 GiB, whose nth run leaves `excess_of(n, size)` in use."""
    runs = []

    def attempt(plan):
        size = GiB // 2 if plan.confirming else GiB
        excess = excess_of(len(runs), size)
        runs.append(plan)
        failed = excess > size // 8
        seen = Observation(Leak("vram", amount=excess) if failed else None)
        return Attempt(seen, [Measurement(size, excess, failed, accounted)])

    return observe(attempt, shared_gpu=True)


@seeded
@given(st.integers(0, 2 * GiB), st.sampled_from([0, 1 / 4, 1]))
def test_growth_that_always_comes_back_is_a_leak_above_the_threshold(fixed, share):
    seen = measured(lambda run, size: fixed + int(share * size))
    assert (seen.error, bool(seen.symptom)) == (None, fixed + share * GiB > GiB / 8)


@seeded
@given(st.integers(GiB // 8 + 1, 2 * GiB), st.lists(st.booleans(), min_size=9, max_size=9))
def test_fixed_growth_is_a_leak_only_after_three_runs_in_a_row(fixed, grows):
    seen = measured(lambda run, size: fixed if grows[run] else 0)
    assert seen.symptom is None or any(all(grows[run : run + 3]) for run in range(7))


@seeded
@given(st.integers(GiB // 8 + 1, 2 * GiB))
def test_fixed_growth_beside_a_job_that_cannot_be_watched_is_no_leak(fixed):
    assert "noise" in measured(lambda run, size: fixed, accounted=False).error


@seeded
@given(
    st.lists(st.sampled_from(["leak", "noise", "pass", "skip"]), min_size=9, max_size=9), st.integers(0, 8)
)
def test_running_again_loses_no_crash(kinds, crashing):
    crash, runs = Observation(Crash("exit", process="b")), []

    def attempt(plan):
        kind = kinds[len(runs)]
        further = (crash,) if len(runs) == crashing else ()
        runs.append(plan)
        if kind == "noise":
            return Attempt(Observation(error="moved", further=further), noisy=True)
        if kind == "leak":
            return Attempt(Observation(Leak("threads"), further=further))
        return Attempt(crash if further else Observation(unsupported="skipped" if kind == "skip" else None))

    seen = observe(attempt, shared_gpu=False)
    assert (crash in seen.failures) == (crashing < len(runs))


def test_what_other_jobs_took():
    other, ours = (1, GiB), (2, 300 * MiB)
    assert growth([], [ours], own=1) == 0
    assert growth([other], [other, ours], own=1) == 0
    assert growth([other], [(1, GiB + MiB), ours], own=1) == MiB
    assert growth([], [other, ours], own=1) is None  # it came when we did
    assert growth([(1, 0)], [(1, 0), (2, 0)], own=1) is None  # the driver gives no sizes
    assert growth([other], [(1, 2 * GiB)], own=1) is None  # a sandbox lists everyone as one process

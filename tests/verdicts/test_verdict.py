import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hip_regress import Bug, Crash, Error, Hang, Leak, Wrong, control, reproducer, variants
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import StackTraits, applies
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import entry_of
from hip_regress._catalogue.wording import describe_fix
from hip_regress._errors import UsageError
from hip_regress._release import Release
from hip_regress._verdicts.expectation import Expectation, Known, expectation
from hip_regress._verdicts.observation import Observation
from hip_regress._verdicts.verdict import Outcome, judge

seeded = settings(derandomize=True, deadline=None, database=None)
CALLS = st.sampled_from([None, "hipFree", "hipMalloc"])
SYMPTOMS = st.one_of(
    st.builds(Error, CALLS, st.sampled_from([None, 1, 999])),
    st.builds(Leak, st.sampled_from([None, "vram", "files"]), amount=st.none() | st.integers(0)),
    st.builds(Hang, CALLS, other_calls=st.sampled_from([(), ("hipFree",)])),
    st.builds(Crash, CALLS, st.sampled_from([None, "SIGSEGV"])),
    st.builds(Wrong, st.sampled_from([None, "bytes"]), got=st.none() | st.text()),
)
KNOWNS = st.lists(st.builds(Known, st.tuples(SYMPTOMS), st.just("note"), st.booleans()), max_size=2).map(
    tuple
)
EXPECTATIONS = st.builds(Expectation, KNOWNS, KNOWNS, KNOWNS)
# The series from 7.9 on have rules of their own, which test_releases.py has.
MINORS = st.integers(0, 8) | st.integers(12, 14)
RELEASES = st.builds(Release, st.integers(5, 11), MINORS, st.integers(0, 11))


@seeded
@given(SYMPTOMS, st.booleans(), EXPECTATIONS)
def test_failure_is_never_correct_and_is_known_only_by_a_match_under_test(symptom, under_test, expected):
    outcome = judge(Observation(symptom, under_test), expected).outcome
    assert not outcome.is_correct
    matches = any(known.matches(symptom) for known in expected.known)
    assert (outcome is Outcome.KNOWN_BUG) == (under_test and matches)


@seeded
@given(st.booleans(), st.integers(1, 20), EXPECTATIONS)
def test_correct_behaviour_never_fails(raced, runs, expected):
    outcome = judge(Observation(raced=raced), expected, runs).outcome
    assert outcome.is_correct
    assert (outcome is Outcome.PASSED) == (not expected.known)
    assert not (raced and runs == 1 and outcome is Outcome.FIXED)


@seeded
@given(SYMPTOMS, EXPECTATIONS)
def test_harness_error_is_never_a_verdict(symptom, expected):
    assert judge(Observation(symptom, True, error="probe"), expected).outcome is Outcome.ERROR


@seeded
@given(SYMPTOMS)
def test_symptom_survives_json_and_matches_its_own_pattern(symptom):
    assert Symptom.from_json(symptom.to_json()) == symptom
    assert symptom.pattern().matches(symptom)


@seeded
@given(RELEASES, RELEASES, RELEASES)
def test_range_holds_its_start_but_not_its_fix(since, fixed_in, release):
    if since >= fixed_in:
        with pytest.raises(UsageError, match="range is empty"):
            Bug(Leak(), since=str(since), fixed_in=str(fixed_in))
    else:
        bug = Bug(Leak(), since=str(since), fixed_in=str(fixed_in))
        number = [1_000_000 * r.major + 1000 * r.minor + r.patch for r in (since, release, fixed_in)]
        assert applies(bug, stack(str(release))) == (number[0] <= number[1] < number[2])


def stack(release="6.1.0", device="virtual", ipc_mode="legacy", build="release"):
    return StackTraits(
        device, Release.parse(release) if release else None, ipc_mode, "amdgpu-dkms", "gfx90a", build
    )


def outcome_of(*arguments, **keywords):
    return verdict_of(*arguments, **keywords).outcome.value


def verdict_of(bug, traits, symptom=None, variant=0):
    @reproducer("ACME-001", known=[bug])
    @variants(way=["bad", control("good")])
    def test_case(way): ...

    entry = entry_of(test_case)
    expected = expectation(Catalogue(), entry, entry.variants[variant], traits)
    return judge(Observation(symptom, under_test=True), expected)


SEEN = Bug(Leak("vram"), fixed_in="6.2", seen_virtual=["6.1.0"])
BY_DRIVER = Bug(Error("hipFree", 17), seen_virtual=["6.1.0"], depends_on_driver=True)


@pytest.mark.parametrize(
    ("bug", "traits", "symptom", "outcome"),
    [
        (SEEN, stack(), Leak("vram"), "known-bug"),
        (SEEN, stack(), Hang("hipFree"), "changed"),
        (SEEN, stack(), None, "fixed"),
        (SEEN, stack("6.1.2"), None, "not-reproduced"),
        (SEEN, stack(device="amd"), None, "not-reproduced"),
        (SEEN, stack("6.2.0"), Leak("vram"), "regression"),
        (SEEN, stack("6.10.0"), None, "passed"),
        (SEEN, stack(None, "cuda"), Leak("vram"), "regression"),
        (Bug(Leak(), fix_promised="7.0"), stack("7.1"), Leak("vram"), "known-bug"),
        (Bug(Leak(), ipc_mode="dmabuf"), stack(), Leak("vram"), "regression"),
        (Bug(Leak(), seen_virtual=["6.1.0"], intermittent=True), stack(), None, "not-reproduced"),
        (Bug(Hang("hipFree")), stack(), Hang("hipMalloc", other_calls=("hipFree",)), "known-bug"),
        (Bug(Leak(), target="gfx1201"), stack(), Leak("vram"), "regression"),
        (Bug(Leak(), target=["gfx1201", "gfx90a"]), stack(), Leak("vram"), "known-bug"),
        (Bug(Crash(), build="assertions"), stack(), Crash("hipFree"), "regression"),
        (Bug(Crash(), build="assertions"), stack(build="assertions"), Crash("hipFree"), "known-bug"),
        (Bug(Leak(), build="release"), stack(build="assertions"), Leak("vram"), "regression"),
        (BY_DRIVER, stack(device="amd"), Error("hipFree", 1), "changed"),
        (BY_DRIVER, stack(device="amd"), Wrong("hipFree"), "changed"),
        (BY_DRIVER, stack(device="amd"), Error("hipMalloc", 17), "changed"),
        (BY_DRIVER, stack(device="amd"), Crash("hipFree"), "changed"),
        (BY_DRIVER, stack(), Error("hipFree", 1), "changed"),
    ],
)
def test_outcome(bug, traits, symptom, outcome):
    assert outcome_of(bug, traits, symptom) == outcome


@pytest.mark.parametrize(
    ("keywords", "last"),
    [
        ({"checked_to": "7.14", "reported_on": ["7.2.1"]}, "7.14"),
        ({"reported_on": ["7.2.1 nightly", "the development branch"], "seen_virtual": ["6.1.0"]}, "7.2.1"),
        ({"reported_on": ["5.6 to 6.0.2"]}, "6.0.2"),
        ({"since": "7.2"}, "7.2"),
    ],
)
def test_a_failure_past_the_last_release_checked_says_so(keywords, last):
    at, past = (
        verdict_of(Bug(Leak(), **keywords), stack(release), Leak("vram")) for release in (last, "10.0")
    )
    assert at.outcome is past.outcome is Outcome.KNOWN_BUG
    assert "not checked" not in at.note and f"not checked after ROCm {last}," in past.note


def test_an_abort_that_assertions_cause_is_labelled():
    verdict = verdict_of(Bug(Crash(), build="assertions"), stack(build="assertions"), Crash("hipFree"))
    assert "only in a build with assertions on" in verdict.note


def test_upgrade_is_not_offered_as_a_cure_where_the_next_release_fails_too():
    first, second = Catalogue().get("IPC-007").known[:2]
    assert first.fixed_in == second.since
    assert describe_fix(first) == "from ROCm 6.2 it fails another way"


def test_upgrade_is_offered_where_only_another_variant_goes_on_failing():
    imported, never_exported, *_ = Catalogue().get("EVENT-009").known
    assert describe_fix(imported) == "from ROCm 7.14 it fails another way"
    assert describe_fix(never_exported) == "fixed in ROCm 7.14"


def test_no_known_bug_excuses_a_control():
    assert outcome_of(SEEN, stack(), Leak("vram"), variant=1) == "regression"

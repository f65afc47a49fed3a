"""The gate's rule, on results that are made up. test_ci_jobs.py runs the scripts on real releases."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hip_regress import Crash, Error, Hang, Leak, Wrong
from hip_regress._calls.sameness import same_failure
from hip_regress._comparison.changes import compare
from hip_regress._comparison.gate import conclude, decide, gate
from hip_regress._errors import Reason
from hip_regress._reports.changes import diff_lines
from hip_regress._results.folder import read_run
from hip_regress._results.model import CaseResult, Run, VariantResult
from hip_regress._results.nights import Column, Night
from hip_regress._results.stored import run_from
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome, Policy

CODE, BYTES, LEAK, CRASH = Error("hipFree", 1), Wrong("bytes"), Leak("vram"), Crash("hipFree", "SIGSEGV")
SYMPTOMS = [CODE, BYTES, LEAK, CRASH, Hang("hipFree")]
IDS, VARIANTS = ["GATE-001", "GATE-002"], ["large", "control"]
REQUIRED = Policy(required=frozenset(["GATE-001"]))
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

PASSES = VariantResult("", False, Outcome.PASSED, Observed.CORRECT)
ERRS = VariantResult("", False, Outcome.ERROR, Observed.ERROR)
ABSENT = VariantResult("", False, Outcome.UNSUPPORTED, Observed.UNSUPPORTED, reason=Reason.ABSENT)
KNOWN = [
    VariantResult("", False, Outcome.KNOWN_BUG, Observed.FAILED, symptom, failures=1) for symptom in SYMPTOMS
]
STATES = [PASSES, ERRS, ABSENT, *KNOWN, *(replace(result, outcome=Outcome.REGRESSION) for result in KNOWN)]
STATES += [replace(result, waiver="accepted") for result in (ABSENT, *KNOWN)]


@st.composite
def upgrades(draw):
    """Two runs of one plan. Most results pass or stay as they were, so that the gate is often open."""
    required = draw(st.frozensets(st.sampled_from(IDS)))
    plan = dict.fromkeys(IDS, VARIANTS)
    old, new = (
        Run(
            "",
            {"rocm_version": rocm},
            finished="at last",
            planned_variants=plan,
            policy=Policy(required=required),
        )
        for rocm in ("6.1.0", "6.3.3")
    )
    states = st.one_of(st.just(PASSES), st.sampled_from([None, *STATES]))
    for id in IDS:
        for name in VARIANTS:
            before = draw(states)
            for run, state in ((old, before), (new, draw(st.one_of(st.just(before), states)))):
                if state:
                    case = run.cases.setdefault(id, CaseResult(id, "", []))
                    case.variants.append(replace(state, name=name, control=name == "control"))
    return old, new


def weigh(old, new, by=gate):
    before, now = (Night(Path(), [Column(Path(), run)]) for run in (old, new))
    comparisons = compare(before, now)
    return by(now, comparisons), comparisons


def result_of(run, id, name):
    return (
        next((variant for variant in run.cases[id].variants if variant.name == name), None)
        if id in run.cases
        else None
    )


def is_shown_safe(before, now, required):
    """The rule for one variant, said independently of the product."""
    if now is None or now.observed == "error":
        return False
    if now.observed == "correct" or required:
        return now.observed == "correct"
    if now.waiver:
        return True
    if now.outcome == "regression":
        return False
    if before is None or before.observed in ("correct", "error"):
        return False
    if now.observed == "unsupported" or before.observed == "unsupported":
        return now.observed == "unsupported"
    was, has = before.symptom.kind, now.symptom.kind
    return was == has or has in ("error", "leak") or {was, has} == {"hang", "crash"}


@seeded
@given(upgrades())
def test_the_gate_opens_exactly_when_every_variant_is_shown_to_be_safe(runs):
    old, new = runs
    pairs = [(id, result_of(old, id, name), result_of(new, id, name)) for id in IDS for name in VARIANTS]
    is_safe = all(is_shown_safe(before, now, id in new.policy.required) for id, before, now in pairs)
    has_verdict = any(case.outcome is not Outcome.UNSUPPORTED for case in new.results)
    assert (weigh(old, new)[0].exit_status == 0) == (is_safe and has_verdict)


@seeded
@given(upgrades(), st.integers(0, 1), st.sampled_from([{"finished": None}, {"halted": "wedged"}]))
def test_a_run_that_stopped_never_opens_it(runs, side, stop):
    runs = [replace(run, **stop) if number == side else run for number, run in enumerate(runs)]
    assert weigh(*runs)[0].exit_status != 0


@seeded
@given(upgrades())
def test_a_report_objects_when_the_gate_or_the_run_does(runs):
    told = weigh(*runs, by=decide)[0]
    is_well = weigh(*runs)[0].exit_status == conclude(runs[1]).exit_status == 0
    assert (told.exit_status == 0) == is_well == told.words.startswith("nothing unexpected")


@seeded
@given(upgrades())
def test_a_run_names_what_it_lacks(runs):
    run = runs[1]
    conclusion = conclude(run)
    results = {(id, name): result_of(run, id, name) for id in IDS for name in VARIANTS}
    for (id, name), result in results.items():
        if result is None:
            assert (
                conclusion.exit_status and (f"{id} [{name}]" if id in run.cases else id) in conclusion.words
            )


@seeded
@given(upgrades())
def test_a_diff_lists_each_id_once_and_the_worst_first_and_survives_being_stored(runs):
    comparisons = weigh(*runs)[1]
    lines = [line.split() for line in diff_lines(comparisons) if line.startswith("    GATE")]
    assert sorted(words[0] for words in lines) == sorted({change.id for change in comparisons[0].changes})
    marks = [words[1] == "WORSE" for words in lines]
    assert marks == sorted(marks, reverse=True)
    stored = [run_from(json.loads(json.dumps(run.to_json()))) for run in runs]
    assert stored == list(runs)


@pytest.mark.parametrize("one", [*SYMPTOMS, None])
def test_each_failure_is_the_same_as_itself_alone(one):
    assert [other for other in (*SYMPTOMS, None) if same_failure(one, other)] == [one]


@pytest.fixture
def upgrade(night, ask):
    def upgraded(old, new, **fields):
        return ask("gate", night("old", old, "6.1.0"), night("new", new, **fields))

    return upgraded


def test_a_required_case_without_a_verdict_is_not_hidden_by_another_failure(upgrade, result):
    fails = result("known-bug", CODE)
    old, new = (
        dict.fromkeys(IDS, fails),
        {"GATE-001": result("error", note="the probe broke"), "GATE-002": fails},
    )
    status, text = upgrade(old, new, policy=REQUIRED)
    assert status == 3 and text.endswith("gate: cannot tell; a required case has no verdict: GATE-001\n")


@pytest.mark.parametrize(
    ("before", "status", "words"),
    [
        (["known-bug", LEAK], 1, "gate: no; worse: GATE-001"),
        (["regression", CODE], 3, "gate: cannot tell; no bug or baseline explains the failure: GATE-001"),
    ],
)
def test_a_failure_that_nothing_explains_never_opens_it(upgrade, result, before, status, words):
    found, text = upgrade({"GATE-001": result(*before)}, {"GATE-001": result("changed", CODE)})
    assert (found, text.splitlines()[-1]) == (status, words)


def test_a_control_alone_meets_no_requirement_even_in_an_old_file(upgrade, result):
    results = {"GATE-001": result(name="nobody opens", control=True)}
    status, text = upgrade(results, results, policy=REQUIRED)
    assert status == 3 and "a required case did not run whole: GATE-001" in text


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({}, {"symptom": BYTES}, "it now gives a wrong result"),
        ({}, {"symptom": LEAK, "under_test": False}, "it now fails outside the step under test"),
        ({}, {"under_test": False}, "it now fails outside the step under test"),
        ({"under_test": False}, {"symptom": LEAK}, "the old run did not reach the step under test"),
        ({}, {"other_symptoms": (LEAK,)}, "it fails as before, and in another way too"),
    ],
)
def test_a_failure_that_does_more_harm_closes_it(upgrade, result, old, new, words):
    fails = result("regression", CODE)
    status, text = upgrade({"GATE-003": replace(fails, **old)}, {"GATE-003": replace(fails, **new)})
    assert status == 1 and words in text


@pytest.mark.parametrize("old", [{}, {"GATE-001": [replace(ERRS, name=name) for name in VARIANTS]}])
def test_a_variant_that_may_have_worked_is_not_hidden_by_one_that_passes(upgrade, old):
    new = {"GATE-001": [replace(PASSES, name="large"), replace(ABSENT, name="control")], "GATE-002": PASSES}
    status, text = upgrade(old | {"GATE-002": PASSES}, new)
    assert status == 3 and "it may have worked on the old stack: GATE-001" in text


def test_waivers_and_exclusions_open_it_visibly(upgrade, result):
    waived = result("known-bug", CRASH, waiver="we never call it")
    status, text = upgrade(dict.fromkeys(IDS, result()), {"GATE-001": waived}, excluded=["GATE-002"])
    assert status == 0 and "WAIVED" in text and "waived by the baseline: we never call it" in text
    assert text.endswith("gate: yes; waived: GATE-001; excluded: GATE-002\n")


def test_a_waiver_of_an_occasional_failure_does_not_cover_a_constant_one(upgrade, result):
    rare = result("known-bug", CRASH, runs=20, failures=1, intermittent=(CRASH,), waiver="it is rare")
    assert upgrade({"GATE-001": rare}, {"GATE-001": replace(rare, failures=20)})[0] == 1


def test_a_run_of_the_first_release_is_waived_by_its_note(upgrade, result):
    waived = result("known-bug", CRASH, note="baseline: we never call it")
    assert upgrade({"GATE-001": result()}, {"GATE-001": waived})[0] == 0


def test_machines_that_share_the_work_lack_only_what_none_ran(night, ask, result):
    machines = {"a": {"rocm_version": "6.3.3"}, "b": {"rocm_version": "6.4.3"}}
    shared = {
        "GATE-001": [result(name="large", machine="a"), result(name="control", control=True, machine="b")]
    }
    fields = {"machines": machines, "policy": REQUIRED}
    whole = night("whole", shared, planned_variants={"GATE-001": VARIANTS}, **fields)
    part = night("part", shared, planned_variants={"GATE-001": [*VARIANTS, "small"]}, **fields)
    assert ask("gate", whole, whole)[0] == 0
    status, text = ask("gate", whole, part)
    assert status == 3 and "GATE-001 [small] has no result" in text


def test_a_stack_with_nothing_to_compare_it_with_is_refused(night, ask, result, tmp_path):
    old = night("new/6.3.3", {"GATE-001": result()})
    night("new/7.2.4", {"GATE-001": result("known-bug", LEAK)}, "7.2.4")
    status, text = ask("gate", old, tmp_path / "new")
    assert status == 2 and "no run to compare virtual 7.2.4 legacy with" in text


def test_the_first_run_alone_must_only_not_be_cut_off(night, ask, result):
    results = {"GATE-001": result("regression", LEAK)}
    assert ask("gate", night("part", results, finished=None, policy=REQUIRED))[0] == 0
    status, text = ask("gate", night("cut", results, finished=None, halted="the GPU is wedged"))
    assert status == 3 and "the GPU is wedged" in text


def test_a_run_that_stopped_names_the_required_first_and_not_all_the_rest(night):
    planned = [f"ACME-{number:03}" for number in range(1, 30)]
    words = conclude(read_run(night("cut", {}, finished=None, planned=planned, policy=REQUIRED))).words
    assert words.startswith("the run did not finish; no result for GATE-001, ACME-001")
    assert words.endswith("ACME-009, and 20 more")

"""The rule that gives a workload its verdict."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hip_regress import Hang, Leak
from hip_regress._comparison.gate import YES, conclude, gate
from hip_regress._errors import Reason
from hip_regress._results.journal import Journal
from hip_regress._results.model import CaseResult, Run, Slot, VariantResult, WorkloadCase, WorkloadResult
from hip_regress._results.model import WorkloadVerdict as Verdict
from hip_regress._results.nights import night_of
from hip_regress._results.stored import run_from
from hip_regress._results.workloads import judge_workload
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome, Policy

PASSED = VariantResult("", False, Outcome.PASSED, Observed.CORRECT)
LEAKED = VariantResult("", False, Outcome.KNOWN_BUG, Observed.FAILED, Leak("vram"), failures=1)
HUNG = replace(LEAKED, symptom=Hang("hipFree"))
DIFFERED = replace(LEAKED, deliberate=True)
ABSENT = VariantResult("", False, Outcome.UNSUPPORTED, Observed.UNSUPPORTED, reason=Reason.ABSENT)
BLOCKED = replace(ABSENT, reason=Reason.BLOCKED, blocked_by="IPC-007")
SILENT = [
    VariantResult("", False, Outcome.ERROR, Observed.ERROR),
    replace(ABSENT, reason=Reason.HARMFUL),
    replace(ABSENT, reason=Reason.SKIPPED),
    replace(ABSENT, reason=None),
    replace(ABSENT, note="needs 2 GPUs; this run has 1"),
]
FAULTY = [LEAKED, HUNG, ABSENT, BLOCKED]
STACK = {"device": "virtual", "driver": "amdgpu-dkms", "ipc_mode": "legacy"}
IDS = REPLAY, FIRST, SECOND = "USE-001", "VMM-001", "VMM-002"


def workload(variants=("",), **fields):
    replay, *others = (WorkloadCase(id, variants) for id in IDS)
    return replace(WorkloadResult("acme", Verdict.WORKS, replay=replay, depends_on=tuple(others)), **fields)


def judged(*results, stack=STACK, **fields):
    found = {id: [result] for id, result in zip(IDS, results, strict=False)}
    result = judge_workload(workload(**fields), found, stack)
    return str(result.verdict), list(result.because)


@pytest.mark.parametrize(
    ("results", "verdict", "because"),
    [
        ((PASSED, PASSED, PASSED), "works", []),
        ((PASSED, DIFFERED, PASSED), "works", []),
        ((PASSED, PASSED), "unknown", []),
        ((PASSED, HUNG), "at-risk", [FIRST]),
        ((PASSED, BLOCKED, ABSENT), "at-risk", ["IPC-007", SECOND]),
        ((SILENT[0], HUNG, PASSED), "unknown", [FIRST]),
        ((LEAKED, HUNG, LEAKED), "leaks", [SECOND]),
        ((LEAKED, HUNG, PASSED), "leaks", [REPLAY]),
        ((replace(LEAKED, due_to=(FIRST,)), LEAKED, LEAKED), "leaks", [FIRST]),
        ((DIFFERED, DIFFERED, PASSED), "leaks", [FIRST]),
        ((HUNG, HUNG, LEAKED), "broken", [FIRST]),
        ((replace(LEAKED, other_symptoms=HUNG.symptoms), PASSED, PASSED), "broken", [REPLAY]),
        ((replace(LEAKED, under_test=False), PASSED, PASSED), "broken", [REPLAY]),
        ((BLOCKED, HUNG, PASSED), "broken", ["IPC-007"]),
        ((ABSENT, ABSENT, ABSENT), "broken", [REPLAY]),
    ],
)
def test_examples(results, verdict, because):
    assert judged(*results) == (verdict, because)


@pytest.mark.parametrize("need", [{"driver": "mainline"}, {"ipc_mode": "dmabuf"}])
def test_a_case_for_another_stack_says_nothing_of_this_one(need):
    others = (WorkloadCase(FIRST, ("",), **need),)
    assert judged(PASSED, HUNG, depends_on=others) == judged(PASSED, depends_on=others) == ("works", [])
    assert judged(PASSED, HUNG, depends_on=others, stack=STACK | need) == ("at-risk", [FIRST])
    assert judged(PASSED, depends_on=others, stack={}) == ("unknown", [])
    assert judged(HUNG, PASSED, PASSED, replay=WorkloadCase(REPLAY, ("",), **need)) == ("unknown", [])


def test_a_leak_breaks_only_a_feature_whose_job_is_to_free():
    assert judged(LEAKED, PASSED, PASSED, must_free=True) == ("broken", [REPLAY])


@pytest.mark.parametrize(
    ("leak", "when", "loss"),
    [
        (Leak("vram", amount=64 << 20, gpus=(0, 1)), "for each job", "32 MiB for each job"),
        (Leak("vram"), "for each job", "VRAM for each job"),
        (Leak("vram", amount=1 << 30, after="hipFree"), None, "1.0 GiB still held after hipFree"),
        (Leak("descriptors", amount=2), "for each job", "2 file descriptors still held"),
    ],
)
def test_a_leak_says_how_much_and_when_and_hides_no_risk(leak, when, loss):
    results = {REPLAY: [replace(LEAKED, symptom=leak)], FIRST: [HUNG], SECOND: [PASSED]}
    result = judge_workload(workload(leaks=when), results, STACK)
    assert (result.verdict, result.loss, result.risks) == ("leaks", loss, (FIRST,))


@pytest.mark.parametrize(("name", "verdict"), [("rccl-p2p", "leaks"), ("vllm-sleep", "broken")])
def test_an_earlier_releases_folder_gets_the_corrected_verdict(name, verdict):
    old = {"name": name, "verdict": "broken", "because": [REPLAY], "replay": {"id": REPLAY, "variants": [""]}}
    case = {"id": REPLAY, "outcome": "known-bug", "symptom": {"kind": "leak", "resource": "vram"}}
    (opened,) = run_from({"environment": STACK, "results": [case], "workloads": [old]}).workloads
    assert (opened.verdict, opened.because) == (verdict, (REPLAY,))


@pytest.mark.parametrize(("drm", "verdict"), [("3.57", "at-risk"), ("3.64", "works")])
def test_a_case_for_an_older_driver_counts_only_on_one(drm, verdict):
    others = (WorkloadCase(FIRST, ("",), drm_before="3.64"),)
    assert judged(PASSED, HUNG, depends_on=others, stack=STACK | {"drm_version": drm})[0] == verdict


@pytest.mark.parametrize(
    ("release", "failure", "verdict"),
    [
        ("7.12.0", HUNG, "at-risk"),
        ("7.13.0", HUNG, "works"),
        ("7.13.0", replace(HUNG, outcome=Outcome.REGRESSION), "at-risk"),
        ("7.13.0", replace(HUNG, waiver="we accept it"), "at-risk"),
    ],
)
def test_a_known_bug_whose_trigger_is_not_met_is_no_risk(release, failure, verdict):
    others = (WorkloadCase(FIRST, ("",), met_on=(("7.12", "7.13"),)),)
    assert judged(PASSED, failure, depends_on=others, stack=STACK | {"rocm_version": release})[0] == verdict


def test_what_cuda_lacks_is_no_fault():
    assert judged(ABSENT, PASSED, PASSED, stack={"device": "cuda"}) == ("unknown", [])


VARIANTS = ("a", "b")
_RESULT = st.sampled_from([PASSED] * 12 + [DIFFERED, None, *FAULTY, *SILENT])  # None: it was not run
_RUNS = st.fixed_dictionaries({id: st.tuples(_RESULT, _RESULT) for id in IDS})
seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def named(drawn):
    return {
        id: [replace(result, name=name) for name, result in zip(VARIANTS, pair, strict=True) if result]
        for id, pair in drawn.items()
    }


@seeded
@given(_RUNS)
def test_each_verdict_has_its_evidence(drawn):
    result = judge_workload(workload(VARIANTS), named(drawn), STACK)
    passes = drawn[REPLAY] == (PASSED, PASSED)
    others = [*drawn[FIRST], *drawn[SECOND]]
    assert (result.verdict is Verdict.WORKS) == (passes and all(e in (PASSED, DIFFERED) for e in others))
    assert (result.verdict is Verdict.AT_RISK) == (passes and any(other in FAULTY for other in others))
    breaks = any(found in (HUNG, ABSENT, BLOCKED) for found in drawn[REPLAY])
    assert (result.verdict is Verdict.BROKEN) == breaks
    assert (result.verdict is Verdict.LEAKS) == (
        not breaks and any(found in (LEAKED, DIFFERED) for found in drawn[REPLAY])
    )
    assert result.because or result.verdict in (Verdict.WORKS, Verdict.UNKNOWN)
    assert not [id for id in result.because if drawn.get(id) == (PASSED, PASSED)]
    assert set(result.unchecked) == {id for id in IDS if any(e in (None, *SILENT) for e in drawn[id])}


@seeded
@given(_RUNS)
def test_a_required_workload_passes_only_if_all_of_it_was_checked_and_its_replay_passed(drawn):
    results = named(drawn)
    result = judge_workload(workload(VARIANTS, required=True), results, STACK)
    cases = {id: CaseResult(id, "", variants) for id, variants in results.items() if variants}
    run = Run("then", STACK, cases, "now", policy=Policy(required=frozenset([REPLAY])), workloads=[result])
    stored = run_from(run.to_json())
    assert stored.workloads == [result]
    may_pass = result.verdict in (Verdict.WORKS, Verdict.AT_RISK) and not result.unchecked
    assert (conclude(stored).exit_status == YES) == may_pass
    assert (gate(night_of(stored), []).exit_status == YES) == may_pass


@pytest.mark.parametrize(("other_mode", "verdict"), [("legacy", "works"), ("dmabuf", "unknown")])
def test_machines_add_up_to_a_verdict_only_if_they_have_one_stack(other_mode, verdict):
    journal = Journal()
    journal.plan([Slot(id, "") for id in IDS], {}, [])
    journal.plan_workloads([workload()])
    journal.meet("one", STACK)
    journal.meet("two", STACK | {"ipc_mode": other_mode})
    for id, machine in zip(IDS, ("one", "one", "two"), strict=True):
        journal.add(id, "", replace(PASSED, machine=machine), 0)
    journal.save()
    assert [workload.verdict for workload in journal.run.workloads] == [verdict]

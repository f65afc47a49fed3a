"""A known bug excuses only what it can have caused: at its own frequency, and only where it is present."""

from dataclasses import replace

import pytest

from hip_regress import Crash, Leak
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import Edition
from hip_regress._catalogue.records import Measured, records
from hip_regress._errors import Reason
from hip_regress._reports.terminal import describe_stack
from hip_regress._results.alibis import withdraw_excuses
from hip_regress._results.baseline import Baseline
from hip_regress._results.model import CaseResult, Run
from hip_regress._results.stacks import stack_differences
from hip_regress._results.tally import Tally
from hip_regress._results.workloads import judge_workload, unjudged
from hip_regress._variables import gpu_variables, settings_of
from hip_regress._verdicts.expectation import Expectation, Known, expectation
from hip_regress._verdicts.observation import Lead, Observation
from hip_regress._verdicts.verdict import judge

CATALOGUE = Catalogue()
STACK = next(
    dict(record.stack)
    for record in records("virtual")
    if (str(record.release), record.traits.ipc_mode, record.traits.target, record.traits.driver)
    == ("7.2.4", "dmabuf", "gfx90a", "amdgpu-dkms")
)
PASSES = Observation()


def expected_of(id, **changes):
    entry = CATALOGUE.get(id)
    return entry.variants[0], expectation(
        CATALOGUE, entry, entry.variants[0], StackTraits.of(STACK | changes)
    )


def exporter_dies(signal):
    return Observation(Crash("exit", signal), lead=Lead(frozenset(["hipIpcGetMemHandle"])))


def tallied(variant, expected, observations, repeat=1):
    tally, observations = Tally("ID", variant, expected, Baseline(), repeat), iter(observations)
    while tally.wants_more:
        tally.add(next(observations))
    return tally.result(0)


def test_a_run_that_a_rare_bug_stopped_is_made_again():
    result = tallied(*expected_of("IPC-002"), [exporter_dies("SIGABRT"), PASSES])
    assert (result.outcome, result.runs) == ("passed", 1) and "blocked by IPC-017" in result.note


@pytest.mark.parametrize("repeat", [1, 3, 40])
def test_a_rare_bug_does_not_explain_a_crash_in_every_other_run(repeat):
    runs = [exporter_dies("SIGABRT")] * 5 + [PASSES, exporter_dies("SIGABRT")] * 40
    result = tallied(*expected_of("IPC-002"), runs, repeat)
    assert result.outcome == "regression" and "too often to be IPC-017" in result.note


def test_nor_one_that_always_follows_a_known_failure():
    both = Observation(Leak("vram"), under_test=True, further=(exporter_dies("SIGABRT"),))
    assert tallied(*expected_of("IPC-001"), [both] * 5).outcome == "regression"
    assert tallied(*expected_of("IPC-001"), [both, replace(both, further=())]).outcome == "known-bug"


def test_nor_another_signal():
    assert tallied(*expected_of("IPC-002"), [exporter_dies("SIGILL")]).outcome == "regression"


@pytest.mark.parametrize(("repeat", "outcome"), [(2, "known-bug"), (20, "changed")])
def test_a_bug_that_seldom_showed_does_not_explain_a_failure_in_every_run(repeat, outcome):
    known = Known((Leak("vram"),), "", intermittent=True, rate=Measured(runs=53, failures=14))
    runs = [Observation(Leak("vram"), under_test=True)] * repeat
    assert tallied(expected_of("IPC-002")[0], Expectation((known,)), runs, repeat).outcome == outcome


@pytest.mark.parametrize(
    ("culprit", "outcomes"),
    [
        ({"outcome": "fixed"}, ["changed", "regression"]),
        ({"outcome": "not-reproduced", "intermittent": (Leak(),)}, []),
        ({"outcome": "not-reproduced", "race": True}, []),
        ({"outcome": "passed", "control": True}, []),
        ({"outcome": "known-bug", "symptom": Leak("vram")}, []),
    ],
)
def test_a_bug_that_passed_in_the_same_run_excuses_nothing(result, culprit, outcomes):
    results = {
        "IPC-001": result(**culprit),
        "USE-007": result("known-bug", Leak("vram"), due_to=("IPC-001",)),
        "VMM-001": result("unsupported", Leak("vram"), reason=Reason.BLOCKED, blocked_by="IPC-001"),
    }
    run = Run("", cases={id: CaseResult(id, "", [variant]) for id, variant in results.items()})
    assert sorted(variant.outcome.value for _, variant in withdraw_excuses(run)) == outcomes


@pytest.mark.parametrize(
    ("passing", "blamed"), [(["IPC-001"], "IPC-011"), (["IPC-001", "IPC-011"], "USE-007")]
)
def test_a_workload_does_not_blame_what_passed(result, passing, blamed):
    results = {"USE-007": [result("known-bug", Leak("vram"), due_to=("IPC-001", "IPC-011"))]}
    results |= {id: [result("fixed")] for id in passing}
    workload = unjudged(CATALOGUE, Edition(CATALOGUE.get("USE-007")))
    assert judge_workload(workload, results, STACK).because == (blamed,)


def test_a_patched_blocker_no_longer_excuses_a_whole_run(hip_regress, write_cases):
    cases = write_cases("""
        REFUSED = Error("hipFree", 1)
        @reproducer("ACME-001", known=[Bug(REFUSED, blocks=[REFUSED])])
        def test_mended(worker):
            worker.hipFree(worker.hipMalloc(MiB))
        @reproducer("ACME-002")
        def test_fails_alike(worker):
            worker.hipFree(1)
    """)
    run = hip_regress("run", "ACME", "--device", "virtual", "--runtime", "6.3.3", "--cases", cases)
    assert (run.status, run.outcomes["ACME-002"]) == (1, "regression")
    assert "the bug of ACME-001, which passed in this run" in run.stdout


def test_a_variable_that_hides_a_bug_fixes_nothing():
    tuned = {"variables": {"DEBUG_HIP_MEM_POOL_VMHEAP": "0"}}
    assert judge(PASSES, expected_of("IPC-001")[1]).outcome == "fixed"
    verdict = judge(PASSES, expected_of("IPC-001", **tuned)[1])
    assert verdict.outcome == "not-reproduced" and "DEBUG_HIP_MEM_POOL_VMHEAP=0" in verdict.note
    assert describe_stack(STACK | tuned).endswith("with DEBUG_HIP_MEM_POOL_VMHEAP=0")
    [difference] = stack_differences(STACK | {"variables": {}}, STACK | tuned)
    assert str(difference) == "variable DEBUG_HIP_MEM_POOL_VMHEAP unset -> 0"


def test_only_variables_that_change_behaviour_are_settings():
    settings = {"HSA_CU_MASK": "0:0-3", "REMOTE_ALLOC": "1", "HSA_OVERRIDE_GFX_VERSION": "9.0.10"}
    others = {"ROCM_PATH": "/opt/rocm", "HIP_PATH": "/opt/rocm", "AMD_LOG_LEVEL": "4", "CUDA_VERSION": "13"}
    others |= {"HIP_VISIBLE_DEVICES": "0", "HIP_REGRESS_RUNTIME": "7.2.4", "AMD_API_KEY": "x", "HOME": "/"}
    assert settings_of({"device": "amd", "variables": gpu_variables(settings | others)}) == settings

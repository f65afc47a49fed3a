"""The rules, held against programs that were written without them: the hunt's, the cases and the traces."""

from dataclasses import replace

import pytest

from hip_regress._calls.constants import Code
from hip_regress._catalogue.steps import program_of
from hip_regress._hunt import generator
from hip_regress._hunt.recipe import Turn, played
from hip_regress._hunt.steering import Lessons
from hip_regress._hunt.world import Limits
from hip_regress._program.recorder import NoProgramError
from hip_regress._program.rehearsal import rehearse
from hip_regress._rules.breaches import Breaches, breaches_of
from hip_regress._state.state import State
from hip_regress._state.verbs import apply
from tests.hunt.aimed import COMPANY, aimed
from tests.matching.test_traces import CATALOGUE, history_of, traces
from tests.rules.script import WHOLE

# The cases that make a mistake on purpose, or that replay software which makes one.
DELIBERATE = {
    "IPC-002": "own-handle",
    "IPC-010": "wrong-object",
    "IPC-013": "use-after-free",
    "IPC-016": "free-while-open",
    "VMM-002": "use-after-free",
    "VMM-003": "unknown-object",
    "VMM-005": "wrong-object",
    "VMM-021": "still-mapped",
    "VMM-033": "no-room",
    "VMM-037": "mismatched-free",
    "VMM-039": "still-mapped",
    "VMM-052": "double-free",
    "VMM-058": "out-of-range",
    "POOL-004": "wrong-object",
    "POOL-005": "invalid-value",
    "POOL-009": "no-room",
    "POOL-010": "no-room",
    "POOL-018": "no-room",
    "POOL-030": "wrong-object",
    "POOL-038": "forbidden-in-capture",
    "POOL-042": "no-room",
    "GRAPH-003": "double-free",
    "GRAPH-015": "forbidden-in-capture",
    "GRAPH-021": "no-room",
    "GRAPH-023": "no-room",
    "EXT-003": "unknown-object",
    "USE-004": "mismatched-free",
    "USE-005": "free-while-open",
    "USE-017": "mismatched-free",
}
OWN = {
    "own_opens_own_handle": "own-handle",
    "own_exports_malloc": "unknown-object",
    "own_access_past_mapping": "out-of-range",
    "own_access_before_map": "out-of-range",
    "own_global_capture_alloc": "forbidden-in-capture",
    "own_over_quota": "no-room",
    "own_pool_missing_gpu": "invalid-value",
    "own_free_node_for_malloc": "wrong-object",
    "own_sync_captured_event": "forbidden-in-capture",
    "own_pinned_after_free": "use-after-free",
    "own_copy_too_long": "out-of-range",
    "own_deadlock": "wait-for-held-work",
    "own_relaunch": "relaunch-before-free",
}


def generated(seed, monkeypatch, with_mistakes):
    monkeypatch.setattr(generator, "_LENGTHS", [100])
    if with_mistakes:
        monkeypatch.setattr(generator, "_MISTAKEN", 1)
    return rehearse(generator.generate(str(seed), Limits(2, is_virtual=with_mistakes), Lessons()).program())


@pytest.mark.parametrize("seed", range(40))
def test_a_generated_call_breaks_a_rule_only_if_it_must_be_refused(seed, monkeypatch):
    only_refusals_break_rules(generated(seed, monkeypatch, with_mistakes=seed % 2 == 0))


@pytest.mark.parametrize("family", COMPANY)
@pytest.mark.parametrize("seed", range(3))
def test_so_does_each_call_of_the_rarer_families(family, seed):
    playthrough = aimed(f"{family} {COMPANY[family]}", Limits(2, True, processes=1 + seed % 2), seed, 300)
    only_refusals_break_rules(rehearse(playthrough.program()))


def test_sending_a_buffers_dma_buf_does_not_free_it():
    moves = ["malloc", "export_buffer", "export_range", "send", "open_buffer"]
    playthrough = played(
        [Turn(serial, name, {"of": "small buffer"}) for serial, name in enumerate(moves)], Limits(1, True)
    )
    assert len(playthrough.recipe) == len(moves)
    only_refusals_break_rules(rehearse(playthrough.program()))


def only_refusals_break_rules(calls):
    breaches = Breaches(state := State(), WHOLE, sees_ends_late=False)
    for call in calls:
        if call.code == Code.hipErrorHostMemoryAlreadyRegistered:
            continue  # The code says it all, and there is no rule for it.
        # The rules that only explain a refusal must have nothing to say of a valid call either.
        if not call.has_failed and call.function != "read":
            assert not Breaches(state, WHOLE).check(replace(call, code=1)), str(call)
        assert bool(breaches.check(call)) == call.has_failed, str(call)
        apply(state, call)


def test_a_generated_program_breaks_a_rule_once_its_waits_are_gone(monkeypatch):
    waits = ("Synchronize", "WaitEvent", "Query", "Memcpy", "hipFree", "hipMemset")
    broken = set()
    for seed in range(12):
        calls = generated(seed, monkeypatch, with_mistakes=False)
        hasty = [call for call in calls if not call.function.endswith(waits)]
        broken |= {breach.rule.name for breach in breaches_of(hasty, WHOLE)}
    assert broken >= {"unordered-free", "use-before-allocation", "unmap-in-use"}


@pytest.mark.parametrize("entry", list(CATALOGUE), ids=lambda entry: entry.id)
def test_a_case_breaks_a_rule_only_on_purpose(entry):
    broken = set()
    for variant in entry.variants:
        try:
            calls = rehearse(program_of(entry, variant))
        except NoProgramError:
            continue
        broken |= {breach.rule.name for breach in breaches_of(calls, WHOLE)}
    assert broken == {DELIBERATE.get(entry.id)} - {None}


@traces("ok", "own", "bug")
def test_a_followed_program_breaks_only_the_rule_of_its_own_mistake(trace):
    """A few traces lack what would show their mistake: a wait's flags, or the address of a crash."""
    found = history_of(trace).breaches.found()
    if trace["kind"] == "bug":
        triggers = [trigger for bug in CATALOGUE.get(trace["id"]).known for trigger in bug.triggers]
        found = [breach for breach in found if not any(map(breach.is_meant_by, triggers))]
    assert {breach.rule.name for breach in found} == {OWN.get(trace["name"])} - {None}

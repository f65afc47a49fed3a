import json

import pytest

from hip_regress import Crash, Error, Hang, Leak
from hip_regress._errors import Reason

LEAK, HANG, CRASH = Leak("vram", amount=2**30), Hang("hipFreeAsync"), Crash("hipFreeAsync", "SIGSEGV")
RECORD = (Crash(), Hang())


@pytest.fixture
def diff(night, ask):
    def compare(old, new, rocm="6.3.3"):
        return ask("diff", night("old", {"POOL-016": old}), night("new", {"POOL-016": new}, rocm))

    return compare


@pytest.mark.parametrize(
    ("old", "new", "status", "heading"),
    [
        (["passed"], ["known-bug", LEAK], 1, "newly failing"),
        (["fixed"], ["regression", LEAK], 1, "newly failing"),
        (["passed"], ["unsupported"], 1, "newly unsupported"),
        (["passed"], ["error"], 1, "newly without a verdict"),
        (["regression", LEAK], ["error"], 3, "cannot tell if these got worse"),
        (["error"], ["error"], 0, "no result changed"),
        (["unsupported"], ["known-bug", LEAK], 0, "newly failing"),
        (["known-bug", LEAK], ["passed"], 0, "newly fixed"),
        (["known-bug", Error("hipFree", 1)], ["known-bug", Error("hipFree", 2)], 0, "changed symptom"),
        (["known-bug", LEAK], ["changed", Error("hipFree", 999)], 1, "no bug or baseline explains"),
        (["known-bug", LEAK], ["changed", CRASH], 1, "changed symptom"),
        (["regression", LEAK], ["known-bug", Leak("vram", amount=5)], 0, "no result changed"),
        (["passed"], ["not-reproduced"], 0, "no result changed"),
    ],
)
def test_compares_what_was_observed(diff, result, old, new, status, heading):
    found, text = diff(result(*old), result(*new))
    assert found == status and heading in text


def test_a_case_that_passed_and_is_no_longer_run_is_worse(night, ask, result):
    old = night("old", {"IPC-001": result("known-bug", LEAK), "IPC-002": result()})
    status, text = ask("diff", old, night("new", {"IPC-004": result()}, finished=None))
    assert status == 1 and text.endswith("worse: IPC-002\n")
    assert "no longer run" in text and "newly run" in text and "the new run did not finish" in text


def test_a_known_bug_does_not_hide_a_variant_that_got_worse(diff, result):
    known = result("known-bug", LEAK, name="large")
    status, text = diff([known, result(name="small")], [known, result("known-bug", LEAK, name="small")])
    assert status == 1 and "[small] correct -> 1.0 GiB still held" in text


@pytest.mark.parametrize("old", ["error", "unsupported"])
def test_a_failure_after_no_verdict_is_worse_unless_on_record_for_an_unchanged_stack(diff, result, old):
    assert diff(result(old), result("known-bug", LEAK))[0] == 0
    assert diff(result(old), result("regression", LEAK))[0] == 1
    assert diff(result(old), result("known-bug", LEAK), rocm="7.0.0")[0] == 1


def test_an_id_is_listed_once_under_its_worst_change(diff, result):
    old = [result("known-bug", LEAK, name="large"), result(name="small")]
    text = diff(old, [result(name="large"), result("regression", HANG, name="small")])[1]
    assert text.count("    POOL-016") == 1 and "newly failing" in text and "newly fixed" not in text
    assert "also [large] 1.0 GiB still held -> correct" in text


def test_the_worst_comes_first(night, ask, result):
    old = {"IPC-001": result("unsupported"), "IPC-002": result(), "IPC-003": result(), "IPC-004": result()}
    new = {"IPC-001": result("known-bug", CRASH), "IPC-002": result("unsupported")}
    new |= {"IPC-003": result("regression", LEAK), "IPC-004": result("regression", CRASH)}
    text = ask("diff", night("old", old), night("new", new))[1]
    assert sorted(old, key=text.index) == ["IPC-004", "IPC-003", "IPC-002", "IPC-001"]


def test_a_change_of_reason_shows(diff, result):
    absent = result("unsupported", reason=Reason.ABSENT)
    one, other = (
        result("unsupported", reason=Reason.BLOCKED, blocked_by=id) for id in ("IPC-007", "IPC-017")
    )
    status, text = diff(absent, one)
    assert status == 0 and "unsupported (absent) -> unsupported (blocked by IPC-007)" in text
    assert "unsupported for another reason" in diff(one, other)[1]
    assert (
        "no result changed" in diff(absent, result("unsupported", reason=Reason.ABSENT, note="reworded"))[1]
    )


def test_names_what_changed_in_the_environment(night, ask, result):
    old = night("old", {"IPC-002": result()}, "6.1.0", {"driver_version": "6.7"})
    new = night("new", {"IPC-002": result()}, "6.3.3", {"driver_version": "6.10", "kernel": "6.11"})
    status, text = ask("diff", old, new)
    assert status == 0
    assert all(
        words in text for words in ("ROCm 6.1.0 -> 6.3.3", "kernel 6.8 -> 6.11", "version 6.7 -> 6.10")
    )


def test_an_intermittent_bug_does_not_flap(diff, result):
    states = [
        result(*outcome, intermittent=RECORD, race=True)
        for outcome in (["not-reproduced"], ["known-bug", HANG], ["known-bug", CRASH])
    ]
    for old in states:
        for new in states:
            status, text = diff(old, new)
            assert status == 0 and ("may be luck" in text) == (old is not new)


def test_an_upgrade_that_brings_an_intermittent_bug_is_worse(diff, result):
    assert diff(result(), result("known-bug", HANG, intermittent=RECORD), rocm="7.0.0")[0] == 1


def test_an_intermittent_record_excuses_no_other_failure(diff, result):
    old, new = result("not-reproduced", intermittent=RECORD), result("changed", LEAK, intermittent=RECORD)
    assert diff(old, new)[0] == 1


@pytest.mark.parametrize(("before", "now", "status"), [(0, 20, 1), (1, 20, 1), (0, 3, 0), (6, 12, 0)])
def test_repeats_tell_a_change_from_chance(diff, result, before, now, status):
    old, new = (
        result(*(["known-bug", HANG] if count else []), runs=20, failures=count, intermittent=RECORD)
        for count in (before, now)
    )
    assert diff(old, new)[0] == status


def test_a_known_race_that_passed_once_may_fail_again(diff, result):
    passed_once = result("not-reproduced", race=True, intermittent=(HANG,))
    assert diff(passed_once, result("known-bug", HANG, race=True))[0] == 0
    assert diff(passed_once, result("regression", HANG, race=True))[0] == 1


def test_a_race_that_nothing_excuses_is_worse_with_a_caution(diff, result):
    status, text = diff(result(race=True), result("regression", HANG, race=True))
    assert status == 1 and "the pass may be luck" in text


def test_a_hang_is_the_same_while_it_shares_a_call(diff, result):
    old = result("known-bug", Hang("hipMallocAsync", other_calls=("hipFreeAsync",)))
    assert "no result changed" in diff(old, result("known-bug", HANG))[1]
    assert "changed symptom" in diff(old, result("changed", Hang("hipMemcpy")))[1]


def test_matrices_are_compared_stack_by_stack(night, ask, result, tmp_path):
    for name, rocm, outcome in [
        ("old/6.1.0-legacy", "6.1.0", ["known-bug", LEAK]),
        ("old/6.3.3-legacy", "6.3.3", ["passed"]),
        ("new/6.1.0-legacy", "6.1.0", ["known-bug", LEAK]),
        ("new/7.0.0-legacy", "7.0.0", ["regression", LEAK]),
    ]:
        night(name, {"IPC-001": result(*outcome)}, rocm)
    status, text = ask("diff", tmp_path / "old", tmp_path / "new")
    assert status == 1 and text.count("WORSE") == 1
    assert "virtual 6.3.3 legacy -> virtual 7.0.0 legacy" in text
    assert ask("diff", tmp_path / "old/6.3.3-legacy", tmp_path / "old")[0] == 0


def test_reads_the_minimal_form(tmp_path, ask):
    for name, entry in [
        ("old", {"outcome": "passed"}),
        ("new", {"outcome": "known-bug", "symptom": {"kind": "leak"}}),
    ]:
        (tmp_path / name).mkdir()
        environment = {"device": "virtual", "hip_version": "6.1.40091"}
        data = {"format": 1, "environment": environment, "results": [{"id": "IPC-001", **entry}]}
        (tmp_path / name / "results.json").write_text(json.dumps(data))
    assert ask("diff", tmp_path / "old", tmp_path / "new")[0] == 1
    assert ask("diff", tmp_path / "new", tmp_path / "old")[0] == 0
    assert ask("report", tmp_path / "old", tmp_path / "new")[0] == 0
    assert '{ kind = "leak" }' in ask("baseline", tmp_path / "new")[1]


def test_models_and_drivers_are_told_apart_and_paired(night, result, ask, tmp_path):
    machines = [{}, {"model": "mi300x"}, {"model": "mi210", "driver": "mainline"}]
    for side, rocm in (("old", "6.4.3"), ("new", "7.2.4")):
        for number, machine in enumerate(machines):
            night(f"{side}/{rocm}-{number}", {"IPC-001": result()}, rocm, machine)
    status, said = ask("diff", tmp_path / "old", tmp_path / "new")
    assert status == 0
    for suffix in ("", " mi300x", " mainline"):
        assert f"virtual 6.4.3 legacy{suffix} -> virtual 7.2.4 legacy{suffix}" in said

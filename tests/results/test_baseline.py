import re
from dataclasses import replace

import pytest

from hip_regress import Crash, Error, Hang, Leak, Wrong
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.variants import Variant
from hip_regress._errors import UsageError
from hip_regress._results.baseline import Expect, Rule
from hip_regress._results.baseline_file import parse, read_text
from hip_regress._verdicts.expectation import Expectation, Known
from hip_regress._verdicts.observation import Observation
from hip_regress._verdicts.verdict import judge

CATALOGUE = Catalogue()
LEAK = Leak("vram", amount=2**30)
ENTRY = '[IPC-001]\nexpect = "fail"\nreason = "déjà vu"\nsymptoms = [{ kind = "leak" }]\n'


def read(path):
    return parse(str(path), read_text(path), CATALOGUE)


@pytest.fixture
def verdict_after(night, ask):
    """The outcome of a later observation, under the baseline made from one result."""

    def outcome(first, symptom=None, under_test=True, runs=1):
        folder = night("run", {"POOL-016": first})
        assert ask("baseline", folder, "--force")[0] == 0
        _, rule = read(folder / "baseline.toml").rule_for("POOL-016", Variant())
        recorded = Expectation(known=(Known((Leak(),), "known"),), blockers=(Known((Error(),), "blocked"),))
        seen = Observation(symptom, under_test, raced=first.race)
        return judge(seen, rule.override(recorded), runs).outcome.value

    return outcome


def test_a_pass_makes_a_known_bug_or_a_blocker_a_regression(verdict_after, result):
    assert verdict_after(result()) == "passed"
    assert verdict_after(result(), LEAK) == verdict_after(result(), Error("hipFree", 1)) == "regression"


def test_a_regression_names_the_blocker_that_a_pass_overrides():
    recorded = Expectation(blockers=(Known((Error(),), "blocked by IPC-007"),))
    verdict = judge(Observation(Error("hipFree", 1)), Rule(Expect.PASS).override(recorded))
    assert verdict.outcome.value == "regression" and "blocked by IPC-007" in verdict.note


def test_a_failure_is_accepted_in_that_form_only(verdict_after, result):
    first = result("regression", LEAK)
    assert verdict_after(first, Leak("vram", amount=7)) == "known-bug"
    assert verdict_after(first, Leak("threads")) == "changed"
    assert verdict_after(first, LEAK, under_test=False) == "regression"
    assert verdict_after(replace(first, under_test=False), LEAK, under_test=False) == "known-bug"
    assert verdict_after(first) == "fixed"


def test_a_hang_may_be_caught_in_other_calls(verdict_after, result):
    first = result("regression", Hang("hipMallocAsync", other_calls=("hipFreeAsync",)), race=True)
    assert verdict_after(first, Hang("hipStreamCreate", other_calls=("hipFreeAsync",))) == "known-bug"
    assert verdict_after(first, Hang("hipMemcpy")) == "changed"
    assert (verdict_after(first), verdict_after(first, runs=10)) == ("not-reproduced", "fixed")


@pytest.mark.parametrize("first", [["not-reproduced"], ["known-bug", Crash("hipFreeAsync", "SIGSEGV")]])
def test_an_intermittent_bug_stays_so_however_it_fell_that_night(verdict_after, result, first):
    first = result(*first, intermittent=(Crash(), Hang()), race=True)
    assert verdict_after(first, Hang("hipMemcpy")) == "known-bug"
    assert verdict_after(first, runs=10) == "not-reproduced"
    assert verdict_after(first, LEAK) == "changed"


def test_repeats_reveal_an_intermittent_failure_and_all_its_forms(verdict_after, result):
    first = result("regression", Hang("hipFree"), runs=9, failures=2, other_symptoms=(Wrong("byte"),))
    assert (verdict_after(first), verdict_after(first, Wrong("byte"))) == ("not-reproduced", "known-bug")


def test_any_text_survives_being_written(night, ask, result):
    text = 'a "b" \\ \n[IPC-002]\x7f\x1b é 🙂\xa0\u202e\x85' + " and so on" * 12
    folder = night(
        "run", {"ACME-001": result("regression", Wrong(text), name=text, control=True)}, title=text
    )
    ask("baseline", folder)
    ((slot, rule),) = read(folder / "baseline.toml").rules.items()
    assert not re.search("[\x1b\u202e\x85]", (folder / "baseline.toml").read_text())
    assert slot.variant == text and rule.symptoms == (Wrong(text),)


def test_an_edited_file_is_not_overwritten(night, ask, result):
    folder = night("run", {"IPC-002": result()})
    (folder / "baseline.toml").write_text(ENTRY)
    status, text = ask("baseline", folder)
    assert status == 2 and "--force" in text and (folder / "baseline.toml").read_text() == ENTRY


def test_a_matrix_needs_one_of_its_stacks_named(night, ask, result, tmp_path):
    night("a", {"IPC-002": result()})
    night("b", {"IPC-002": result()})
    status, text = ask("baseline", tmp_path)
    assert status == 2 and str(tmp_path / "b") in text


@pytest.mark.parametrize(
    "saved",
    [
        ENTRY.encode("utf-8-sig"),
        ENTRY.encode("utf-16"),
        ENTRY.encode("cp1252"),
        ENTRY.replace(" = ", " =\xa0").encode(),
        ENTRY.replace("\n", "\r\n").encode("utf-8-sig"),
        ENTRY.replace("\n", "\r").encode(),
        ENTRY.replace("IPC-001", "ipc-1").encode(),
        ENTRY.replace('expect = "fail"', 'Expect = "FAIL"').replace('"leak"', '"Leak"').encode(),
    ],
)
def test_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "site.toml").write_bytes(saved)
    assert read(tmp_path / "site.toml") == parse("site.toml", ENTRY, CATALOGUE)


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ('"fail"', '"flaky"', "choose from pass, fail"),
        ('"fail"', "fail", "not valid TOML.*line 2"),
        ('"fail"', '"pass"', "a pass has no symptoms"),
        ("reason", 'anywhere = "yes"\nreason', "Expected `bool`.*anywhere"),
        ("reason", "reasn", "did you mean `reason`"),
        ("reason", "# reason", "`reason` is missing"),
        ("symptoms", "# symptoms", "`symptoms` is missing"),
        ('"leak"', '"leak", resource = "disk"', "choose from vram"),
        ('"leak"', '"error", code = "hipOops"', "whole number"),
        ("reason", 'expires = "01/02/2031"\nreason', "YYYY-MM-DD"),
        ("[IPC-001]", "[ipc-1]\nexpect = 'pass'\n[IPC-001]", "two entries"),
    ],
)
def test_a_mistake_names_the_file_the_entry_and_the_cause(right, wrong, cause):
    with pytest.raises(UsageError, match=rf"^site\.toml, entry \[IPC-001\]: .*{cause}"):
        parse("site.toml", ENTRY.replace(right, wrong), CATALOGUE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no entries"),
        (f"format = 2\n{ENTRY}", "upgrade hip-regress"),
        (ENTRY.replace("IPC-001", "IPC-999"), "there is no IPC-999"),
        ("a = " + "[" * 5000, "recursion"),
    ],
    ids=["empty", "newer", "unknown", "nested"],
)
def test_what_is_no_baseline_is_refused(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse("site.toml", text, CATALOGUE)


def test_an_absurdly_large_file_is_refused_unread(tmp_path, ask):
    with (tmp_path / "huge.toml").open("wb") as file:
        file.truncate(2**36)
    status, text = ask("run", "--baseline", tmp_path / "huge.toml")
    assert status == 2 and "too large" in text


def test_gates_a_run_and_reports_stale_entries(hip_regress, write_cases, tmp_path):
    cases = write_cases("""
        @reproducer("ACME-001")
        def test_feature():
            require(False, "no such feature")
    """)
    (tmp_path / "site.toml").write_text("""
        stack = { rocm_version = "6.3.3" }
        vmm-1 = { expect = "pass" }
        acme-1 = { expect = "pass" }
        acme-2 = { expect = "pass" }
        ipc-2 = { expect = "fail", reason = "once", symptoms = { kind = "hang" } }
        ipc-3 = { expect = "pass", expires = 2020-01-31 }
    """)
    done = hip_regress(
        *("run", "VMM-001", "IPC-002", "IPC-003", "ACME", "--runtime", "6.1.0", "-n", "2"),
        *("--cases", cases, "--baseline", tmp_path / "site.toml"),
    )
    assert done.status == 1
    expected = {"VMM-001": "regression", "ACME-001": "regression", "IPC-002": "fixed", "IPC-003": "known-bug"}
    assert done.outcomes == expected
    stale = re.findall(r"stale entry in site.toml: (\S+ \w+)", done.stdout)
    assert sorted(stale) == ["ACME-002 names", "IPC-002 expects", "IPC-003 expired"]
    assert "made on another stack: ROCm 6.3.3 -> 6.1.0" in done.stdout

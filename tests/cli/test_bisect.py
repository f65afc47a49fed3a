import pytest

from hip_regress import Crash, Hang, Leak, _runtimes
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli import bisect
from hip_regress._comparison import behaviour
from hip_regress._comparison.behaviour import Behaviour
from hip_regress._results.model import VariantResult
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome

VIRTUAL = ("--device", "virtual")


def did(observed, symptom=None, race=False, runs=1, outcome=Outcome.PASSED):
    return Behaviour((VariantResult("", False, outcome, Observed(observed), symptom, race=race, runs=runs),))


def test_each_change_between_real_releases_is_named(hip_regress):
    done = hip_regress("bisect", "vmm-1", *VIRTUAL, "--runtime", "6.3.3", "6.0.2", "--runtime", "6.1")
    assert done.status == 0 and "virtual GPU" in done.stdout
    assert "to fail, between 6.0.2 and 6.1.0" in done.stdout
    assert "fixed between 6.1.0 and 6.3.3" in done.stdout


def test_git_is_told_of_a_real_build_and_to_skip_a_failed_set_up(hip_regress, write_cases):
    tree = _runtimes.resolve("6.1.0").root
    assert hip_regress("bisect", "VMM-001", *VIRTUAL, "--git-bisect", "--runtime", tree).status == 1
    cases = write_cases('@reproducer("ACME-001")\ndef test_it(worker):\n    worker.hipFree(1)')
    done = hip_regress("bisect", "ACME-001", *VIRTUAL, "--git-bisect", "--runtime", tree, "--cases", cases)
    assert done.status == 125 and "in set-up" in done.stdout


@pytest.mark.parametrize(
    ("seen", "flags", "status"),
    [
        (did("correct"), [], 0),
        (did("correct"), ["--find-fix"], 1),
        (did("failed", Leak("vram"), outcome=Outcome.KNOWN_BUG), [], 1),
        (did("failed", Leak("vram")), ["--find-fix", "--symptom", "leak"], 0),
        (did("failed", Crash()), ["--symptom", "leak"], 125),
        (did("unsupported"), [], 125),
        (did("error"), ["--find-fix"], 125),
        (Behaviour(trouble="the library does not load"), [], 125),
    ],
)
def test_git_exit_status(ask, monkeypatch, seen, flags, status):
    monkeypatch.setattr(bisect, "observe", lambda *_: seen)
    assert ask("bisect", "IPC-001", *VIRTUAL, "--git-bisect", "--runtime", "6.1.0", *flags)[0] == status


def test_a_commit_that_did_not_build_is_skipped(ask, tmp_path):
    assert ask("bisect", "IPC-001", *VIRTUAL, "--git-bisect", "--runtime", tmp_path)[0] == 125


def test_the_id_may_follow_the_runtime(ask, tmp_path):
    assert ask("bisect", *VIRTUAL, "--git-bisect", "--runtime", tmp_path, "ipc-1")[0] == 125


@pytest.mark.parametrize("words", [["IPC-999", "--runtime", "6.1.0"], ["IPC-001", "--runtim", "6.1.0"]])
def test_bad_usage_stops_git_instead_of_marking_commits(hip_regress, words):
    assert hip_regress("bisect", *words, "--git-bisect").status == 128


def test_a_runtime_without_a_verdict_is_stepped_over(ask, monkeypatch):
    seen = iter([did("correct"), Behaviour(trouble="broken"), did("failed", Leak("vram"))])
    monkeypatch.setattr(bisect, "observe", lambda *_: next(seen))
    status, said = ask("bisect", "IPC-002", *VIRTUAL, "--runtime", "6.0.2", "6.1.0", "6.3.3")
    assert status == 3 and "no verdict: broken" in said and "broken between 6.0.2 and 6.3.3" in said


def test_observations_are_compared_not_verdicts():
    known = did("failed", Hang("hipFree", other_calls=("hipMalloc",)), outcome=Outcome.KNOWN_BUG)
    assert known.resembles(did("failed", Hang("hipMalloc"), outcome=Outcome.REGRESSION))
    assert not known.resembles(did("failed", Crash("hipFree"), outcome=Outcome.KNOWN_BUG))
    assert did("failed", Leak("vram", amount=1)).resembles(did("failed", Leak("vram", amount=2)))


def test_a_race_that_passes_once_is_run_again(monkeypatch, tmp_path):
    def run(entry, flags, repeat, out):
        return did("correct", race=True) if repeat == 1 else did("failed", Hang(), race=True, runs=repeat)

    monkeypatch.setattr(behaviour, "_run", run)
    seen = behaviour.observe(Catalogue().get("POOL-001"), [], None, tmp_path)
    assert seen.state == "failed" and seen.variants[0].runs == 10


def test_a_rare_bug_must_stay_away_for_as_many_runs_as_rule_out_luck(monkeypatch, tmp_path):
    monkeypatch.setattr(behaviour, "_run", lambda entry, flags, repeat, out: did("correct", runs=repeat))
    rare, steady = (
        behaviour.observe(Catalogue().get(id), [], None, tmp_path) for id in ("POOL-012", "VMM-001")
    )
    assert (12 / 13) ** rare.variants[0].runs < 0.001  # It showed in one run of 13 on a recorded stack.
    assert steady.variants[0].runs == 1

"""How a large run, diff or matrix ends."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from hip_regress import Crash, Leak
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._comparison.gate import conclude
from hip_regress._comparison.release_runs import read_nights
from hip_regress._reports.grid import grid_lines
from hip_regress._reports.transcript import Style, Transcript
from hip_regress._results.folder import write_run
from hip_regress._results.journal import Journal
from hip_regress._results.model import CaseResult, Slot, WorkloadVerdict
from hip_regress._results.nights import read_night
from hip_regress._verdicts.verdict import Outcome, Policy

SCREEN = 24


@pytest.fixture(scope="module")
def catalogue():
    return Catalogue()


@pytest.fixture(scope="module")
def recorded(catalogue):
    stack = dict.fromkeys(("ipc_mode", "model", "driver"))
    return [night.runs[0] for night in read_nights(catalogue, ["6.4.3", "7.2.4"], stack)]


@pytest.fixture
def run(recorded):
    """The whole catalogue on 7.2.4."""
    return replace(recorded[1], cases=dict(recorded[1].cases))


@pytest.fixture
def printed(catalogue):
    """Gives the lines that come while the run goes on, and those of its end."""

    def tell(run, out=Path("a night"), **style):
        shown = []
        transcript = Transcript(Journal(out, run), shown.append, Style(**style))
        for case in run.results:
            transcript.add(Slot(case.id, case.decisive.name), 1, ["at the spot"])
        ending = transcript.closing_lines(conclude(run), catalogue)
        return "\n".join(shown).splitlines(), "\n".join(ending).splitlines()

    return tell


def test_a_large_run_ends_with_one_screen(run, printed):
    shown, ending = printed(run, width=100)
    text = " ".join(" ".join(ending).split())
    assert not shown and len(ending) <= SCREEN and max(map(len, ending)) <= 100
    assert ending[1].startswith("virtual GPU") and "not hardware" in text and "from a replay" in text
    assert all(workload.name in text for workload in run.workloads) and "to turn it off" not in text
    assert "broken pytorch-async-allocator (wrong data, POOL-011, POOL-034);" in text
    assert "detail: hip-regress report 'a night'" in ending and text.endswith("nothing unexpected")
    assert "detail: -v shows every result and each workload's advice" in printed(run, out=None)[1]


def test_a_pipe_has_every_id_and_verbose_has_the_advice_too(run, printed):
    brief = printed(run)[1]
    shown, ending = printed(run, lists_every_id=True)
    assert [line.split()[0] for line in shown] == [case.id for case in run.results] and ending == brief
    also_shown, ending = printed(run, verbose=True)
    assert also_shown == shown and "to turn it off" in "".join(ending) and ending[-len(brief) :] == brief


def test_what_needs_attention_is_shown_as_it_comes_and_again_at_the_end(run, printed, result):
    for id, outcome in (("ACME-001", "regression"), ("ACME-002", "error"), ("ACME-003", "fixed")):
        run.cases[id] = CaseResult(
            id, "Title", [result(outcome, Crash() if outcome == "regression" else None)]
        )
    shown, ending = printed(run)
    assert [line.split()[0] for line in shown] == ["ACME-001", "at", "ACME-002", "at", "ACME-003"]
    assert [" ".join(line.split()[:2]) for line in ending[2:7]] == [
        "unexpected (1):",
        "ACME-001 regression",
        "no verdict",
        "ACME-002 error",
        "fixed, though",
    ]
    assert ending[-1].endswith("unexpected: ACME-001 regression; no verdict for ACME-002")


def test_however_many_are_unexpected_each_is_named(run, printed):
    run.policy = Policy(fail_on_known=True)
    known = [case.id for case in run.results if case.outcome is Outcome.KNOWN_BUG]
    shown, ending = printed(run)
    assert (
        len(ending) <= SCREEN
        and f"  and {len(known) - 5} more, which are shown above and named below" in ending
    )
    assert all(f"{id} known-bug" in ending[-1] and any(line.startswith(id) for line in shown) for id in known)


def test_a_run_that_was_cut_off_gives_no_all_clear(run, printed):
    run.planned, run.finished = list(run.cases), None
    run.cases = {id: run.cases[id] for id in run.planned[:30]}
    run.workloads = [
        replace(found, verdict=WorkloadVerdict.AT_RISK, unchecked=("X",)) for found in run.workloads
    ]
    ending = printed(run)[1]
    assert "the run did not finish; no result for" in ending[-1] and "not checked whole" in "".join(ending)


def test_one_workload_is_a_small_run_however_many_ids_it_needs(run, printed):
    workload = max(run.workloads, key=lambda found: (found.verdict.is_failure, len(found.depends_on)))
    many = (*workload.depends_on, *(replace(workload.replay, id=id) for id in list(run.cases)[:30]))
    run.workloads = [replace(workload, depends_on=many)]
    run.cases = {case.id: run.cases[case.id] for case in (workload.replay, *many) if case.id in run.cases}
    run.planned, run.planned_variants = [], {}
    shown, ending = printed(run)
    assert len(shown) == len(run.cases) and any(line.startswith("    ") for line in ending)


def test_a_broken_detail_command_can_be_pasted(run, printed):
    out = Path("/" + "a long name " * 3)
    ending = "\n".join(printed(run, out, width=50)[1]).replace("\\\n", "").splitlines()
    assert ["detail:", "hip-regress", "report", str(out)] in (
        shlex.split(line) for line in ending if line.startswith("detail")
    )


def test_a_long_diff_ends_with_its_stacks_and_counts(recorded, ask, tmp_path):
    for name, run in zip(("old", "new"), recorded, strict=True):
        write_run(tmp_path / name, run)
    counts, worse = ask("diff", tmp_path / "old", tmp_path / "new")[1].splitlines()[-2:]
    assert counts.startswith("virtual 6.4.3 legacy -> virtual 7.2.4 dmabuf: ") and "newly fixed" in counts
    assert worse.startswith("worse: ")
    ending = ask("diff", "6.4.3", "7.2.4")[1].rpartition("\n\n")[2].splitlines()
    assert ending[0] == "virtual 6.4.3 legacy, recorded -> virtual 7.2.4 dmabuf, recorded:"
    assert ending[1].split()[0] == "worse" and "sglang-pause (broken)" in ending[1]


def test_a_long_grid_ends_with_each_stacks_conclusion(night, result, tmp_path):
    fine = {f"ACME-{number:03}": result() for number in range(1, 31)}
    night("matrix/old", fine, "6.3.3")
    night("matrix/new", fine | {"ACME-001": result("regression", Leak("vram"))}, "6.4.3")
    assert list(grid_lines(read_night(tmp_path / "matrix"), False))[-2:] == [
        "virtual 6.4.3 legacy: 29 passed, 1 regression: unexpected: ACME-001 regression",
        "virtual 6.3.3 legacy: 30 passed: nothing unexpected",
    ]

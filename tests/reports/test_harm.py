"""Wrong data comes first, and looks worst."""

from contextlib import suppress

from hip_regress import Crash, Leak, Wrong
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.steps import program_of
from hip_regress._comparison.gate import conclude
from hip_regress._program.recorder import NoProgramError
from hip_regress._program.vocabulary import inputs_of
from hip_regress._reports.terminal import case_line
from hip_regress._results.folder import write_run
from hip_regress._results.harm import WRONG_DATA, kind_of
from hip_regress._results.model import CaseResult, Run, VariantResult
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome

STACK = {"device": "virtual", "driver": "amdgpu-dkms", "rocm_version": "7.2.4", "ipc_mode": "legacy"}
SYMPTOMS = {
    "ACME-001": Leak("vram"),
    "ACME-002": Wrong("used memory"),
    "ACME-003": Crash("hipFree"),
    "ACME-004": Wrong("the cache", got="0x00 at offset 3"),
}


def run_with(outcome):
    def result(symptom):
        if outcome is Outcome.PASSED:
            return VariantResult("", False, outcome, Observed.CORRECT)
        return VariantResult("", False, outcome, Observed.FAILED, symptom, failures=1)

    return Run(
        "then", STACK, {id: CaseResult(id, "", [result(seen)]) for id, seen in SYMPTOMS.items()}, "now"
    )


def test_a_runs_last_line_begins_with_the_worst():
    words = conclude(run_with(Outcome.REGRESSION)).words
    assert [word for word in words.split() if "ACME" in word] == [
        "ACME-004",
        "ACME-003",
        "ACME-002",
        "ACME-001",
    ]


def test_known_wrong_data_is_painted_as_nothing_else_is():
    known, unknown = run_with(Outcome.KNOWN_BUG), run_with(Outcome.REGRESSION)
    assert ["\x1b[1;37;41m" in case_line(case, True) for case in known.results] == [False, False, False, True]
    assert "\x1b[1;37;41m" not in case_line(unknown.cases["ACME-003"], True)


def test_comparisons_and_reports_begin_with_wrong_data(tmp_path, ask):
    old, new = tmp_path / "old", tmp_path / "new"
    write_run(old, run_with(Outcome.PASSED))
    write_run(new, run_with(Outcome.KNOWN_BUG))
    texts = [ask(command, old, new)[1] for command in ("diff", "gate")]
    assert "worse: ACME-004, " in texts[0]
    ask("report", old, new)
    summary, page = ((new / name).read_text() for name in ("summary.md", "report.html"))
    assert summary.startswith("## hip-regress: 4 got worse; wrong data in ACME-004\n")
    texts += [*summary.split("### ")[1:], summary.partition("<details>")[2]]
    texts += [page.partition(part)[2] for part in ('"objections"', 'id="changes"', 'id="grid"', 'id="cases"')]
    assert {text[text.index("ACME-") :][:8] for text in texts} == {"ACME-004"}
    assert page.count('class="badge wrong-data"') == 2


def test_a_record_tells_which_of_our_comparisons_are_of_data():
    steps = []
    for entry in Catalogue():
        with suppress(NoProgramError):
            steps += [step for variant in entry.variants for step in program_of(entry, variant)]
    names = {
        inputs_of(step.operation, step.arguments, dict(step.keywords))["what"]
        for step in steps
        if step.operation in ("expect_bytes", "expect_stamps", "host_expect")
    }
    assert {kind_of(Wrong(name)) for name in names} == {WRONG_DATA}

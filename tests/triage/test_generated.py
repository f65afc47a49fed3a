import json

import pytest

from hip_regress import Leak
from hip_regress._catalogue import cuda_record
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._errors import UsageError
from hip_regress._maintain.cuda import record_text
from hip_regress._maintain.docs import disagreements, generated_files, with_matrix
from hip_regress._results.model import CaseResult, Run, VariantResult
from hip_regress._results.verdict import Outcome
from hip_regress._triage.standing import STACKS, standing

CUDA = {"device": "cuda", "gpu": "Test GPU", "driver_version": "1.2", "cuda_version": "13.0"}
MARKERS = "before\n<!-- core-matrix -->\nstale\n<!-- /core-matrix -->\nafter\n"


@pytest.fixture(scope="module")
def catalogue():
    return Catalogue()


def run_on(environment, finished="2026-01-02T03:05:00+00:00"):
    passed = VariantResult("", False, Outcome.PASSED, "correct")
    leaked = VariantResult("", False, Outcome.REGRESSION, "failed", Leak("vram"))
    cases = {id: CaseResult(id, "", [each]) for id, each in (("IPC-001", passed), ("IPC-002", leaked))}
    return Run("2026-01-02T03:04:00+00:00", environment, cases, finished)


def test_the_generated_docs_are_current(catalogue):
    stale = [path.name for path, text in generated_files(catalogue).items() if path.read_text() != text]
    assert not stale, "run `python -m hip_regress._maintain docs`"


def test_only_the_readmes_matrix_is_rewritten(catalogue):
    readme = with_matrix(MARKERS, catalogue)
    assert readme.startswith("before\n") and readme.endswith("after\n") and "stale" not in readme
    rows = [line.split(" | ") for line in readme.splitlines() if line.startswith("| [")]
    assert len(rows) == 9 and rows[0][2:5] == ["**leak**", "**leak**", "ok"]
    assert with_matrix(readme, catalogue) == readme


def test_a_case_that_no_measured_release_can_run_is_never_called_ok(catalogue):
    assert {standing(catalogue, catalogue.get("VMM-019"), *stack).words for stack in STACKS} == {"n/a"}


def test_a_cuda_run_becomes_the_record_that_everything_cites(ask, catalogue, tmp_path, monkeypatch):
    monkeypatch.setattr(cuda_record, "RECORD", tmp_path / "record.json")
    assert "no run on CUDA is on record" in ask("show", "IPC-001")[1]
    cuda_record.RECORD.write_text(record_text(catalogue, run_on(CUDA)))
    assert "passes on CUDA (Test GPU, CUDA 13.0, driver 1.2, 2026-01-02)" in ask("show", "IPC-001")[1]
    assert "fails on CUDA: VRAM still held" in ask("show", "IPC-002")[1]
    assert json.loads(ask("list", "--json", "IPC-001")[1])[0]["cuda"]["outcome"] == "passed"
    assert with_matrix(MARKERS, catalogue).count("| **fails** |") == 1


@pytest.mark.parametrize("run", [run_on({**CUDA, "device": "virtual"}), run_on(CUDA, finished=None)])
def test_only_a_finished_cuda_run_can_be_recorded(catalogue, run):
    with pytest.raises(UsageError):
        record_text(catalogue, run)


def test_a_run_that_contradicts_the_table_is_reported(catalogue):
    run = run_on({"device": "virtual", "rocm_version": "6.3.3", "ipc_mode": "legacy"})
    (line,) = disagreements(catalogue, run)
    assert line.startswith("IPC-002 on 6.3.3 legacy: the table says 'ok'")

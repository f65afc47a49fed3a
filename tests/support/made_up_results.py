"""Fixtures that give results without running anything."""

from pathlib import Path

import pytest

from hip_regress._results.folder import write_run
from hip_regress._results.model import CaseResult, Run, VariantResult
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome

OBSERVED = {"passed": "correct", "not-reproduced": "correct", "fixed": "correct"}
OBSERVED |= {"unsupported": "unsupported", "error": "error"}


@pytest.fixture(scope="session")
def stored():
    """What release 0.1.0 wrote. Every later release must open these: never regenerate them."""
    return Path(__file__).parents[1] / "released/format_1"


@pytest.fixture(scope="session")
def result():
    def make(outcome="passed", symptom=None, **fields):
        observed = OBSERVED.get(outcome, "failed")
        fields = {"name": "", "control": False, "failures": int(observed == "failed")} | fields
        return VariantResult(outcome=Outcome(outcome), observed=Observed(observed), symptom=symptom, **fields)

    return make


@pytest.fixture
def night(tmp_path):
    """`night(name, {ID: result or results})` writes a results folder without running anything."""

    def write(name, results, rocm="6.3.3", environment=None, title="A title", **fields):
        stack = {"device": "virtual", "rocm_version": rocm, "ipc_mode": "legacy", "kernel": "6.8"}
        cases = {
            id: CaseResult(id, title, variants if isinstance(variants, list) else [variants])
            for id, variants in results.items()
        }
        fields = {"finished": "2026-01-01T03:00:00+00:00"} | fields
        run = Run("2026-01-01T02:00:00+00:00", stack | (environment or {}), cases, **fields)
        write_run(tmp_path / name, run)
        return tmp_path / name

    return write

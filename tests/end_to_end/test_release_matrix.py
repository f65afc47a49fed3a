"""The whole catalogue, on each real ROCm release."""

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._maintain.docs import disagreements
from hip_regress._results.folder import read_run

STACKS = [("6.0.2", "legacy"), ("6.1.0", "legacy"), ("6.3.3", "legacy"), ("6.3.3", "dmabuf")]
# What the upstream reports say, written apart from the cases' own records. Columns: 6.0.2, 6.1.0, 6.3.3.
CORE = {
    "IPC-001": ("leak", "leak", "passed"),
    "IPC-002": ("passed", "passed", "passed"),
    "IPC-004": ("passed", "passed", "passed"),
    "VMM-001": ("unsupported", "error 801", "passed"),
    "VMM-002": ("unsupported", "blocked by VMM-012", "error 999"),
    "POOL-001": ("hang", "hang", "passed"),
    "POOL-016": ("hang", "hang", None),
}


def brief(result):
    if result["outcome"] == "known-bug":
        return f"{result['symptom']['kind']} {result['symptom'].get('code', '')}".strip()
    return "blocked by VMM-012" if "blocked by VMM-012" in result["summary"] else result["outcome"]


@pytest.mark.parametrize(("release", "ipc_mode"), STACKS)
def test_nothing_unexpected(hip_regress, release, ipc_mode):
    options = "--device", "virtual", "--runtime", release, "--ipc-mode", ipc_mode
    finished = hip_regress("run", *options, "--strict", "-n", "2", timeout=1200)
    assert finished.status == 0, finished.stdout + finished.stderr
    assert not list(disagreements(Catalogue(), read_run(finished.out)))  # with docs/catalogue.md
    assert list(finished.results) == [entry.id for entry in Catalogue()]
    if ipc_mode == "legacy":
        column = STACKS.index((release, ipc_mode))
        due = {id: row[column] for id, row in CORE.items() if row[column]}
        assert {id: brief(finished.results[id]) for id in due} == due
        assert finished.outcomes["POOL-016"] in ("known-bug", "not-reproduced")

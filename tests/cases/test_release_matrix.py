"""Each recorded stack does what its record says. Without --all, most of them do not run."""

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._comparison.recording import disagreements
from hip_regress._results.folder import read_run
from tests.support.tiers import CORE
from tools.measure import STACKS, flags_of

WHOLE = ("7.2.4-dmabuf",)
# The oldest releases, the one other that users still run, and the other GPU, driver and IPC mode.
USUAL = (
    *WHOLE,
    "6.0.2-legacy",
    "6.1.0-legacy",
    "6.4.3-legacy",
    "7.2.4-dmabuf-mi300x",
    "7.2.4-legacy-mainline",
)
# These take up to a minute, and use no IPC, so they run once for each release.
RACES = ("POOL-001", "POOL-016")
WITH_RACES = (*WHOLE, "6.0.2-legacy", "6.1.0-legacy", "6.3.3-legacy")
# What the upstream reports say, written apart from the cases and the records.
REPORTED_STACKS = ("6.0.2-legacy", "6.1.0-legacy", "6.3.3-legacy", "7.2.4-dmabuf")
REPORTED = {
    "IPC-001": ("leak", "leak", "passed", "leak"),
    "IPC-002": ("passed", "passed", "passed", "passed"),
    "IPC-004": ("passed", "passed", "passed", "passed"),
    "VMM-001": ("unsupported", "error 801", "passed", "passed"),
    "VMM-002": ("unsupported", "blocked by VMM-012", "error 999", "passed"),
    "POOL-001": ("hang", "hang", "passed", "passed"),
    "POOL-016": ("hang", "hang", None, None),
}


def brief(result):
    if result["outcome"] == "known-bug":
        return f"{result['symptom']['kind']} {result['symptom'].get('code', '')}".strip()
    return "blocked by VMM-012" if "blocked by VMM-012" in result["summary"] else result["outcome"]


def usual_ids(stack):
    ids = [entry.id for entry in Catalogue() if stack in WHOLE or entry.id in CORE]
    return [id for id in ids if id not in RACES or stack in WITH_RACES]


def run_as_recorded(hip_regress, stack, ids):
    nodes = ["-n", "2"] if len(ids) > len(CORE) else []  # starting them costs as much as a few cases
    finished = hip_regress("run", *ids, *flags_of(stack), "--strict", *nodes, timeout=1200)
    assert finished.status == 0, finished.stdout + finished.stderr
    assert list(finished.results) == ids
    assert not list(disagreements(Catalogue(), read_run(finished.out)))
    return finished


@pytest.mark.parametrize(
    "stack", [pytest.param(stack, marks=() if stack in USUAL else pytest.mark.exhaustive) for stack in STACKS]
)
def test_nothing_unexpected(hip_regress, stack):
    ids = usual_ids(stack)
    finished = run_as_recorded(hip_regress, stack, ids)
    is_debians = stack.startswith(("6.4.3", "7.2.4"))
    assert read_run(finished.out).environment["build"] == ("assertions" if is_debians else "release")
    assert ("try --runtime latest" in finished.stdout) == (not stack.startswith("7.2.4"))
    if stack in REPORTED_STACKS:
        column = REPORTED_STACKS.index(stack)
        struck = {id for id in ids if "blocked by IPC-017" in finished.results[id]["summary"]}  # by chance
        due = {id: row[column] for id, row in REPORTED.items() if row[column] and id not in struck}
        assert {id: brief(finished.results[id]) for id in due} == due


@pytest.mark.exhaustive
@pytest.mark.timeout(1300)
@pytest.mark.parametrize("stack", [stack for stack in STACKS if stack not in WHOLE])
def test_nothing_unexpected_in_the_rest_of_the_catalogue(hip_regress, stack):
    usual = usual_ids(stack)
    run_as_recorded(hip_regress, stack, [entry.id for entry in Catalogue() if entry.id not in usual])

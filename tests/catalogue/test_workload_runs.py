"""Private workloads, from the command to results.json."""

import json
import subprocess
import sys

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import Edition

CASES = """
    def check(worker, value):
        worker.hipDeviceSynchronize()
        with under_test():
            expect("value", value, equals=1)

    @reproducer("ACME-001", known=[Bug(Wrong("value"))])
    def test_bug(worker): check(worker, 0)

    @reproducer("ACME-002", known=[Bug(Wrong("value"), deliberate=True)])
    def test_difference(worker): check(worker, 0)

    @reproducer("ACME-003", known=[Bug(Wrong("value"), due_to="ACME-001")])
    def test_broken(worker): check(worker, 0)

    @reproducer("ACME-004")
    def test_risky(worker): check(worker, 1)

    @reproducer("ACME-005")
    def test_sound(worker): check(worker, 1)

    workload("my-broken", replay=test_broken, software="Mine", depends_on=["ACME-001", "ACME-002"])
    workload("my-risky", replay=test_risky, software="Mine", depends_on="ACME-001", turn_off="say no")
    workload("my-sound", replay=test_sound, software="Mine", depends_on="ACME-002")
"""
VERDICTS = {
    "my-broken": ("broken", ["ACME-001"]),
    "my-risky": ("at-risk", ["ACME-001"]),
    "my-sound": ("works", []),
}


@pytest.fixture(scope="module")
def cases(write_cases):
    return write_cases(CASES)


def verdicts(out):
    stored = json.loads((out / "results.json").read_text())["workloads"]
    return {workload["name"]: (workload["verdict"], workload["because"]) for workload in stored}


def test_the_table_ends_the_run_and_a_broken_workload_fails_require(hip_regress, cases):
    finished = hip_regress("run", "MY", "--require", "My-Broken", "--require", "my-risky", "--cases", cases)
    assert (finished.status, verdicts(finished.out)) == (1, VERDICTS)
    *_, risky, sound, _, _, harm, last = finished.stdout.splitlines()
    assert (risky, sound) == ("my-risky   at-risk  because of ACME-001", "my-sound   works")
    assert harm == "of 3 workloads, 1 is broken"
    assert last.endswith(": unexpected: ACME-003 known-bug (required)")


def test_a_required_workload_needs_what_it_depends_on_and_resuming_can_get_it(hip_regress, cases):
    first = hip_regress("run", "ACME-004", "--require", "my-sound", "--cases", cases, "--", "-k", "sound")
    assert (first.status, verdicts(first.out)) == (3, {"my-sound": ("unknown", [])})
    assert "no verdict for my-sound (required)" in first.stdout
    second = hip_regress("run", "--resume", "--out", first.out)
    assert second.status == 0
    assert verdicts(first.out) == {"my-sound": ("works", []), "my-risky": ("unknown", [])}


def test_pytests_nodes_tell_of_the_workloads_that_they_collect(cases, tmp_path):
    flags = ["-n", "1", "--hip-id", "my-risky", "--hip-out", tmp_path]
    done = subprocess.run([sys.executable, "-m", "pytest", *flags], cwd=cases, capture_output=True, text=True)
    assert done.returncode == 0 and "my-risky  at-risk" in done.stdout
    assert verdicts(tmp_path) == {"my-risky": VERDICTS["my-risky"]}


def test_our_own_workloads_name_only_cases_that_exist():
    catalogue = Catalogue()
    replays = [entry for entry in catalogue if entry.group == "USE"]
    assert replays and all(entry.workload and entry.workload.source for entry in replays)
    causes = [id for entry in catalogue for bug in entry.known for id in bug.due_to]
    assert not [
        id
        for id in (*causes, *(id for e in replays for id in Edition(e).dependencies))
        if not catalogue.get(id)
    ]

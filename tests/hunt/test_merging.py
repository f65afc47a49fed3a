import json

import pytest

from hip_regress import Error
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._hunt.investigation import Suspicion
from tests.hunt.test_campaign import GROUND, RECIPE, discovery, folder_at

pytestmark = pytest.mark.quick


def hunt_at(path, *codes, **changes):
    folder = folder_at(path, **changes)
    folder.summary.programs, folder.summary.calls = 10, 1000
    folder.corpus.add({path.name: RECIPE})
    for code in codes:
        folder.add(discovery(Error("hipFree", code)))
    folder.save()
    return folder


def test_merged_hunts_have_each_cause_once_as_a_case_that_loads(hip_regress, tmp_path):
    one, other, out = (tmp_path / name for name in ("one", "other", "all"))
    hunt_at(one, 1, 2), hunt_at(other, 3, 2)
    before = (other / "findings.json").read_bytes()
    merging = hip_regress("hunt", "--merge", one, other, one, "--out", out)
    summary = json.loads((out / "findings.json").read_text())
    assert merging.status == 1
    assert [finding["symptom"]["code"] for finding in summary["findings"]] == [1, 2, 3]
    assert (summary["programs"], summary["calls"]) == (20, 2000)
    assert "error 3" in Catalogue([out / "cases"]).get("HUNT-003").function.__globals__["__doc__"]
    assert set(folder_at(out).corpus.recipes) == {"one", "other"}
    assert (other / "findings.json").read_bytes() == before


def test_a_failure_that_one_hunt_left_leaves_the_merged_one_without_a_verdict(hip_regress, tmp_path):
    hunt_at(tmp_path / "one")
    unfinished = hunt_at(tmp_path / "other")
    unfinished.state.open.append(Suspicion(RECIPE, GROUND, 1, Error("hipFree", 1).to_json()))
    unfinished.save()
    assert hip_regress("hunt", "--merge", tmp_path / "one", "--out", tmp_path / "clear").status == 0
    both = ("--merge", tmp_path / "one", tmp_path / "other")
    assert hip_regress("hunt", *both, "--out", tmp_path / "all").status == 3


@pytest.mark.parametrize(
    ("other", "out", "words"),
    [
        ("legacy", "all", "different stacks"),
        ("nothing", "all", "has no findings.json"),
        ("one", "one", "new folder"),
    ],
)
def test_what_cannot_be_merged_is_refused(hip_regress, tmp_path, other, out, words):
    hunt_at(tmp_path / "one", 1), hunt_at(tmp_path / "legacy", ipc_mode="legacy")
    refused = hip_regress("hunt", "--merge", tmp_path / "one", tmp_path / other, "--out", tmp_path / out)
    assert words in refused.refusal()
    assert not (tmp_path / "all").exists()

"""A developer's build of CLR alone, here a copy of a pinned HIP, is compared with the pinned releases."""

import shutil

import pytest

from hip_regress._results.folder import read_run
from hip_regress._runtimes import resolve, versions_of

VIRTUAL = "--device=virtual"


@pytest.fixture
def clr(tmp_path):
    def build(release, states=None):
        tree, library = tmp_path / f"clr {release} {states}", resolve(release).library
        (tree / "lib").mkdir(parents=True)
        shutil.copy(library, tree / "lib")
        for name in ("libamdhip64.so", f"libamdhip64.so.{release[0]}"):
            (tree / "lib" / name).symlink_to(library.name)
        if states:
            (tree / ".info").mkdir()
            (tree / ".info/version").write_text(states)
        return tree

    return build


def test_bisect_gives_the_release_to_the_build_alone(hip_regress, clr):
    tree, variable = clr("6.3.3"), {"HIP_REGRESS_ROCM_VERSION": "6.3.3"}
    done = hip_regress("bisect", "VMM-001", VIRTUAL, "--runtime", tree, "6.1.0", env=variable)
    assert done.status == 0, done.stdout + done.stderr
    assert f"fixed between 6.1.0 and {tree} (6.3.3)" in done.stdout


def test_matrix_runs_the_builds_hip_on_the_pinned_rocr(hip_regress, clr, tmp_path):
    tree, out = clr("7.2.4"), tmp_path / "out"
    stacks = "--runtime", "6.1.0", tree, "--rocm-version=7.2.4", "--ipc-mode=legacy"
    done = hip_regress("matrix", "VMM-001", VIRTUAL, *stacks, "--out", out)
    assert done.status == 0, done.stderr
    pinned, own = (read_run(out / name) for name in ("6.1.0-legacy", "7.2.4-legacy"))
    assert [run.cases["VMM-001"].outcome for run in (pinned, own)] == ["known-bug", "passed"]
    assert [run.environment["borrows_from"] for run in (pinned, own)] == [None, "7.2.4"]
    assert own.environment["library"].startswith(str(tree))
    assert own.environment["library_hashes"] == resolve("7.2.4").hashes()
    assert f"7.2.4-legacy ({tree})" in done.stderr and "ROCr from the pinned 7.2.4" in done.stderr


def test_a_tree_that_states_its_release_keeps_it_beside_one_that_does_not(clr):
    silent, stating = str(clr("6.3.3")), str(clr("6.3.3", states="6.2.4"))
    assert [*versions_of(["6.1.0", stating, silent], "7.0.0").values()] == [None, None, "7.0.0"]
    assert [*versions_of(["6.1.0", stating], "7.0.0").values()] == [None, "7.0.0"]


def test_a_release_that_no_runtime_can_take_or_none_at_all_is_refused(ask, clr):
    command = "bisect", "VMM-001", VIRTUAL, "--runtime", "6.1.0"
    assert "contradicts" in ask(*command, "6.3.3", "--rocm-version=7.0.0")[1]
    assert "give --rocm-version" in ask(*command, clr("6.3.3"))[1]


def test_nothing_is_borrowed_when_the_loader_finds_a_rocr(clr, monkeypatch):
    tree = str(clr("6.3.3"))
    assert resolve(tree, "6.3.3").base == resolve("6.3.3")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(resolve("6.3.3").library.parent))
    assert resolve(tree, "6.3.3").base is None


def test_a_build_of_another_release_says_what_it_needs_and_stops_git(hip_regress, clr):
    build = "--runtime", clr("6.3.3"), "--rocm-version=6.3.1"
    done = hip_regress("bisect", "VMM-001", VIRTUAL, "--git-bisect", *build)
    assert done.status == 128
    assert all(words in done.stderr for words in ("libhsa-runtime64.so.1", "libamd_comgr", "LD_LIBRARY_PATH"))

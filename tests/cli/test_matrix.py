import re

from hip_regress._results.folder import read_run


def test_runs_each_runtime_in_each_mode_that_it_has(hip_regress, ask, tmp_path):
    done = hip_regress("matrix", "--runtime", "6.0.2", "6.3.3", "vmm-1", "--out", tmp_path)
    assert done.status == 0, done.stderr
    assert [re.split(r"  +", line) for line in done.stdout.splitlines()[:2]] == [
        ["ID", "virtual 6.0.2 legacy", "virtual 6.3.3 dmabuf", "virtual 6.3.3 legacy"],
        ["VMM-001", "unsupported: absent", "passed", "passed"],
    ]
    assert "[3/3] 6.3.3-dmabuf" in done.stderr
    assert read_run(tmp_path / "6.3.3-dmabuf").environment["ipc_mode"] == "dmabuf"
    assert "already holds a run" in ask("matrix", "--out", tmp_path)[1]


def test_an_unexpected_verdict_on_one_stack_fails_it(hip_regress, tmp_path):
    done = hip_regress("matrix", "VMM-001", "--runtime", "6.1.0", "--require", "VMM-001", "--out", tmp_path)
    assert done.status == 1 and "known-bug: error 801" in done.stdout
    before = (tmp_path / "6.1.0-legacy/results.json").read_text()
    assert hip_regress("matrix", "VMM-001", "--runtime", "6.1.0", "--out", tmp_path, "--resume").status == 1
    assert (tmp_path / "6.1.0-legacy/results.json").read_text() == before


def test_mistakes_show_before_anything_runs(ask, tmp_path):
    assert "needs --out" in ask("matrix")[1]
    assert "did you mean" in ask("matrix", "IPC-0001x", "--out", tmp_path)[1]
    assert "not a release" in ask("matrix", "--runtime", "5.0", "--out", tmp_path)[1]
    assert not list(tmp_path.glob("*/results.json"))


def test_another_model_and_driver_have_their_own_folder(hip_regress, tmp_path):
    machine = "--model", "mi300x", "--driver", "mainline"
    done = hip_regress("matrix", "VMM-001", "--runtime", "6.1.0", *machine, "--out", tmp_path)
    assert "virtual 6.1.0 legacy mi300x mainline" in done.stdout and "mainline driver" in done.stderr
    assert read_run(tmp_path / "6.1.0-legacy-mi300x-mainline").environment["model"] == "mi300x"

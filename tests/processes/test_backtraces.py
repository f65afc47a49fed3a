import subprocess

import pytest

from hip_regress._processes import backtraces


@pytest.fixture
def sleeper():
    with subprocess.Popen(["sleep", "60"]) as process:
        yield process.pid
        process.kill()


@pytest.mark.parametrize(
    ("pystack", "note"),
    [
        ("raise ImportError('no such module')", "pystack cannot be imported"),
        ("import time; time.sleep(60)", "could not be read in 1 s"),
        ("import os; os._exit(9)", "crashed"),
    ],
)
def test_threads_are_described_whatever_pystack_does(sleeper, tmp_path, monkeypatch, pystack, note):
    (tmp_path / "pystack.py").write_text(pystack)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    if "sleep" in pystack:
        monkeypatch.setattr(backtraces, "_PATIENCE", 1)
    view = backtraces.look_into([sleeper])[sleeper]
    assert note in view.trouble
    assert view.threads[sleeper].name == "sleep"

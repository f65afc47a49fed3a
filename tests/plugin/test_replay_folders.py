import subprocess
import sys

import pytest


@pytest.mark.parametrize(("arguments", "count"), [([], 1), (["test_own.py", "checked/cases"], 2)])
def test_a_checks_replays_are_collected_only_if_they_are_named(tmp_path, arguments, count):
    (tmp_path / "checked/cases").mkdir(parents=True)
    (tmp_path / "checked/check.json").write_text("{}")
    for name in ("test_own.py", "checked/cases/test_diag_001.py"):
        (tmp_path / name).write_text("def test_it(): pass")
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    assert f"{count} passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

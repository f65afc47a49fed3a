"""The example library, run as its README and its jobs say."""

import os
import shutil
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/kvcache"
PATH = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def test_its_tests_pass_on_both_releases(hip_regress, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "kvcache", ignore=shutil.ignore_patterns("build"))
    for release in ("6.4.3", "7.2.4"):
        done = hip_regress("exec", "--runtime", release, "--", "./run-tests", cwd=folder, env=PATH)
        assert done.status == 0, done.stdout + done.stderr
        assert "0 tests failed out of 2" in done.stdout and " 4 passed " in done.stdout

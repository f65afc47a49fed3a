import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass
class Session:
    status: int
    text: str
    out: Path

    @property
    def run(self):
        assert (self.out / "results.json").exists(), self.text
        return json.loads((self.out / "results.json").read_text())

    @property
    def outcomes(self):
        return {result["id"]: result["outcome"] for result in self.run["results"]}


class Project:
    """A user's folder of tests."""

    def __init__(self, folder):
        self.folder = folder / "project"
        self.folder.mkdir()
        self.out = folder / "out"

    def write(self, name, source, heading="import pytest\nfrom hip_regress import *\n"):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(heading + textwrap.dedent(source))

    def pytest(self, *arguments, **settings):
        return self._start("pytest", "-pno:cacheprovider", *arguments, **settings)

    def run(self, *arguments, **settings):
        return self._start("hip_regress", "run", "--cases=.", f"--out={self.out}", *arguments, **settings)

    def _start(self, *words, **settings):
        done = subprocess.run(
            [sys.executable, "-m", *words],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=200,
            **settings,
        )
        return Session(done.returncode, done.stdout + done.stderr, self.out)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)

import json
import os
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from hip_regress._cli.main import main

pytest_plugins = [
    "tests.support.diagnosing",
    "tests.support.made_up_results",
    "tests.support.sessions",
    "tests.support.tiers",
]

PLANTING = Path(__file__).parent / "support/planting"

# No test may reach AMD's index, whatever release it names. This folder has no wheel.
os.environ["HIP_REGRESS_ROCM_INDEX"] = str(PLANTING)

# Whether a command lasts long enough to show its progress depends on the load.
os.environ["HIP_REGRESS_NO_PROGRESS"] = "1"

# A background job ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str
    out: Path | None

    @property
    def results(self):
        """results.json's entries, by ID."""
        assert (self.out / "results.json").exists(), self.stdout + self.stderr
        return {
            result["id"]: result for result in json.loads((self.out / "results.json").read_text())["results"]
        }

    @property
    def outcomes(self):
        return {id: result["outcome"] for id, result in self.results.items()}

    def refusal(self):
        """The one message of a command that refused."""
        assert self.status in (2, 3), self.stdout + self.stderr
        assert "Traceback" not in self.stdout + self.stderr
        return self.stderr


@pytest.fixture(scope="session")
def write_cases(tmp_path_factory):
    """`write_cases(source)` gives a folder for --cases. The source has all of hip_regress's names."""

    def write(source):
        folder = tmp_path_factory.mktemp("cases")
        (folder / "test_private.py").write_text("from hip_regress import *\n" + textwrap.dedent(source))
        return folder

    return write


@pytest.fixture(scope="session")
def hip_regress(tmp_path_factory):
    """`hip_regress("run", "IPC-001", ...)` runs the command. `run` gets an --out unless it has one.

    `plant` is Python source that runs in each worker. A function in it that is named after a HIP call takes
    that call's place: `def hipFree(real, pointer): return 0`. It gets the real function and the C
    arguments, in which an output or a struct is an array of uint64. WORKER is the process's name.
    """

    def run(*arguments, plant=None, env=None, timeout=300, **settings):
        words = [str(word) for word in arguments]
        if words[:1] == ["run"] and "--out" not in words:
            words[1:1] = ["--out", str(tmp_path_factory.mktemp("out"))]
        environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
        if plant:
            environment |= {"PYTHONPATH": str(PLANTING), "PLANTED_SOURCE": textwrap.dedent(plant)}
        command = [sys.executable, "-m", "hip_regress", *words]
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=timeout, check=False, **settings
        )
        out = Path(words[words.index("--out") + 1]) if "--out" in words else None
        return Finished(done.returncode, done.stdout, done.stderr, out)

    return run


@pytest.fixture
def ask(capsys):
    """Runs a command that starts no worker in this process, which is quicker. Gives its status and output."""

    def run(*words):
        status = main([str(word) for word in words])
        output = capsys.readouterr()
        return status, output.out + output.err

    return run

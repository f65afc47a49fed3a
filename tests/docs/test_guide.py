import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/guides/write-a-reproducer.md").read_text()


@pytest.fixture
def examples(tmp_path):
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)):
        (tmp_path / f"test_example_{number}.py").write_text(example)
    return tmp_path


def test_every_example_in_the_guide_runs(hip_regress, examples):
    finished = hip_regress("run", "ACME", "--cases", examples, "--runtime", "6.1.0")
    ids = re.findall(r'^@reproducer\("(.*?)"', GUIDE, re.MULTILINE)
    assert finished.outcomes == dict.fromkeys(ids, "passed") | {"ACME-001": "known-bug"}, finished.stdout


def test_mypy_accepts_the_examples_and_finds_each_mistake_in_typed_usage(examples):
    command = [sys.executable, "-m", "mypy", examples, Path(__file__).with_name("typed_usage.py")]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr

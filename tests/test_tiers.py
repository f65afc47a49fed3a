"""Each test falls in the tier that the architecture page promises."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SAMPLE = """
import pytest

@pytest.fixture
def hip_regress(): ...
@pytest.fixture
def ran(hip_regress): ...

def test_plain(): ...
def test_indirect(ran): ...
@pytest.mark.quick
def test_chosen(ran): ...
@pytest.mark.slow
def test_long(): ...
@pytest.mark.exhaustive
def test_everything(): ...
"""


def collect(*words):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-pno:cacheprovider", *words]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["--quick"], "plain chosen"),
        ([], "plain indirect chosen long starts"),
        (["--all"], "plain indirect chosen long everything starts"),
    ],
)
def test_the_rule(tmp_path, flags, names):
    (tmp_path / "test_a.py").write_text(SAMPLE)
    (tmp_path / "test_b.py").write_text("import subprocess\ndef test_starts(): ...")
    done = collect("-ptests.support.tiers", tmp_path, *flags)
    assert re.findall(r"::test_(\w+)", done.stdout) == names.split(), done.stdout + done.stderr


def test_every_package_has_a_quick_test():
    packages = {path.parent.name[1:] for path in ROOT.glob("harness/hip_regress/_*/__init__.py")}
    covered = set(re.findall(r"^tests/(\w+)/", collect("--quick").stdout, re.MULTILINE))
    assert packages and not {*packages, "virtual_gpu"} - covered, "mark one of its tests quick"

"""Cases that were written against a release run as they did. The release's own stand in for users'."""

import re

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._export import export_source


@pytest.fixture(scope="module")
def private(released, tmp_path_factory):
    """Each case under a prefix of its own: IPC-001 is OLDIPC-001."""
    folder = tmp_path_factory.mktemp("private")
    for path in released.glob("cases/*/test_*.py"):
        text = re.sub(r'"([A-Z]+-[0-9]{3})"', r'"OLD\1"', path.read_text())
        (folder / path.name).write_text(re.sub(r'(workload\(\s*")', r"\1old-", text))
    return folder


@pytest.mark.parametrize(
    "part", [0, *(pytest.param(part, marks=pytest.mark.exhaustive) for part in (1, 2, 3))]
)
def test_they_have_the_outcomes_that_the_release_gave(hip_regress, private, promised, part):
    due = {f"OLD{id}": outcome for id, outcome in [*promised["outcomes"].items()][part::4]}
    done = hip_regress("run", *due, "--cases", private, "--device", "virtual", "-n", "2", timeout=900)
    assert done.status == 0, done.stdout + done.stderr
    assert done.outcomes == due


def test_they_export(private):
    entries = [entry for entry in Catalogue([private]) if entry.id.startswith("OLD")]
    assert len(entries) == 130
    for entry in entries:
        if entry.id != "OLDIPC-017":  # the release could not export it either
            assert "int main(" in export_source(entry, None)


def test_the_guides_examples_pass(hip_regress, released, tmp_path):
    guide = (released / "docs/write-a-reproducer.md").read_text()
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)):
        (tmp_path / f"test_{number}.py").write_text(example)
    done = hip_regress("run", "ACME", "--cases", tmp_path, "--device", "virtual")
    assert list(done.outcomes.values()) == ["passed"] * 8, done.stdout

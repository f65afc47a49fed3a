import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "write-a-reproducer.md"


def test_every_example_in_the_guide_runs(hip_regress, tmp_path):
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)):
        (tmp_path / f"test_example_{number}.py").write_text(example)
    finished = hip_regress("run", "ACME", "--cases", tmp_path, "--runtime", "6.1.0")
    assert finished.outcomes == {"ACME-001": "known-bug"} | {f"ACME-00{n}": "passed" for n in range(2, 6)}

"""What the plugin costs pytest. These are processor times, which other load on the machine changes least."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import COMMAND, Figure, side_by_side

PYTEST = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider"]
WITHOUT_US = [*PYTEST, "-pno:hip-regress"]
UNRELATED = """
import pathlib, sys

def test_it():
    count = sum(name.partition(".")[0] == "hip_regress" for name in sys.modules)
    pathlib.Path("modules").write_text(str(count))
"""


def _processor_seconds(command: list[str], folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def unrelated_project() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "test_it.py").write_text(UNRELATED)
        _processor_seconds(PYTEST, folder)
        yield Figure(
            "our modules in an unrelated project", int((folder / "modules").read_text()), "", at_most=6
        )
        ours, bare = side_by_side(
            lambda: _processor_seconds(PYTEST, folder),
            lambda: _processor_seconds(WITHOUT_US, folder),
            turns=7,
        )
    yield Figure(
        "its pytest run, against one without us", ours / bare, f"{ours:.2f} s, {bare:.2f} s", at_most=1.1
    )


def collection() -> Iterator[Figure]:
    for layout, spread in (("one file", False), ("a file each", True)):
        seconds = {}
        for count in (150, 300, 600):
            seconds[count], bare = _collect(count, spread)
            detail = f"{seconds[count]:.2f} s, {bare:.2f} s"
            yield Figure(
                f"collecting {count} cases in {layout}, against pytest", seconds[count] / bare, detail
            )
        yield Figure(f"600 cases against 150, in {layout}", seconds[600] / seconds[150], "", at_most=4)


def _collect(count: int, spread: bool) -> tuple[float, float]:
    """`hip-regress run` on that many private cases, and pytest without us on as many plain tests."""
    with tempfile.TemporaryDirectory() as name:
        cases, plain = Path(name, "cases"), Path(name, "plain")
        for folder in (cases, plain):
            folder.mkdir()
        for number in range(1, count + 1):
            file = f"test_{number if spread else 0}.py"
            function = f"def test_{number}(tmp_path): ...\n"
            with (plain / file).open("a") as source:
                source.write(function)
            with (cases / file).open("a") as source:
                source.write(f'import hip_regress\n@hip_regress.reproducer("ACME-{number:03}")\n{function}')
        run = [*COMMAND, "run", "ACME", "--device=virtual", "--cases=.", "--", "-q", "--collect-only"]
        return side_by_side(
            lambda: _processor_seconds(run, cases),
            lambda: _processor_seconds([*WITHOUT_US, "--collect-only"], plain),
            turns=3,
        )

import ast
import re
from pathlib import Path

import hip_regress

PACKAGE = Path(hip_regress.__file__).parent
TESTS = Path(__file__).parent
ARCHITECTURE = TESTS.parent / "docs/maintainers/architecture.md"


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield from re.findall(r"^hip_regress\.(_\w+)", f"{node.module}.{alias.name}")


def test_imports_point_down_the_table_in_the_architecture_page():
    layers = re.findall(r"^\| `(_\w+)/` \|", ARCHITECTURE.read_text(), re.MULTILINE)
    assert set(layers) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    upward = {
        (str(path.relative_to(PACKAGE)), part)
        for rank, layer in enumerate(layers)
        for path in (PACKAGE / layer).rglob("*.py")
        for part in imported_parts(path)
        if part in layers[:rank] or (part == "_worker" and layer != "_worker")
    }
    assert not upward


def test_shared_modules_import_no_layer():
    shared = [path for path in PACKAGE.glob("_*.py") if not path.name.startswith("__")]
    assert not [part for path in shared for part in imported_parts(path) if (PACKAGE / part).is_dir()]


def test_the_tests_folders_mirror_the_sources():
    packages = {path.parent.name.lstrip("_") for path in PACKAGE.glob("*/__init__.py")}
    beside = {"cases", "ci", "docs", "tools", "virtual_gpu", "released"}
    assert {path.relative_to(TESTS).parts[0] for path in TESTS.glob("*/**/test_*.py")} == packages | beside


def test_public_names():
    """Programs rely on these. Add to them with care, and never remove one."""
    names = {name for name in hip_regress.__all__ if not name.startswith(("hip", "HIP_", "HSA_"))}
    assert names == {
        *("reproducer", "case_notes", "workload", "variants", "control"),
        *("Bug", "Crash", "Error", "Hang", "Leak", "Wrong", "When", "Fact"),
        *("under_test", "fails_with", "expect", "require", "rounds", "on_rocm"),
        *("NULL", "Ramp", "KiB", "MiB", "GiB", "TiB"),
    }
    assert all(hasattr(hip_regress, name) for name in hip_regress.__all__)

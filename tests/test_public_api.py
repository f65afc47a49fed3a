"""What `hip_regress` gives a case: its names, loaded no sooner than they are needed, and its notes."""

import subprocess
import sys

import pytest

import hip_regress
from hip_regress import Bug, Hang, Leak, case_notes, reproducer
from hip_regress._catalogue.entry import entry_of
from hip_regress._errors import UsageError

pytestmark = pytest.mark.quick

NOTES = {
    "reports": ["https://example.org/1"],
    "known": [Bug(Leak("vram"))],
    "blocked_by": {"IPC-012": Hang()},
    "workaround": "Exit.",
}


def modules_after(statement):
    script = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    return {name for name in loaded if name.startswith("hip_regress")}


def new_case():
    def test_case(worker): ...

    return test_case


def test_importing_the_package_loads_nothing_else():
    assert modules_after("import hip_regress") == {"hip_regress"}


def test_a_module_that_imports_everything_gives_a_worker_no_supervisor():
    loaded = modules_after("from hip_regress import *; from hip_regress import Gpu, Pointer")
    assert "hip_regress._calls.api" in loaded
    assert not {"hip_regress._processes", "hip_regress._session"} & loaded


def test_handles_are_plain_values():
    values = hip_regress.NULL, hip_regress.Pointer(1) + 1, hip_regress.MemoryHandle(b"a")
    assert [type(value) for value in values] == [int, int, bytes]


def test_every_name_that_dir_offers_exists():
    names = {name for name in dir(hip_regress) if not name.startswith("_")}
    assert {"Worker", "Workers", "Gpu", "Vram", "Resources", "Program", "Stream", "hipSuccess"} <= names
    assert all(hasattr(hip_regress, name) for name in names)
    with pytest.raises(ImportError, match="nonsense"):
        from hip_regress import nonsense  # noqa: F401


def test_notes_below_a_case_are_the_same_as_in_its_decorator():
    case = new_case()
    above = entry_of(reproducer("ACME-001", gpus=2, **NOTES)(case))
    reproducer("ACME-001", gpus=2, workaround=NOTES["workaround"])(case)
    assert entry_of(case) != above
    case_notes(case, reports=NOTES["reports"], known=NOTES["known"], blocked_by=NOTES["blocked_by"])
    assert entry_of(case) == above


@pytest.mark.parametrize("keyword", NOTES)
def test_a_note_that_would_replace_another_is_refused(keyword):
    case = reproducer("ACME-001", **NOTES)(new_case())
    with pytest.raises(UsageError, match=f"ACME-001 is given `{keyword}` twice"):
        case_notes(case, **{keyword: NOTES[keyword]})


@pytest.mark.parametrize("case", ["ACME-001", new_case()])
def test_notes_need_a_reproducer(case):
    with pytest.raises(UsageError, match="takes a function that has @reproducer"):
        case_notes(case, workaround="Exit.")

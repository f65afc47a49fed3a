"""What is checked in agrees with the cases: the records, and the pages that print them."""

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.records import FOLDER, key, read_folder, records, seen_on
from hip_regress._catalogue.status import status_of
from hip_regress._catalogue.wording import describe_cure
from hip_regress._comparison.recording import file_name, unexplained
from hip_regress._results.stacks import folder_name
from hip_regress._runtimes import PINNED
from tools.commands_page import commands_file
from tools.docs import generated_files, with_figures
from tools.measure import STACKS
from tools.met_bugs import met_bugs_file
from tools.reference import reference_files
from tools.typed_api import typed_files

MARKERS = """before
<!-- releases -->stale<!-- /releases -->
Of <!-- ids -->stale<!-- /ids -->, <!-- seen-failing -->stale<!-- /seen-failing --> fail.
<!-- workload-matrix -->stale<!-- /workload-matrix -->
after
"""


@pytest.fixture(scope="module")
def catalogue():
    return Catalogue()


def test_the_generated_files_are_current(catalogue):
    generated = typed_files() | reference_files() | generated_files(catalogue) | met_bugs_file(catalogue)
    generated |= commands_file()
    stale = [path.name for path, text in generated.items() if path.read_text() != text]
    assert not stale, "run `python -m tools generate`"


def test_every_stack_has_a_record_of_every_variant(catalogue):
    variants = [key(entry.id, variant.name) for entry in catalogue for variant in entry.variants]
    # CI cannot measure our builds of AMD's source again, so their records may lack a case.
    pinned = (record for record in records("virtual") if not record.source)
    whole = {folder_name(record.stack) for record in pinned if list(record.results) == variants}
    assert whole == set(STACKS), "see docs/maintainers/records.md"
    assert {stack["rocm_version"] for stack in STACKS.values()} == set(PINNED)


def test_a_bug_with_a_cause_explains_every_recorded_failure(catalogue):
    for record in read_folder(FOLDER):
        assert (FOLDER / file_name(record.stack)).read_text() == record.text()
        assert not list(unexplained(catalogue, record)), file_name(record.stack)


def test_only_the_readmes_marked_parts_are_rewritten(catalogue):
    readme = with_figures(MARKERS, catalogue)
    assert readme.startswith("before\n") and readme.endswith("after\n") and "stale" not in readme
    assert f"Of <!-- ids -->{len(list(catalogue))}<!-- /ids -->, " in readme
    assert "| Workload | 6.4.3 | 7.2.4 | 7.13.0† | 7.15 nightly† |" in readme
    assert "| `llama-cpp-vmm` | works | **broken** | works | works |" in readme
    assert "| 7.14 branch† | Our build at the release's branch point, cd52904912 | dmabuf |" in readme
    assert with_figures(readme, catalogue) == readme


@pytest.mark.parametrize(
    ("id", "position", "cure"),
    [
        ("IPC-001", 0, "seen gone with 6.3.3"),
        ("IPC-001", 1, "seen gone with our build of AMD's source for 7.14.0a20260625"),
        ("VMM-028", 0, "only read or reported"),
        ("VMM-033", 0, "only read or reported"),  # it never showed
        ("VMM-019", 0, ""),  # it goes on as another bug
    ],
)
def test_a_fix_that_was_seen_is_told_from_one_that_was_read(catalogue, id, position, cure):
    entry = catalogue.get(id)
    assert describe_cure(entry, entry.known[position]) == cure


def test_a_prerelease_shows_only_the_later_of_two_bugs_with_one_symptom(catalogue):
    entry = catalogue.get("USE-001")
    seen = {bug.due_to: [*map(str, seen_on("virtual", entry, bug))] for bug in entry.known}
    assert seen["VMM-018",] == ["7.14.0a20260625"] and seen["VMM-019",] == ["7.15.0a20260713"]


def test_a_case_that_a_release_cannot_run_is_not_called_ok(catalogue):
    assert str(status_of(catalogue.get("VMM-001"), records("virtual")[0])) == "n/a"

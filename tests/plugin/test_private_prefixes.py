"""Users had private IDs such as HOST-001 before we did, and those stay theirs."""

import textwrap

import pytest

from hip_regress import Wrong
from hip_regress._catalogue import catalogue as catalogue_module
from hip_regress._catalogue import entry as entry_module
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.records import Measured, Record
from hip_regress._errors import UsageError
from hip_regress._results import baseline_file
from hip_regress._results.expectation import blockers

OURS = {
    "host/test_host_001.py": '''
        @reproducer("HOST-001", known=[Bug(Wrong("ours"))])
        def test_first(worker):
            """Ours"""
    ''',
    "host/test_host_002.py": """
        @reproducer("HOST-002")
        def test_second(worker): ...
    """,
    "vmm/test_vmm_001.py": """
        @reproducer("VMM-001", blocked_by={"HOST-001": Wrong("stopped")})
        def test_third(worker): ...
    """,
}
THEIRS = '''
    @reproducer("HOST-001", known=[Bug(Wrong("theirs"))])
    def test_theirs(worker):
        """Theirs"""
        with under_test():
            worker.hipDeviceSynchronize()

    @reproducer("ACME-001", blocked_by={"HOST-001": Wrong("stopped")})
    def test_other(worker): ...
'''


@pytest.fixture
def small_catalogue(tmp_path, monkeypatch):
    """Stands in for our own cases."""
    for name, source in OURS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("from hip_regress import *\n" + textwrap.dedent(source))
    for module in (catalogue_module, entry_module):
        monkeypatch.setattr(module, "CASES", tmp_path)


def test_theirs_keep_the_whole_prefix(small_catalogue, write_cases):
    assert [entry.id for entry in Catalogue()] == ["VMM-001", "HOST-001", "HOST-002"]
    assert not Catalogue().notes
    folder = write_cases(THEIRS)
    both = Catalogue([folder])
    assert [entry.id for entry in both] == ["VMM-001", "HOST-001", "ACME-001"]
    assert both.files_of("HOST-001") == [folder / "test_private.py"] and not both.files_of("HOST-002")
    (note,) = both.notes
    assert "our HOST cases are left out" in note


def test_each_case_is_blocked_by_the_one_that_it_means(small_catalogue, write_cases):
    both = Catalogue([write_cases(THEIRS)])
    for id, meant in (("VMM-001", "ours"), ("ACME-001", "theirs")):
        assert [each.bug.symptoms for each in blockers(both, both.get(id))] == [(Wrong(meant),)]


def test_our_records_and_stories_are_not_theirs(small_catalogue, write_cases):
    record = Record({}, {"HOST-001": Measured(runs=1)})
    ours, theirs = Catalogue().get("HOST-001"), Catalogue([write_cases(THEIRS)]).get("HOST-001")
    assert record.of(ours, ours.variants[0]) and not record.of(theirs, theirs.variants[0])
    assert Catalogue().source_of("HOST-001", "Ours") and not Catalogue().source_of("HOST-001", "Theirs")


def test_only_the_first_four_prefixes_are_reserved(small_catalogue, write_cases):
    with pytest.raises(UsageError, match="the prefix of POOL-900 is ours"):
        list(Catalogue([write_cases(THEIRS.replace("ACME-001", "POOL-900"))]))
    assert baseline_file.parse("site.toml", '[HOST-900]\nexpect = "pass"', Catalogue()).rules
    with pytest.raises(UsageError, match="there is no POOL-900"):
        baseline_file.parse("site.toml", '[POOL-900]\nexpect = "pass"', Catalogue())


def test_a_run_has_theirs_and_one_note(hip_regress, write_cases):
    finished = hip_regress("run", "host", "--cases", write_cases(THEIRS))
    assert finished.status == 0 and finished.stdout.count("our HOST cases are left out") == 1
    assert {id: each["title"] for id, each in finished.results.items()} == {"HOST-001": "Theirs"}

"""Users had private IDs such as HOST-001 before we did, and those stay theirs."""

import pytest

from hip_regress import Wrong
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.records import Measured, Record
from hip_regress._catalogue.select import select
from hip_regress._errors import UsageError
from hip_regress._results import baseline_file
from hip_regress._results.expectation import blockers
from hip_regress._results.model import VariantResult
from hip_regress._results.observation import Observed
from hip_regress._results.verdict import Outcome
from hip_regress._results.workloads import judge_workload, unjudged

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

        workload("ours", replay=test_third, software="Ours", depends_on="HOST-001")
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
def small_catalogue(own_cases):
    own_cases(OURS)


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


def test_our_workload_does_not_rest_on_their_case(small_catalogue, write_cases):
    passed = [VariantResult("", False, Outcome.PASSED, Observed.CORRECT)]
    results = {"VMM-001": passed, "HOST-001": passed}
    for folders, chosen, verdict in (([], 2, "works"), ([write_cases(THEIRS)], 1, "unknown")):
        catalogue = Catalogue(folders)
        assert len(select(catalogue, ["ours"])) == chosen
        assert judge_workload(unjudged(catalogue, catalogue.get("VMM-001")), results, {}).verdict == verdict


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

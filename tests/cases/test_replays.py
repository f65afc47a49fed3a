"""The replays of well-known software: whom they blame, on which hosts, and what was seen to help."""

import pytest

from hip_regress import Error
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import Edition, named_edition, newest_edition
from hip_regress._catalogue.records import Measured, Record
from hip_regress._comparison import remedies
from hip_regress._release import Release
from hip_regress._reports.profile import workload_page
from hip_regress._runtimes import resolve
from hip_regress._verdicts.expectation import expectation
from hip_regress._verdicts.observation import Observation
from hip_regress._verdicts.verdict import judge

CATALOGUE = Catalogue()
REPLAYS = [entry for entry in CATALOGUE if entry.workload]
NO_RAM = Error("hipMemAddressReserve", 2)

REFUSES_TWO_DESCRIPTORS = """
def hipMemSetAccess(real, address, size, access, count):
    return 1 if count == 2 else real(address, size, access, count)
"""


def test_a_replay_blames_only_what_its_workload_depends_on():
    assert len(REPLAYS) == 17
    for entry in REPLAYS:
        assert all(bug.due_to for bug in entry.known), entry.id
        blamed = {id for bug in entry.known for id in bug.due_to} | set(entry.blocked_by)
        assert blamed <= set(Edition(entry).dependencies) and not entry.workload.depends_on, entry.id


def test_dependencies_follow_from_the_calls_of_that_version():
    def needs(version):
        return set(named_edition(CATALOGUE.get("USE-004"), version).dependencies)

    assert needs("0.21.0") - needs("0.25.0") == {"VMM-009"}
    assert needs("0.33.0") - needs("0.25.0") == {"VMM-027", "VMM-043"}
    assert "VMM-022" not in needs(
        "0.33.0"
    )  # It is gone by the release from which vLLM gives two descriptors.


def test_no_workload_needs_more_gpus_than_its_replay():
    for entry in REPLAYS:
        assert all(CATALOGUE.get(id).gpus <= entry.gpus for id in Edition(entry).dependencies), entry.id


@pytest.mark.parametrize(
    ("id", "release", "on_a_large_host"),
    [
        ("USE-006", "6.1.0", Error("hipMemSetAccess", 1)),
    ],
)
def test_what_turns_on_the_hosts_ram_is_known_and_never_certain(id, release, on_a_large_host):
    entry = CATALOGUE.get(id)
    stack = StackTraits("virtual", Release.parse(release), "legacy", "amdgpu-dkms", "gfx90a", "release")
    expected = expectation(CATALOGUE, entry, entry.variants[-1], stack)
    for symptom in (NO_RAM, on_a_large_host):
        assert judge(Observation(symptom, under_test=True), expected).outcome == "known-bug"
    assert not any(known.certain for known in expected.known)


@pytest.mark.parametrize(("release", "is_asked"), [("7.1", False), ("7.2.4", True)])
def test_host_access_is_asked_for_only_where_the_software_does(hip_regress, release, is_asked):
    stack = "--device=virtual", "--runtime", resolve("7.2.4").root, "--rocm-version", release
    run = hip_regress(
        "run", "USE-001", "USE-004", *stack, "--", "-k", "share or (freed)", plant=REFUSES_TWO_DESCRIPTORS
    )
    assert [result["outcome"] == "regression" for result in run.results.values()] == [is_asked] * 2, (
        run.stdout
    )


@pytest.mark.parametrize(
    ("skipped", "ids"),
    [
        ("hipMemsetAsync", ["USE-003"]),
        pytest.param("hipMemsetAsync", ["USE-005", "USE-007", "USE-012"], marks=pytest.mark.exhaustive),
        pytest.param("hipMemset", ["USE-004", "USE-017"], marks=pytest.mark.exhaustive),
        pytest.param("hipEventSynchronize", ["USE-009", "USE-012"], marks=pytest.mark.exhaustive),
        pytest.param("hipStreamWaitEvent", ["USE-012"], marks=pytest.mark.exhaustive),
        pytest.param("hipGraphLaunch", ["USE-014"], marks=pytest.mark.exhaustive),
    ],
)
def test_a_call_that_does_nothing_is_noticed(hip_regress, skipped, ids):
    run = hip_regress(
        "run", *ids, "--runtime=7.2.4", "--ipc-mode=legacy", plant=f"def {skipped}(real, *_): return 0"
    )
    assert {id: result["symptom"]["kind"] for id, result in run.results.items()} == dict.fromkeys(
        ids, "wrong"
    )
    assert set(run.outcomes.values()) <= {"regression", "changed"}


def test_the_pools_workaround_is_offered_and_helps(hip_regress):
    command = "run", "USE-010", "USE-011", "--device=virtual", "--runtime=7.2.4"
    broken = hip_regress(*command)
    assert set(broken.outcomes.values()) == {"known-bug"}
    assert broken.stdout.count("workaround: From 7.1, set DEBUG_HIP_MEM_POOL_VMHEAP=0") == 2
    mended = hip_regress(*command, env={"DEBUG_HIP_MEM_POOL_VMHEAP": "0"})
    assert set(mended.outcomes.values()) <= {"fixed", "not-reproduced"}, mended.stdout


def test_a_replays_bug_lies_within_the_range_of_the_bug_that_it_blames():
    def covers(source, bug):
        begins = source.since is None or (bug.since is not None and source.since <= bug.since)
        ends = source.fixed_in is None or (bug.fixed_in is not None and bug.fixed_in <= source.fixed_in)
        return begins and ends and source.ipc_mode in (None, bug.ipc_mode)

    for entry in REPLAYS:
        for bug in entry.known:
            for id in bug.due_to:
                assert any(covers(source, bug) for source in CATALOGUE.get(id).known), (entry.id, id)


def test_a_lucky_pass_on_record_is_no_workaround(monkeypatch):
    """On 7.2.4, llama.cpp's replay fails in most runs, whatever the IPC mode."""
    edition = Edition(CATALOGUE.get("USE-006"))
    refused = Measured(1, 1, (Error("hipMemSetAccess", 1),))

    def record(mode, measured):
        stack = {"device": "virtual", "driver": "amdgpu-dkms", "rocm_version": "7.2.4", "ipc_mode": mode}
        return Record(stack, {"USE-006": measured, "VMM-010 [each chunk]": refused})

    unlucky, lucky = record("legacy", refused), record("dmabuf", Measured(1))
    monkeypatch.setattr(remedies, "records", lambda device: [unlucky, lucky])
    assert remedies.on_record(CATALOGUE, edition, lucky).verdict == "at-risk"
    found = remedies.Remedies(
        CATALOGUE, edition, remedies.on_record(CATALOGUE, edition, unlucky), unlucky.traits
    )
    assert found.same_stack.result.verdict == "broken" and found.other_mode is None


def test_the_host_matters_only_while_a_reservation_takes_its_memory():
    workload = CATALOGUE.get("USE-004").workload
    releases = [Release.parse("6.3.3"), Release.parse("6.4.3"), None]
    assert [workload.host_matters_on(release) for release in releases] == [True, False, False]


def test_show_gives_the_versions_and_what_a_release_lacks():
    page = workload_page(CATALOGUE, newest_edition(CATALOGUE.get("USE-004")), [], 200)
    assert ">=0.11.1,<0.19.0 or >=0.21.0,<0.25.0: the variant 'addresses kept'" in page
    assert page.count("broken (no virtual memory management)") == 1

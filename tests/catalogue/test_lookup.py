import json

import pytest

from hip_regress import Bug, Wrong
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import select
from hip_regress._errors import UsageError

PRIVATE = '''
    @reproducer("ACME-001", known=[Bug(Hang("hipFree"), since="6.1.2", fixed_in="6.2"),
                                   Bug(Leak("vram"), since="7.1", reported_on=["7.1.1"],
                                       introduced_by="https://github.com/ROCm/rocm-systems/commit/abc1234")])
    def test_one(worker):
        """Frees \\x1b[2J things."""
        worker.hipFree(worker.hipMalloc(1))

    @reproducer("ACME-002", known=[Bug(Wrong(), deliberate=True, seen_hardware=["6.4.1"])])
    def test_two(worker):
        worker.map_handle(0, 0)
'''


@pytest.fixture(scope="module")
def private(write_cases):
    return write_cases(PRIVATE)


@pytest.fixture(scope="module")
def entries():
    return list(Catalogue())


@pytest.mark.parametrize(
    "typed",
    [
        *("ipc-1", "IPC001", "ipc_001", " IPC-001: ", "`IPC\u2011001`", "ROCm/hip#3580", "hip#3580", "#3580"),
        "https://github.com/ROCm/HIP/issues/3580#issuecomment-1",
        "https://github.com/ROCm-Developer-Tools/HIP/issues/3580/",
        "ROCm/clr@c74bdf212",
    ],
)
def test_an_id_is_found_as_people_type_it(entries, typed):
    assert "IPC-001" in [entry.id for entry in select(entries, [typed])]


@pytest.mark.parametrize(
    ("typed", "cure"),
    [("POL-1", "did you mean POOL-001?"), ("vm", "did you mean VMM?"), ("hip#580", "no reproducer cites")],
)
def test_a_near_miss_gets_a_suggestion(ask, typed, cure):
    status, said = ask("show", typed)
    assert status == 2 and cure in said


def test_show_tells_the_whole_story(ask):
    status, said = ask("show", "ipc-1")
    assert status == 0
    for part in (
        "consumer.hipIpcCloseMemHandle(mapping)",
        "https://github.com/ROCm/hip/issues/3580",
        "seen on the virtual GPU with 6.0.2, 6.1.0",
        "fixed in ROCm 6.2",
        "nobody opens (control)",
        "Workaround",
        "hip-regress run IPC-001 --device virtual --runtime 7.2.4",
        "ROCm 6.1.0 legacy leak",
    ):
        assert part in " ".join(said.split())


def test_show_gives_every_reproducer_of_a_report(ask):
    _, said = ask("show", "ROCm/hip#3370")
    assert "run POOL-001" in said and "run POOL-016" in said


def test_show_claims_no_measurement_of_a_private_case(ask, private):
    _, said = ask("show", "acme", "--cases", private)
    assert "Measured" not in said and "\x1b" not in said
    assert "only reported, on 7.1.1" in said and "a deliberate difference from CUDA" in said
    assert f"hip-regress run ACME-001 --cases {private}" in said


def test_a_first_bad_commit_is_shown_and_finds_its_id(ask, private):
    commit = "https://github.com/ROCm/rocm-systems/commit/abc1234"
    assert f"First bad commit: {commit}" in " ".join(ask("show", commit, "--cases", private)[1].split())
    (listed, _) = json.loads(ask("list", "--group", "acme", "--cases", private, "--json")[1])
    assert [bug["introduced_by"] for bug in listed["known"]] == [None, commit]
    with pytest.raises(UsageError, match="give the commit's address"):
        Bug(Wrong(), introduced_by="abc1234")


def test_what_the_manual_does_not_promise_is_a_difference(ask):
    said = " ".join(ask("show", "POOL-029")[1].split())
    assert "HIP's manual does not rule out" in said and "differs: wrong result" in said
    assert " Difference " in said and " Bug " not in said


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ("--symptom hang --call hipFree --release 6.1", ["ACME-001"]),
        ("--symptom hang --release 6.1.1", []),
        ("--symptom hang --release 6.2", []),
        ("--symptom hang --call hipMalloc", []),
        ("--symptom leak --release 6.1", []),
        ("--symptom LEAK --call cudaFree --release 7.x", ["ACME-001"]),
        ("--call memsetaccess", ["ACME-002"]),
        ("--release 5.7", ["ACME-002"]),
    ],
)
def test_filters_hold_of_one_and_the_same_bug(ask, private, filters, found):
    _, said = ask("list", "--group", "acme", "--cases", private, "--json", *filters.split())
    assert [load["id"] for load in json.loads(said)] == found


def test_a_sighting_finds_its_id(ask):
    _, said = ask("list", "--symptom", "hang", "--call", "hipFreeAsync", "--release", "6.1")
    assert "POOL-001" in said and "IPC-001" not in said


@pytest.mark.parametrize(
    ("option", "value", "cure"),
    [("--call", "hipFreAsync", "did you mean hipFreeAsync?"), ("--release", "six", "write it as 6.2")],
)
def test_a_bad_filter_is_refused(ask, option, value, cure):
    status, said = ask("list", option, value)
    assert status == 2 and cure in said


def test_every_case_can_be_shown_and_listed(ask, entries):
    assert ask("show", *{entry.group for entry in entries})[0] == 0
    listed = json.loads(ask("list", "--json")[1])
    assert [case["id"] for case in listed] == [entry.id for entry in entries]
    assert [case["id"] for case in listed if not case["calls"]] == []


@pytest.mark.parametrize(
    ("words", "found", "not_found"),
    [
        (["--symptom", "hang", "--call", "hipMemcpyAsync", "--release", "6.1"], "POOL-001", "IPC-013"),
        (["--code", "801"], "VMM-001", "VMM-002"),
        (["--code", "cudaErrorNotSupported"], "VMM-001", "VMM-002"),
        (["hipErrorNotSupported"], "VMM-001", "VMM-002"),
        (["invalid device pointer"], "IPC-007", "IPC-001"),
        (["sleep", "mode", "leaks"], "VMM-009", "IPC-001"),
        (["pool", "--text", "Deadlock"], "POOL-001", "VMM-023"),
    ],
)
def test_a_search_finds_its_id(ask, words, found, not_found):
    ids = [load["id"] for load in json.loads(ask("list", "--json", *words)[1])]
    assert found in ids and not_found not in ids


def test_a_misspelt_code_or_id_is_not_searched_for_as_text(ask):
    assert "did you mean hipErrorInvalidValue?" in ask("list", "--code", "hipErrorInvalidValu")[1]
    assert "did you mean POOL-001?" in ask("list", "POL-1")[1]

"""`diff`, `report` and `list` on releases, from made-up cases and records."""

import json
import re

import pytest

from hip_regress import Crash, Error, Leak, Wrong
from hip_regress._catalogue import records
from hip_regress._catalogue.records import Measured, Record
from hip_regress._errors import Reason

CASES = """
    @reproducer("VMM-001", known=[Bug(Leak("vram"), since="7.0", fixed_in="7.13")])
    def test_leaks(worker): ...

    @reproducer("VMM-002", known=[Bug(Error("hipFree", 1), fixed_in="7.13")])
    def test_errs(worker): ...

    @reproducer("VMM-003", known=[Bug(Wrong("bytes"), fixed_in="7.13")])
    def test_corrupts(worker): ...

    @reproducer("VMM-004", known=[Bug(Crash(), since="7.13", fixed_in="10.1")])
    def test_crashes(worker): ...

    @reproducer("VMM-005", known=[Bug(Leak("vram"), since="10.0", target="gfx942")])
    def test_leaks_later(worker): ...

    @reproducer("IPC-001", known=[Bug(Leak("vram"), ipc_mode="dmabuf")])
    def test_leaks_in_one_mode(worker): ...

    @reproducer("IPC-002", known=[Bug(Error("hipMalloc", 2), since="10.2", blocks=Error("hipMalloc", 2))])
    def test_blocks(worker): ...

    @reproducer("IPC-003")
    def test_is_blocked(worker):
        worker.hipMalloc(MiB)

    @reproducer("IPC-004")
    def test_is_newer_than_a_record(worker): ...

    @reproducer("USE-001", known=[Bug(Leak("vram"), since="7.0", fixed_in="7.13", due_to="VMM-001")])
    def test_sleep(worker): ...

    workload("acme-sleep", replay=test_sleep, software="Acme", depends_on=["VMM-001"], must_free=True)
"""
IDS = [
    *(f"VMM-00{number}" for number in range(1, 6)),
    *(f"IPC-00{number}" for number in range(1, 5)),
    "USE-001",
]
LEAK = Leak("vram")
OLD = {"VMM-002": Error("hipFree", 1), "VMM-003": Wrong("bytes")}
LEAKING = OLD | {"VMM-001": LEAK, "USE-001": LEAK}
BUILT = {"source": {"kind": "tag", "commit": "79e85e1468"}, "ipc_mode_is_default": True}
RECORDED = [
    ("6.4.3", "legacy", OLD, {}),
    ("7.2.4", "legacy", LEAKING, {}),
    ("7.2.4", "dmabuf", LEAKING | {"IPC-001": LEAK}, {}),
    ("7.13.0", "legacy", {"VMM-004": Crash()}, BUILT),
]


@pytest.fixture(autouse=True)
def made_up(own_cases, tmp_path, monkeypatch):
    own_cases({"use/test_all.py": CASES})
    records.FOLDER.mkdir()
    monkeypatch.chdir(tmp_path)
    for release, mode, failing, more in RECORDED:
        ids = [id for id in IDS if not (more and id == "IPC-004")]
        results = {id: Measured(3, 3, (failing[id],)) if id in failing else Measured(3) for id in ids}
        stack = {"device": "virtual", "model": "mi210", "target": "gfx90a", "driver": "amdgpu-dkms"}
        stack |= {"rocm_version": release, "ipc_mode": mode, "date": "2026-01-02", **more}
        (records.FOLDER / f"{release}-{mode}.json").write_text(Record(stack, results).text())


def sections(text):
    """The IDs under each heading."""
    found = re.findall(r"^(\w.*) \(\d+\):\n((?:  .*\n)+)", text, re.MULTILINE)
    return {heading: re.findall(r"^  (\S+)", body, re.MULTILINE) for heading, body in found}


def test_two_records_give_the_workloads_then_what_is_fixed_then_what_is_new(ask):
    status, text = ask("diff", "7.2", "7.13")
    assert list(sections(text).items()) == [
        ("fixed", ["VMM-003", "VMM-002", "VMM-001", "USE-001"]),
        ("new or worse", ["VMM-004"]),
        ("gone, though not known to be fixed", ["IPC-001"]),
    ]
    assert text.index("acme-sleep  better  broken (VMM-001) -> works") < text.index("fixed (4)")
    assert "from dmabuf to legacy" in text and "it shows only with dmabuf IPC" in text
    assert "79e85e1468), not AMD's release" in text and "fixed in ROCm 10.1" in text
    assert "one side did not run them: IPC-004" in text and "expected" not in text.lower()
    assert status == 1 and text.endswith("worse: VMM-004\n")


def test_a_workload_that_breaks_is_shown_with_the_release_that_mends_it(ask):
    assert "works -> broken (VMM-001) -- ROCm 7.13 fixes VMM-001" in ask("diff", "6.4.3", "7.2.4")[1]


def test_a_fix_that_no_run_has_shown_is_named_as_such(ask, tmp_path):
    (records.FOLDER / "7.13.0-legacy.json").unlink()
    assert "ROCm 7.13 fixes VMM-001 (only read or reported)" in ask("diff", "6.4.3", "7.2.4")[1]


def test_an_unrecorded_release_takes_the_default_ipc_mode_of_its_own_line(ask):
    assert "ROCm 7.10.0 with legacy IPC (its default)" in ask("diff", "7.2.4", "7.10")[1]


def test_one_ipc_mode_can_be_kept(ask):
    assert "IPC-001" not in ask("diff", "7.2.4", "7.13", "--ipc-mode", "legacy")[1]
    text = ask("diff", "7.2.4", "7.13", "--ipc-mode", "dmabuf")[1]
    assert "IPC-001" not in text and "ROCm 7.13.0 with dmabuf IPC is EXPECTED" in text


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        (["10.0"], {}),
        (["10.1.0a20260811"], {}),
        (["10.1"], {"expected to be fixed": ["VMM-004"]}),
        (["10.0", "--model", "mi300x"], {"expected to be new or worse": ["VMM-005"]}),
        (
            ["10.2"],
            {"expected to be fixed": ["VMM-004"], "expected to be new or worse": ["IPC-002", "IPC-003"]},
        ),
    ],
)
def test_a_release_without_a_record_follows_the_ranges(ask, words, changes):
    text = ask("diff", "7.13", *words)[1]
    assert sections(text) == changes and "expected, not run" in text


def test_every_report_says_what_is_only_expected(ask, tmp_path):
    assert ask("report", "7.2.4", "10.1")[0] == 0
    for name in ("report.html", "summary.md", "junit.xml"):
        text = (tmp_path / "7.2.4-to-10.1" / name).read_text()
        assert "EXPECTED, NOT RUN" in text and "79e85e1468" in text
    summary = (tmp_path / "7.2.4-to-10.1/summary.md").read_text()
    assert re.findall("^### (.*)", summary, re.MULTILINE)[:2] == [
        "Workloads, as expected",
        "Expected to be fixed",
    ]


def test_a_run_stands_on_either_side_and_only_what_it_tried_is_compared(ask, night, result):
    cases = {"VMM-001": result("known-bug", LEAK), "VMM-004": result("unsupported", reason=Reason.HARMFUL)}
    run = night(
        "run", cases, "7.2.4", {"ipc_mode": "dmabuf", "variables": {"HSA_ENABLE_IPC_MODE_LEGACY": "0"}}
    )
    status, text = ask("diff", run, "7.13")
    assert (status, sections(text)) == (
        0,
        {"expected to be fixed": ["VMM-001"]},
    ) and "7.13.0 with dmabuf" in text
    status, text = ask("diff", "6.4.3", night("plain", cases, "7.2.4"))
    assert (status, sections(text)) == (1, {"new or worse": ["VMM-001"]})
    assert (
        ask("report", "6.4.3", run)[0] == 0 and "ROCm 6.4.3 \u2192 7.2.4" in (run / "report.html").read_text()
    )


def test_each_stack_of_a_matrix_is_compared_with_the_release(ask, night, result, tmp_path):
    night("matrix/old", {"VMM-002": result("known-bug", OLD["VMM-002"])}, "6.4.3")
    night("matrix/new", {"VMM-001": result("known-bug", LEAK)}, "7.2.4")
    assert "2 fixed, 0 new or worse" in ask("diff", tmp_path / "matrix", "7.13")[1]


def test_a_results_folder_keeps_its_name_and_the_gate_takes_only_runs(ask, night, result):
    run = night("7.2.4", {"VMM-001": result()})
    assert "no result changed" in ask("diff", "7.2.4", run)[1]
    status, text = ask("gate", run, "7.13")
    assert status == 2 and "only on runs" in text and "hip-regress diff" in text


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        (["diff", "7.13", "8.0"], "AMD made no ROCm 8.0"),
        (["diff", "7.2.4", "71.3"], "AMD made no ROCm 71.3"),
        (["report", "7.13"], "to compare 7.13 with"),
        (["diff", "6.1", "7.13", "--ipc-mode", "dmabuf"], "only legacy IPC"),
        (["diff", "one", "other", "--model", "mi300x"], "is for a release"),
        (["diff", "7.2.4", "ROCm-7"], "or a release"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(ask, words, cure):
    status, text = ask(*words)
    assert status == 2 and cure in text


def test_advice_names_the_fix_and_the_newer_release_and_no_older_one(ask, tmp_path):
    ask("report", "6.4.3", "7.2.4", "--out", "told")
    row = next(line for line in (tmp_path / "told/summary.md").read_text().splitlines() if "acme" in line)
    assert row.index("the fix: ROCm 7.13 fixes VMM-001") < row.index(
        "our build of AMD's source: on ROCm 7.13.0"
    )
    assert "6.4.3" not in row


@pytest.mark.parametrize(
    ("words", "evidence"),
    [
        (["VMM-002"], "(seen on the virtual GPU, last with 7.2.4)"),
        (["VMM-002", "--release", "6.4"], "(seen on the virtual GPU with 6.4.3)"),
        (["VMM-002", "--release", "7.0"], "(expected; not run on that release)"),
        (["VMM-002", "--model", "mi300x"], "(expected; not run on that GPU)"),
        (
            ["VMM-004", "--release", "7.13"],
            "(seen on the virtual GPU with our build of AMD's source for 7.13.0)",
        ),
        (["VMM-005", "--model", "mi300x"], "(only reported)"),
    ],
)
def test_list_says_seen_only_of_what_was_run(ask, words, evidence):
    assert ask("list", *words)[1].rstrip().endswith(evidence)


def test_list_leaves_out_the_bugs_of_another_gpu(ask):
    listed = [entry["id"] for entry in json.loads(ask("list", "vmm", "--model", "mi210", "--json")[1])]
    assert listed == ["VMM-001", "VMM-002", "VMM-003", "VMM-004"]

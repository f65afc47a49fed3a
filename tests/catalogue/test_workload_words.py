"""Workloads' names, and what the commands say of them, from made-up cases and records."""

import json
from pathlib import Path

import pytest

from hip_regress import Leak
from hip_regress._catalogue import records
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import Edition
from hip_regress._catalogue.records import Measured, Record
from hip_regress._catalogue.select import choose, select, select_one
from hip_regress._cli.main import main
from hip_regress._errors import UsageError
from hip_regress._reports.grid import grid_lines
from hip_regress._results.folder import read_run, write_run
from hip_regress._results.model import CaseResult, Run, VariantResult
from hip_regress._results.nights import read_night
from hip_regress._results.workloads import judge_workloads, unjudged
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome
from tools.tables import in_default_mode, workload_matrix

CASES = """
    @reproducer("VMM-001", known=[Bug(Leak("vram"))], workaround="free the addresses")
    def test_release(worker): ...

    @reproducer("VMM-002", known=[Bug(Leak("vram"), deliberate=True)])
    def test_differs(worker): ...

    @reproducer("VMM-003")
    def test_unrelated(worker): ...

    @reproducer("USE-001", known=[Bug(Leak("vram"), due_to="VMM-001")])
    def test_sleep(worker): ...

    @reproducer("USE-002")
    def test_sum(worker): ...

    workload(
        "acme-sleep", replay=test_sleep, software="Acme.jl", commit="abc1234",
        depends_on=["VMM-001", "VMM-002"],
        turn_off="drop --sleep <b>|", workarounds=["restart it", "set HSA_ENABLE_IPC_MODE_LEGACY=1"],
        depends_on_host="it needs RAM", must_free=True,
    )
    workload("acme-sum", replay=test_sum, software="Acme.jl", depends_on="VMM-001",
        leaks="for each sum", to_leak_less="sum less", turn_off="never sum")
"""
IDS = ["VMM-001", "VMM-002", "VMM-003", "USE-001", "USE-002"]
BROKEN, AT_RISK, WORKS = ("VMM-001", "VMM-002", "USE-001"), ("VMM-001", "VMM-002"), ("VMM-002",)
RECORDED = {
    ("6.0.2", "legacy"): WORKS,
    ("6.1.0", "legacy"): WORKS,
    ("6.3.3", "legacy"): BROKEN,
    ("6.3.3", "dmabuf"): BROKEN,
    ("7.2.4", "legacy"): AT_RISK,
    ("7.2.4", "dmabuf"): BROKEN,
}


def stack(release, mode):
    return {"device": "virtual", "driver": "amdgpu-dkms", "rocm_version": release, "ipc_mode": mode}


@pytest.fixture(autouse=True)
def made_up(own_cases):
    own_cases({"use/test_all.py": CASES})
    records.FOLDER.mkdir()
    for where, failing in RECORDED.items():
        results = {id: Measured(1, 1, (Leak("vram"),)) if id in failing else Measured(1) for id in IDS}
        record = Record(stack(*where) | {"date": "2026-01-02"}, results)
        (records.FOLDER / f"{'-'.join(where)}.json").write_text(record.text())


@pytest.fixture
def folder(tmp_path):
    """`folder(release, mode, failing)` writes a run of the made-up cases."""

    def write(release, mode, failing):
        passed = VariantResult("", False, Outcome.PASSED, Observed.CORRECT)
        leaked = VariantResult("", False, Outcome.KNOWN_BUG, Observed.FAILED, Leak("vram"), failures=1)
        catalogue, failing = Catalogue(), set(failing) - set(WORKS)
        cases = {e.id: CaseResult(e.id, e.title, [leaked if e.id in failing else passed]) for e in catalogue}
        run = Run("then", stack(release, mode), cases, "now")
        run.workloads = [unjudged(catalogue, Edition(entry)) for entry in catalogue if entry.workload]
        run.workloads = judge_workloads(run)
        write_run(tmp_path / "runs" / release, run)
        return tmp_path / "runs" / release

    return write


@pytest.fixture
def say(capsys):
    def run(*words):
        main([str(word) for word in words])
        return capsys.readouterr().out

    return run


def ids(entries):
    return [entry.id for entry in entries]


@pytest.mark.parametrize("name", ["acme-sleep", "ACME_Sleep", "`acme-sleep`,"])
def test_a_name_stands_for_the_replay_and_what_it_depends_on(name):
    assert ids(select(Catalogue(), [name])) == ["VMM-001", "VMM-002", "USE-001"]
    assert select_one(Catalogue(), name).id == "USE-001"


@pytest.mark.parametrize("name", ["acme", "acme.JL"])
def test_the_software_stands_for_all_its_workloads(name):
    assert ids(select(Catalogue(), [name])) == ["VMM-001", "VMM-002", "USE-001", "USE-002"]
    with pytest.raises(UsageError, match=r"choose one: USE-001 \(acme-sleep\), USE-002 \(acme-sum\)"):
        select_one(Catalogue(), name)


def test_a_users_group_keeps_its_meaning(write_cases):
    theirs = write_cases('@reproducer("ACME-001")\ndef test_it(worker): ...')
    assert ids(select(Catalogue([theirs]), ["acme"])) == ["ACME-001"]


def test_requiring_and_excluding():
    choice = choose(Catalogue(), ["VMM-003"], ["acme-sum"], [])
    assert ids(choice.chosen) == ["VMM-001", "VMM-003", "USE-002"]
    assert (ids(choice.required), choice.required_workloads) == (["USE-002"], {"acme-sum"})
    assert ids(choose(Catalogue(), [], [], ["acme-sum"]).excluded) == ["USE-002"]
    with pytest.raises(UsageError, match="leaves out VMM-001, which --require needs"):
        choose(Catalogue(), [], ["acme-sum"], ["VMM-001"])
    with pytest.raises(UsageError, match="did you mean acme-sleep"):
        select(Catalogue(), ["acme-slepe"])


@pytest.mark.parametrize(
    ("declaration", "complaint"),
    [
        ('"My Loader", replay=test_it, software="X"', "not a workload's name"),
        ('"acme-sum", replay=test_it, software="X"', "USE-002 has a workload acme-sum too"),
        ('"mine", replay=print, software="X"', "takes a function that has @reproducer"),
        ('"mine", replay=test_it, software=""', "write some text"),
        ('"mine", replay=test_it, software="X", depends_on=["vmm1"]', "'vmm1' is not an ID"),
        ('"mine", replay=test_it, software="X", depends_on=["VMM-900"]', "which no case has"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(write_cases, declaration, complaint):
    theirs = write_cases(f'@reproducer("MINE-001")\ndef test_it(worker): ...\nworkload({declaration})')
    with pytest.raises(UsageError, match=complaint):
        list(Catalogue([theirs]))


def test_list_and_show(say):
    assert [line.split()[0] for line in say("list", "Acme-Sum").splitlines()] == ["VMM-001", "USE-002"]
    assert "USE-002    acme-sum: " in say("list", "use")
    assert json.loads(say("list", "--json", "USE-001"))[0]["workload"]["commit"] == "abc1234"
    shown = " ".join(say("show", "acme-sleep").split())
    assert "ROCm 6.1.0 legacy works ROCm 6.3.3 legacy broken (VMM-001)" in shown
    assert "ROCm 7.2.4 legacy at-risk (VMM-001)" in shown and "at commit abc1234" in shown


def test_the_gate_leads_with_what_to_do_and_shows_the_change(folder, say):
    lines = say("gate", folder("6.1.0", "legacy", WORKS), folder("7.2.4", "dmabuf", BROKEN)).splitlines()
    assert "not from the software itself" in lines[0] and lines[-1].startswith("gate: no")
    assert lines[1:8] == [
        "acme-sleep  broken   because of VMM-001; the replay USE-001 gave: " + str(Leak("vram")),
        "    workaround, seen on the virtual GPU: with legacy IPC (HSA_ENABLE_IPC_MODE_LEGACY=1), "
        "its replay passes, but it is at risk from VMM-001",
        "    nearest release, seen on the virtual GPU: on ROCm 6.1.0 with legacy IPC, it works",
        "    workaround, not tried: restart it",
        "    workaround for VMM-001, not tried: free the addresses",
        "    to turn it off: drop --sleep <b>|",
        "    the answer depends on the host: it needs RAM",
    ]
    assert "    acme-sleep  works -> broken (VMM-001)" in lines


@pytest.mark.parametrize(
    ("where", "said", "unsaid"),
    [
        (("6.3.3", "legacy"), "dmabuf IPC does not help", "HSA_ENABLE_IPC_MODE_LEGACY"),
        (("7.0.0", "dmabuf"), "not tried: set HSA_ENABLE_IPC_MODE_LEGACY=1", "does not help"),
        (("6.1.0", "legacy"), "with this same release and IPC mode, it works", "workaround, seen"),
        (("7.0.0", "dmabuf"), "on ROCm 6.1.0 with legacy IPC, it works", "workaround, seen"),
    ],
)
def test_only_what_the_records_show_is_said_to_help(folder, say, where, said, unsaid):
    run = folder(*where, BROKEN)
    assert said in (output := say("gate", run, run)) and unsaid not in output


def test_the_other_mode_is_not_mentioned_where_nothing_suggests_it(folder, say):
    run = folder("6.3.3", "legacy", (*BROKEN, "USE-002"))
    sleep, total = say("gate", run, run).split("\n\n")[0].split("acme-sum")
    assert "does not help" in sleep and "does not help" not in total


def test_a_leak_is_advised_as_a_leak_and_the_headline_tells_the_harm(folder, say):
    run = folder("7.2.4", "dmabuf", (*BROKEN, "USE-002"))
    total = say("gate", run, run).split("\n\n")[0].split("acme-sum")[1]
    assert total.startswith("    leaks    VRAM for each sum, because of VMM-001\n    it works, and ")
    assert "to lose less: sum less" in total and "never sum" not in total
    say("report", run)
    headline = "Of 2 workloads, 1 is broken and 1 leaks; 3 known bugs; nothing unexpected"
    assert (run / "summary.md").read_text().startswith(f"## hip-regress: {headline}\n")
    assert f'<h1 class="alarm">{headline}</h1>' in (run / "report.html").read_text()


def test_the_table_leads_the_report_and_the_summary(folder, say):
    old, new = folder("6.1.0", "legacy", WORKS), folder("7.2.4", "dmabuf", BROKEN)
    say("report", old, new)
    summary, page = ((new / name).read_text() for name in ("summary.md", "report.html"))
    assert summary.splitlines()[2].startswith("### Workloads") and "| acme-sleep | **broken** |" in summary
    assert page.index('<section id="workloads">') < page.index('<section id="changes">')
    assert "--sleep &lt;b&gt;\\|" in summary and "--sleep &lt;b&gt;|" in page
    assert all("not from the software itself" in text for text in (summary, page))
    last = list(grid_lines(read_night(old.parent), False))[-1]
    assert last.split() == ["acme-sum", "works", "at-risk", "(VMM-001)"]


def test_a_file_needs_only_a_name_and_a_verdict(folder, say):
    old, new = folder("6.1.0", "legacy", WORKS), folder("7.2.4", "legacy", WORKS)
    data = json.loads((new / "results.json").read_text())
    least = {"name": "acme-sum", "verdict": "broken", "because": ["VMM-003"]}
    (new / "results.json").write_text(json.dumps(data | {"workloads": [least]}))
    assert "acme-sum  works -> broken (VMM-003)" in say("gate", old, new)
    (new / "results.json").write_text(json.dumps(data | {"workloads": [least | {"verdict": "fine"}]}))
    with pytest.raises(UsageError, match="in the workload 'acme-sum'"):
        read_run(new)


def test_the_table_of_workloads_comes_from_the_records():
    def table():
        return workload_matrix(Catalogue(), in_default_mode(), Path())

    rows = [line.split(" | ") for line in table().splitlines() if "acme" in line]
    blamed = "**broken** (VMM-001)"
    assert all("depends on the host" in cell for cell in rows[0][2:])
    cells = [cell.replace(", depends on the host", "") for cell in rows[0][2:]]
    assert cells == ["works", "works", blamed, f"{blamed} |"]  # 7.2.4 has dma-buf IPC by default
    for record in records.records("virtual"):
        del record.results["USE-001"]
    assert table().count("not measured") == 4

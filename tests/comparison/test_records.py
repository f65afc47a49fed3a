"""What may become a measured record, and what a record then means."""

import json
import socket
import sys
from dataclasses import replace

import pytest

from hip_regress import Crash, Error, Hang, Leak
from hip_regress._catalogue import records
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.main import main
from hip_regress._comparison.recording import disagreements
from hip_regress._errors import Reason, UsageError
from hip_regress._results.folder import read_run, write_run
from hip_regress._results.model import CaseResult, Run, VariantResult
from hip_regress._runtimes import resolve
from hip_regress._verdicts.expectation import expectation
from hip_regress._verdicts.observation import Observation, Observed
from hip_regress._verdicts.verdict import Outcome, judge
from tools.docs import ROOT, generated_files
from tools.measure import SourceBuild, flags_of, measure, new_records, renewed_records, unmeasured

CATALOGUE = Catalogue()
HARDWARE = {
    "device": "amd",
    "gpu": "Test GPU",
    "target": "gfx90a",
    "driver": "amdgpu-dkms",
    "build": "release",
    "rocm_version": "6.1.0",
    "ipc_mode": "legacy",
    "injected": [],
    "library": "/home/someone/lib.so",
    "variables": {"ROCM_PATH": "/home/someone", "HSA_XNACK": "1", "ROCR_VISIBLE_DEVICES": "3"},
}
VIRTUAL = HARDWARE | {"device": "virtual", "model": "mi210", "variables": {}}
CUDA = {
    "device": "cuda",
    "gpu": "Test GPU",
    "driver": "nvidia",
    "driver_version": "1.2",
    "cuda_version": "13.0",
}
EXITS, CONTROL = "producer exits", "nobody opens"


def failed(symptom, outcome=Outcome.KNOWN_BUG, **fields):
    return {"outcome": outcome, "observed": Observed.FAILED, "symptom": symptom, "failures": 1, **fields}


def stopped(note, **fields):
    return {"outcome": Outcome.UNSUPPORTED, "observed": Observed.UNSUPPORTED, "note": note, **fields}


LEAK = {("IPC-001", EXITS): failed(Leak("vram", amount=1 << 30))}


def whole_run(changes=None, environment=HARDWARE, **fields):
    """Every variant passes, apart from `changes`."""

    def result(id, variant):
        passed = VariantResult(variant.name, variant.is_control, Outcome.PASSED, Observed.CORRECT)
        return replace(passed, **(changes or {}).get((id, variant.name), {}))

    cases = {e.id: CaseResult(e.id, e.title, [result(e.id, v) for v in e.variants]) for e in CATALOGUE}
    return replace(
        Run("2026-01-02T03:04:00+00:00", environment, cases, "2026-01-02T03:05:00+00:00"), **fields
    )


@pytest.fixture
def record(ask, tmp_path, monkeypatch):
    """`record(*runs)` gives the command's status and output. What it writes are then the only records."""
    monkeypatch.setattr(records, "FOLDER", tmp_path / "measured")

    def make(*runs):
        for number, run in enumerate(runs):
            write_run(tmp_path / "runs" / str(number), run)
        said = ask("record", tmp_path / "runs", "-o", records.FOLDER)
        records.read_folder.cache_clear()
        return said

    return make


def outcome_of_a_pass(environment, variant=0):
    entry = CATALOGUE.get("IPC-001")
    expected = expectation(CATALOGUE, entry, entry.variants[variant], StackTraits.of(environment))
    return judge(Observation(), expected).outcome


def test_json_names_the_files(tmp_path, capfd):
    write_run(tmp_path / "run", whole_run())
    assert main(["record", str(tmp_path / "run"), "-o", str(tmp_path / "out"), "--json"]) == 0
    [written] = tmp_path.glob("out/*.json")
    assert json.loads(capfd.readouterr().out) == {"files": [str(written)]}


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (whole_run(finished=None), "did not finish"),
        (whole_run(cases={}), "run the whole catalogue"),
        (whole_run(options=["--baseline=/site.toml"]), "baseline"),
        (whole_run({("IPC-001", EXITS): failed(Leak("vram"), note="baseline: ours")}), "baseline"),
        (whole_run(machines={"one": HARDWARE}), "several machines"),
        (whole_run(environment=CUDA), "older hip-regress"),
        *(
            (whole_run(environment=HARDWARE | field), "is damaged")
            for field in (
                {"device": None},
                {"rocm_version": None},
                {"rocm_version": "new"},
                {"target": 942},
                {"injected": [1]},
                {"variables": {"HSA_XNACK": 1}},
            )
        ),
        (whole_run(environment=VIRTUAL | {"variables": {"HSA_XNACK": "1"}}), "HSA_XNACK"),
        (
            whole_run({("IPC-002", ""): {"outcome": Outcome.ERROR, "observed": Observed.ERROR}}),
            "IPC-002: no verdict",
        ),
        (whole_run({("IPC-002", ""): failed(Leak("vram"))}), "no bug with a cause"),
        (whole_run({("IPC-001", CONTROL): failed(Leak("vram"))}), "no bug with a cause"),
        (whole_run({("IPC-001", EXITS): failed(Hang("hipFree"))}), "no bug with a cause"),
        (whole_run(LEAK, HARDWARE | {"rocm_version": "6.3.3"}), "no bug with a cause"),
        (whole_run(LEAK, CUDA | {"injected": []}), "no bug with a cause"),
        (
            whole_run({("IPC-001", EXITS): failed(Leak("vram"), Outcome.REGRESSION, under_test=False)}),
            "outside the step under test",
        ),
        (whole_run({("IPC-002", ""): stopped("blocked by IPC-007 (a title)")}), "blocked by IPC-007"),
    ],
)
def test_recording_refuses(record, run, reason):
    status, said = record(whole_run(environment=HARDWARE | {"rocm_version": "6.0.2"}), run)
    assert status == 2 and reason in said and not records.FOLDER.exists()
    assert ("hip-regress bundle" in said) == (": IPC-00" in said)


def test_a_link_to_itself_is_one_error(ask, tmp_path):
    (tmp_path / "runs").symlink_to("runs")
    status, said = ask("record", tmp_path / "runs")
    assert (status, "cannot read" in said) == (2, True)


def test_a_known_bug_without_a_cause_is_not_recorded(tmp_path, monkeypatch):
    catalogue = Catalogue()
    write_run(tmp_path, whole_run(LEAK))
    assert new_records(catalogue, [tmp_path])
    monkeypatch.setattr(catalogue.get("IPC-001").known[0], "cause", None)
    with pytest.raises(UsageError, match="no bug with a cause"):
        new_records(catalogue, [tmp_path])


def test_runs_on_different_builds_are_not_summed(record):
    runs = (whole_run(environment=HARDWARE | {"library_hashes": {"libamdhip64": digest}}) for digest in "ab")
    status, said = record(*runs)
    assert status == 2 and "build of libamdhip64" in said


def test_a_planted_fault_is_not_recorded(hip_regress, ask):
    finished = hip_regress("run", "IPC-002", "--device", "virtual", plant="pass")
    assert "its workers also ran sitecustomize" in ask("record", finished.out)[1]


def test_the_virtual_gpu_is_never_recorded_as_hardware(hip_regress, ask, tmp_path):
    run = sys.executable, "-m", "hip_regress", "run", "IPC-003", "--device", "amd", "--lock-dir", tmp_path
    finished = hip_regress("exec", "--", *run, "--out", tmp_path / "out")
    assert read_run(finished.out).environment["device"] == "amd"
    assert "the virtual GPU passes for hardware" in ask("record", finished.out)[1]
    assert "The evidence is from the virtual GPU" in ask("bundle", finished.out, "IPC-003")[1]


def test_a_hardware_record_is_anonymous_labelled_and_kept_apart(record, ask):
    private = stopped(f"/home/someone/lock is held on {socket.gethostname()}")
    assert record(whole_run({**LEAK, ("IPC-002", ""): private}))[0] == 0
    (file,) = records.FOLDER.iterdir()
    assert "someone" not in file.read_text() and "~/lock is held on HOST" in file.read_text()
    assert json.loads(file.read_text())["stack"]["variables"] == {"HSA_XNACK": "1"}
    shown = " ".join(ask("show", "IPC-001")[1].split())
    assert "seen on hardware with 6.1.0" in shown and "virtual GPU" not in shown
    assert "Test GPU (gfx90a), ROCm 6.1.0 legacy, amdgpu-dkms driver, HSA_XNACK=1: leak" in shown
    pages = {path.name: text for path, text in generated_files(CATALOGUE).items()}
    page, readme = pages["ipc.md"], pages["README.md"]
    assert "**leak** |" in page.partition("## On AMD hardware")[2] and "**leak**" not in readme
    assert outcome_of_a_pass(HARDWARE) is Outcome.FIXED
    assert outcome_of_a_pass(HARDWARE, variant=1) is Outcome.NOT_REPRODUCED
    for other in (
        {"device": "virtual"},
        {"target": "gfx942"},
        {"driver": "mainline"},
        {"build": "assertions"},
    ):
        assert outcome_of_a_pass(HARDWARE | other) is Outcome.NOT_REPRODUCED


def test_a_record_keeps_the_reasons_apart(record):
    harmful = {("IPC-002", ""): stopped("it needs a flag", reason=Reason.HARMFUL)}
    assert record(whole_run(harmful))[0] == 0
    assert records.records("amd")[0].results["IPC-002"].reason is Reason.HARMFUL
    assert not list(disagreements(CATALOGUE, whole_run(harmful)))
    absent = {("IPC-002", ""): stopped("it needs a feature", reason=Reason.ABSENT)}
    assert len(list(disagreements(CATALOGUE, whole_run(absent)))) == 1


def test_several_runs_give_k_of_n(record, ask):
    record(whole_run(LEAK), whole_run(), whole_run(LEAK))
    (measured,) = json.loads(ask("list", "--json", "IPC-001")[1])[0]["measured"]
    assert measured["summary"] == "leak (2 of 3)"
    assert measured["variants"][EXITS] == {"runs": 3, "failures": 2, "symptoms": [Leak("vram").to_json()]}
    assert outcome_of_a_pass(HARDWARE) is Outcome.NOT_REPRODUCED


def test_a_race_is_recorded_by_the_call_that_its_bug_names(record):
    hang = Hang("hipMemcpyAsync", other_calls=("hipFreeAsync",))
    assert record(whole_run({("POOL-001", "null stream"): failed(hang)}))[0] == 0
    assert records.records("amd")[0].results["POOL-001 [null stream]"].symptoms == (Hang("hipFreeAsync"),)


def test_a_cuda_run_becomes_the_record_that_everything_cites(record, ask):
    assert "no run on CUDA is on record" in ask("show", "IPC-001")[1]
    record(whole_run({("IPC-002", ""): stopped("needs more")}, CUDA | {"injected": []}))
    assert "passes on CUDA (Test GPU, CUDA 13.0, driver 1.2, 2026-01-02)" in ask("show", "IPC-001")[1]
    assert "reached no verdict on CUDA: needs more" in ask("show", "IPC-002")[1]
    assert json.loads(ask("list", "--json", "IPC-001")[1])[0]["cuda"]["outcome"] == "passed"


def test_a_file_that_was_sent_is_checked_again(record):
    record(whole_run(LEAK))
    (file,) = records.FOLDER.iterdir()
    assert new_records(CATALOGUE, [file]) == records.records("amd")
    file.write_text(file.read_text().replace('"6.1.0"', '"6.3.3"'))
    with pytest.raises(UsageError, match="no bug with a cause"):
        new_records(CATALOGUE, [file])
    file.write_text("[]")
    with pytest.raises(UsageError, match="not a file of"):
        new_records(CATALOGUE, [file])


def test_another_build_cannot_speak_for_a_pinned_release(tmp_path):
    write_run(tmp_path, whole_run(environment=VIRTUAL))
    with pytest.raises(UsageError, match="another build"):
        new_records(CATALOGUE, [tmp_path])


@pytest.mark.parametrize(
    ("changes", "contradicted"),
    [
        (LEAK, []),
        ({}, ["IPC-001 [producer exits]"]),
        (LEAK | {("IPC-001", "30 GiB"): failed(Leak("vram"))}, ["IPC-001 [30 GiB]"]),
        (LEAK | {("IPC-002", ""): failed(Error("hipFree", 1))}, ["IPC-002"]),
        (LEAK | {("IPC-002", ""): stopped("needs more")}, ["IPC-002"]),
    ],
)
def test_a_run_that_contradicts_its_record_is_reported(record, changes, contradicted):
    record(whole_run(LEAK))
    assert [line.partition(":")[0] for line in disagreements(CATALOGUE, whole_run(changes))] == contradicted


def test_a_bug_that_comes_and_goes_contradicts_nothing(record):
    stack = HARDWARE | {"rocm_version": "6.3.3", "ipc_mode": "dmabuf"}
    record(whole_run(environment=stack))
    struck = {
        ("IPC-017", ""): failed(Crash("exit", "SIGABRT")),
        ("IPC-002", ""): stopped("blocked by IPC-017 (a title)", blocked_by="IPC-017"),
    }
    assert not list(disagreements(CATALOGUE, whole_run(struck, stack)))


def test_measuring_goes_on_where_it_stopped(hip_regress, tmp_path):
    environment = read_run(hip_regress("run", "IPC-002", *flags_of("6.3.3-legacy")).out).environment
    done, cut_off = whole_run(environment=environment), whole_run(environment=environment, finished=None)
    del cut_off.cases["IPC-002"]
    write_run(tmp_path / "6.3.3-legacy/1", done)
    write_run(tmp_path / "6.3.3-legacy/2", cut_off)
    assert measure(tmp_path, ["6.3.3-legacy"], 2, None) == 0
    first, second = (read_run(tmp_path / "6.3.3-legacy" / number) for number in "12")
    assert first == done and [case.id for case in second.results if case.decisive.seconds] == ["IPC-002"]
    assert new_records(CATALOGUE, [tmp_path])[0].results["IPC-002"].runs == 2


def test_repeats_of_one_case_add_to_a_whole_run_and_do_not_replace_it(record):
    repeats = whole_run({("IPC-001", EXITS): failed(Leak("vram"), runs=9)})
    repeats = replace(repeats, cases={"IPC-001": repeats.cases["IPC-001"]})
    status, said = record(repeats)
    assert status == 2 and "run the whole catalogue" in said
    assert record(repeats, whole_run())[0] == 0
    (made,) = records.records("amd")
    counted = made.results[f"IPC-001 [{EXITS}]"]
    assert (counted.failures, counted.runs, made.results["IPC-002"].runs) == (1, 10, 1)


def only(run, *ids, **fields):
    return replace(run, cases={id: run.cases[id] for id in ids}, **fields)


def test_runs_that_cover_the_catalogue_between_them_make_one_record(record):
    first, *others = whole_run().cases
    later = only(whole_run(LEAK), first, started="2026-03-04T00:00:00+00:00")
    assert f"lack {others[-1]}" in record(later, only(whole_run(), *others[:-1]))[1]
    assert record(later, only(whole_run(), *others))[0] == 0
    (made,) = records.records("amd")
    assert made.results[f"IPC-001 [{EXITS}]"].failures == 1 and made.dates == "2026-01-02 to 2026-03-04"
    assert (made.results["IPC-002"].runs, made.results["IPC-002"].date) == (1, "2026-01-02")


def test_renewing_replaces_some_ids_and_dates_them(record, tmp_path):
    record(whole_run(), whole_run())
    (old,) = records.records("amd")
    write_run(tmp_path / "new", only(whole_run(LEAK), "IPC-001", started="2026-03-04T00:00:00+00:00"))
    (new,) = renewed_records(CATALOGUE, [tmp_path / "new"])
    renewed = new.results[f"IPC-001 [{EXITS}]"]
    assert (renewed.runs, renewed.failures, renewed.date) == (1, 1, "2026-03-04")
    assert new.stack == old.stack and list(new.results) == list(old.results)
    assert all(new.results[name] == old.results[name] for name in old.results if "IPC-001" not in name)


def without_a_variant(run):
    del run.cases["IPC-001"].variants[0]
    return run


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (whole_run({("IPC-001", EXITS): failed(Hang("hipFree"))}), "no bug with a cause"),
        (whole_run(environment=HARDWARE | {"gpu": "Another"}), "has another gpu"),
        (whole_run(environment=HARDWARE | {"rocm_version": "6.3.3"}), "no record"),
        (without_a_variant(whole_run()), "run every variant"),
    ],
)
def test_renewing_refuses(record, tmp_path, run, reason):
    record(whole_run())
    write_run(tmp_path / "new", only(run, "IPC-001"))
    with pytest.raises(UsageError, match=reason):
        renewed_records(CATALOGUE, [tmp_path / "new"])


def test_measuring_some_ids_makes_rounds_that_can_renew_a_record(tmp_path):
    assert measure(tmp_path, ["6.3.3-legacy"], 1, None, ["ipc-2"]) == 0
    (folder,) = (tmp_path / "6.3.3-legacy").iterdir()
    assert folder.name.startswith("IPC-002-") and list(read_run(folder).cases) == ["IPC-002"]
    (renewed,) = renewed_records(CATALOGUE, [tmp_path])
    assert renewed.results["IPC-002"].runs == 1 and renewed.results["IPC-003"].runs > 1


def test_what_a_record_lacks_is_named(record):
    record(whole_run(environment=CUDA | {"injected": []}))
    assert not list(unmeasured(CATALOGUE))
    del records.records("cuda")[0].results["IPC-002"]
    assert list(unmeasured(CATALOGUE)) == ["cuda.json still lacks IPC-002"]


@pytest.fixture
def built(tmp_path, monkeypatch):
    """The record of a build of AMD's source that leaks in IPC-001. It is then the only record."""
    library = tmp_path / "build/lib/libamdhip64.so.7"
    for path in (library, library.with_name("libhsa-runtime64.so.1")):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    build = SourceBuild.parse(tmp_path / "build", "7.13", "79e85e1468", "tag")
    hashes = resolve(str(build.folder)).hashes()
    environment = VIRTUAL | {"rocm_version": "7.13.0", "ipc_mode": "dmabuf", "library_hashes": hashes}
    write_run(tmp_path / "runs/1", whole_run(LEAK, environment))
    (made,) = new_records(CATALOGUE, [tmp_path / "runs"], [build])
    monkeypatch.setattr(records, "FOLDER", tmp_path)
    (tmp_path / "built.json").write_text(made.text())
    return made, build, environment


def test_our_own_build_is_named_as_such_and_does_not_speak_for_amds(built, ask):
    made, _, environment = built
    assert (
        made.stack["source"] == {"kind": "tag", "commit": "79e85e1468"} and made.stack["ipc_mode_is_default"]
    )
    assert outcome_of_a_pass(environment) is Outcome.NOT_REPRODUCED
    page = " ".join(ask("show", "IPC-001")[1].split())
    assert "with our build of AMD's source for 7.13.0" in page and "79e85e1468), not AMD's release" in page
    assert "--runtime 7.13" not in page
    assert "7.13.0†" in generated_files(CATALOGUE)[ROOT / "docs/catalogue/ipc.md"]


def test_a_build_is_recorded_only_with_its_source_and_its_own_libraries(built, tmp_path):
    _, build, _ = built
    with pytest.raises(UsageError, match="add --build"):
        new_records(CATALOGUE, [tmp_path / "runs"])
    assert renewed_records(CATALOGUE, [tmp_path / "runs"])[0].source == build.source
    with pytest.raises(UsageError, match="that day's nightly"):
        SourceBuild.parse(build.folder, "7.14", "cd52904912", "branch-point")
    (build.folder / "lib/libamdhip64.so.7").write_text("another")
    with pytest.raises(UsageError, match="other libraries"):
        new_records(CATALOGUE, [tmp_path / "runs"], [build])

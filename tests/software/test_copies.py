"""Which copy of the software `--real` takes, and what it then chooses to run."""

from pathlib import Path

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import choose
from hip_regress._errors import UnsupportedError, UsageError
from hip_regress._release import Release
from hip_regress._results.journal import Journal
from hip_regress._runtimes import Runtime
from hip_regress._session.job import Job
from hip_regress._session.options import Options
from hip_regress._software.copies import SOFTWARE

CASES = Catalogue().with_real()


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.fixture
def runtime(tmp_path):
    touch(tmp_path, "rocm/lib/libamdhip64.so.6")
    return Runtime(tmp_path / "rocm", tmp_path / "rocm/lib/libamdhip64.so.6", Release(6, 4, 3), "path")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The site-packages of an active venv that has PyTorch."""
    folder = tmp_path / "venv/lib/python3.12/site-packages"
    touch(folder, "torch-2.9.dist-info/METADATA")
    (folder / "torch-2.9.dist-info/METADATA").write_text("Name: torch\nVersion: 2.9\n")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    return folder


def test_the_rccl_of_the_rocm_under_test_comes_first(runtime):
    touch(runtime.root, "lib/librccl.so.1")
    assert SOFTWARE["RCCL"].find(runtime, {}).variables == {
        "RCCL_LIBRARY": f"{runtime.root}/lib/librccl.so.1"
    }


@pytest.mark.parametrize("name", ["Mooncake", "mori"])
def test_nothing_is_installed_for_a_release_that_cannot_load_it(runtime, name):
    with pytest.raises(UnsupportedError, match=r"built for HIP 7, which ROCm 6\.4\.3 does not have"):
        SOFTWARE[name].find(runtime, {})


def test_pytorch_runs_under_its_own_python_and_must_be_built_for_the_device(runtime, site):
    touch(site, "torch/lib/libc10_cuda.so")
    assert Path(SOFTWARE["PyTorch"].find(None, {}).python) == site.parents[2] / "bin/python"
    with pytest.raises(UnsupportedError, match=r"needs PyTorch for ROCm, and PyTorch 2\.9 is no such build"):
        SOFTWARE["PyTorch"].find(runtime, {})


def test_the_runtime_is_the_one_that_the_software_brings_unless_one_is_named(site):
    def planned(*ids, **options):
        return Job.plan(Options(ids, device="virtual", real=True, **options), Journal()).options.runtime

    touch(site, "torch/lib/libc10_hip.so", "_rocm_sdk_core/lib/libamdhip64.so.7")
    assert planned("pytorch-multiprocessing") == str(site / "_rocm_sdk_core")
    assert planned("pytorch-multiprocessing", runtime="6.4.3") == "6.4.3"
    assert (planned("mooncake"), planned("kokkos-async")) == ("latest", None)


@pytest.mark.parametrize(
    ("wanted", "real", "run", "judged_by"),
    [
        (["rccl-p2p"], False, ["USE-007"], "USE-007"),
        (["rccl-p2p"], True, ["USE-107"], "USE-107"),
        (["USE-107"], False, ["USE-107"], "USE-107"),
        (["USE"], False, ["USE-007"], "USE-007"),
        ([], False, ["USE-007"], "USE-007"),
        ([], True, ["USE-007", "USE-107"], "USE-107"),
    ],
)
def test_real_software_runs_only_on_request(wanted, real, run, judged_by):
    choice = choose(CASES, wanted, [], [], real)
    assert [entry.id for entry in choice.chosen if entry.id in ("USE-007", "USE-107")] == run
    assert [edition.case.id for edition in choice.workloads if edition.name == "rccl-p2p"] == [judged_by]


def test_requiring_and_excluding_mean_the_software_itself():
    assert [entry.id for entry in choose(CASES, [], ["rccl-p2p"], [], True).required] == ["USE-107"]
    assert [entry.id for entry in choose(CASES, [], [], ["rccl-p2p"], True).excluded] == [
        "USE-007",
        "USE-107",
    ]
    with pytest.raises(UsageError, match="leaves out USE-107"):
        choose(CASES, [], ["rccl-p2p"], ["USE-107"], True)


def test_a_twin_has_its_replays_variants():
    twins = [entry for entry in CASES if entry.real_of]
    assert {twin.software for twin in twins} == set(SOFTWARE)
    for twin in twins:
        replay = next(entry for entry in CASES if entry.id == twin.real_of)
        assert [variant.name for variant in twin.variants] == [variant.name for variant in replay.variants]

"""No command writes over a file that is not ours, or that the user has edited."""

import shutil
from pathlib import Path

import pytest

from hip_regress._errors import UsageError
from hip_regress._files import write_files

STORED_RUN = Path(__file__).parent.parent / "released/format_1/run"
MINE = "my own work\n"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED_RUN, "run")
    Path("error.log").write_text("NCCL WARN hipIpcGetMemHandle failed : invalid argument\n")
    return tmp_path


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {path: path.readlink() if path.is_symlink() else path.read_bytes() for path in files}


@pytest.mark.parametrize("is_link", [False, True], ids=["file", "link"])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("diagnose --out new -- touch ran", "new/evidence/summary.txt"),
        ("diagnose --out new -- touch ran", "new/evidence"),
        ("diagnose --out new --log error.log", "new/diagnosis.json"),
        ("bundle run VMM-001", "run/VMM-001.tar.gz"),
        ("bundle run VMM-001 -o a.zip", "a.zip"),
        ("export IPC-001 -o a.cpp", "a.cpp"),
        ("report run", "run/report.html"),
        ("report run", "run/junit.xml"),
        ("report run", "run/summary.md"),
        ("baseline run", "run/baseline.toml"),
    ],
)
def test_a_file_of_the_users_is_refused_and_nothing_is_written(ask, here, command, name, is_link):
    (here / name).parent.mkdir(parents=True, exist_ok=True)
    if name.startswith("new/"):
        (here / "new/.lock").write_text(MINE)
    (here / ("elsewhere" if is_link else name)).write_text(MINE)
    if is_link:
        (here / name).symlink_to(here / "elsewhere")
    before = contents(here)
    status, said = ask(*command.split())
    assert status == 2, said
    assert contents(here) == before


@pytest.mark.parametrize("name", ["VMM-001/summary.txt", "results.json"])
def test_a_run_is_refused_before_its_first_case(hip_regress, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(MINE)
    done = hip_regress("run", "VMM-001", "--runtime", "6.1.0", "--out", tmp_path)
    assert (done.status, "choose a new folder" in done.refusal()) == (2, True)
    assert contents(tmp_path) == {tmp_path / name: MINE.encode(), tmp_path / ".lock": b""}


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("report run", "report run run", "run/summary.md"),
        ("export IPC-001 -o a.cpp", "export IPC-002 -o a.cpp", "a.cpp"),
    ],
)
def test_our_own_output_is_replaced_until_it_is_edited(ask, here, first, second, name):
    assert ask(*first.split())[0] == 0
    earlier = contents(here)
    assert ask(*second.split())[0] == 0
    assert contents(here).keys() == earlier.keys()
    assert (here / name).read_bytes() != earlier[here / name]
    for edited in (MINE + (here / name).read_text(), (here / name).read_text() + MINE):
        (here / name).write_text(edited)
        assert ask(*first.split())[0] == 2
        assert (here / name).read_text() == edited


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
def test_the_same_bundle_can_be_made_again_but_not_another(ask, here, name):
    assert [ask("bundle", "run", id, "-o", name)[0] for id in ("VMM-001", "VMM-001", "POOL-001")] == [0, 0, 2]


def test_a_stored_report_without_a_seal_is_kept_beside_the_new_one(ask, here):
    stored = f"## hip-regress: Nothing unexpected\n{MINE}"
    (here / "run/summary.md").write_text(stored)
    status, said = ask("report", "run")
    assert (status, "summary.1.md" in said) == (0, True)
    assert (here / "run/summary.1.md").read_text() == stored


def test_a_link_or_a_stream_that_the_user_names_is_written_through(ask, here):
    (here / "link.cpp").symlink_to("real.cpp")
    assert [ask("export", "IPC-001", "-o", name)[0] for name in ("link.cpp", "/dev/null")] == [0, 0]
    assert (here / "link.cpp").is_symlink()
    assert (here / "real.cpp").read_text().startswith("// IPC-001")


def test_even_a_runs_own_files_are_not_written_through_a_link(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "IPC-001").symlink_to("mine")
    with pytest.raises(UsageError, match="in the way"):
        write_files(tmp_path, {"IPC-001/summary.txt": "ours"}, replace=True)
    assert not any((tmp_path / "mine").iterdir())

import os
import shutil

import pytest

from hip_regress import _cache
from hip_regress._cache import cache_root, cached
from hip_regress._devices.virtual.build import library
from hip_regress._errors import HarnessError
from hip_regress._runtimes import resolve
from hip_regress._runtimes.command import Command

DAMAGES = {
    "cut short": lambda folder: os.truncate(folder / "lib/real", 2),
    "overwritten": lambda folder: (folder / "lib/real").write_text("WHOLE"),
    "removed": lambda folder: (folder / "lib/real").unlink(),
    "link removed": lambda folder: (folder / "link").unlink(),
    "folder removed": lambda folder: shutil.rmtree(folder / "lib"),
    "marker cut short": lambda folder: os.truncate(folder / ".complete", 5),
    "marker is no table": lambda folder: (folder / ".complete").write_text("[]"),
    "marker has no figures": lambda folder: (folder / ".complete").write_text('{"link": 0}'),
}


def fill(folder):
    (folder / "lib").mkdir()
    (folder / "lib/real").write_text("whole")
    os.utime(folder / "lib/real", (1, 1))
    (folder / "link").symlink_to("lib/real")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path / "cache"))
    return cached("entry", fill)


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_is_told_once_and_repaired(folder, capsys, damage):
    DAMAGES[damage](folder)
    for _ in range(2):
        assert (cached("entry", fill) / "link").read_text() == "whole"
    (message,) = capsys.readouterr().err.splitlines()
    assert str(folder) in message and "is damaged" in message


def test_cache_restored_with_other_times_is_whole(folder):
    os.utime(folder / "lib/real", (2, 2))
    assert cached("entry", pytest.fail) == folder


def test_damage_that_cannot_be_repaired_is_one_error(folder, monkeypatch, capsys):
    def read_only(path):
        raise OSError(30, "Read-only file system")

    DAMAGES["cut short"](folder)
    monkeypatch.setattr(_cache, "FileLock", read_only)
    with pytest.raises(HarnessError, match=r"lib/real is damaged.*Read-only.*HIP_REGRESS_CACHE"):
        cached("entry", fill)
    assert not capsys.readouterr().err


def test_a_read_only_cache_does_not_stop_a_command_that_builds_nothing(tmp_path, monkeypatch, capsys):
    def read_only(path):
        raise OSError(30, "Read-only file system")

    runtime = resolve("6.3.3")
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path))
    monkeypatch.setattr(_cache, "FileLock", read_only)
    assert Command.of(runtime, ["./program"], "gfx90a", {}).environment["ROCM_PATH"] == str(runtime.root)
    assert "cannot build against this ROCm: cannot write to the cache" in capsys.readouterr().err


def test_run_survives_a_truncated_virtual_gpu(hip_regress, tmp_path):
    own = tmp_path / "cache"
    shutil.copytree(library().parent, own / library().parent.relative_to(cache_root()))
    for shared in ("runtimes", "virtual-gpu/objects"):
        (own / shared).symlink_to(cache_root() / shared)
    own.chmod(0o700)
    os.truncate(own / library().relative_to(cache_root()), 8192)
    done = hip_regress("run", "IPC-002", env={"HIP_REGRESS_CACHE": own})
    assert done.outcomes == {"IPC-002": "passed"}
    assert done.stderr.count("is damaged") == 1

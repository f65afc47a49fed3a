import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hip_regress
from hip_regress._runtimes.cache_contents import FOLDERS
from hip_regress._units import KiB

# Filling an entry takes the lock of a process that uses the cache, so another one does it.
FILL = """
import os, sys
from hip_regress._cache import cached
for name in sys.argv[1:]:
    cached(name, lambda folder: (folder / "file").write_bytes(os.urandom(64 << 10)))
print(flush=True)
sys.stdin.read()
"""
OURS = {
    "runtimes/6.0.2-0123abcd": "runtimes",
    "sdk/6.0.2-0123abcd": "runtimes",
    "wheels/7.13.0": "runtimes",
    "runtimes/hipcc-0123abcd": "tools",
    "software/mori-0123abcd": "software",
    "packages/0123abcd": "downloads",
    "kernels/0123abcd": "kernels",
    "virtual-gpu/objects/0123abcd": "builds",
}
THEIRS = ["notes", "kernels/mine.cu", "kernels/0123dead/file", "packages/yarn/file", "packages/yarn.lock"]


@contextlib.contextmanager
def in_use(*names):
    command = [sys.executable, "-c", FILL, *names]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        assert user.stdout.readline()
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(root := tmp_path / "cache"))
    with in_use(*OURS):
        pass
    for name in [*THEIRS, "comgr/llvmcache-0123abcd", "comgr/notes"]:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("text")
    return root


def left_in(cache):
    return {name for name in OURS if (cache / name).exists()}


def test_each_part_has_its_size(cache, ask):
    survey = json.loads(ask("runtimes", "--json")[1])
    for part, size in survey["cache"]["parts"].items():
        assert size // (64 * KiB) == [*OURS.values()].count(part), part
    assert survey["runtimes"][-1]["release"] == "7.13.0"
    assert re.search(r"^  kernels +\d+\.\d KiB", ask("runtimes")[1], re.MULTILINE)


def test_clearing_removes_all_of_ours_and_nothing_else(cache, ask, tmp_path):
    (cache / "software").rename(elsewhere := tmp_path / "elsewhere")
    (cache / "software").symlink_to(elsewhere)
    (cache / "kernels/0123abcd/link").symlink_to(elsewhere)
    assert ask("runtimes", "--clear")[0] == 0
    files = {str(path.relative_to(cache)) for path in cache.rglob("*") if path.is_file()}
    assert files == {*THEIRS, "comgr/notes", ".in-use"} and left_in(cache) == {"software/mori-0123abcd"}


def test_a_part_or_a_release_is_cleared_alone(cache, ask):
    status, said = ask("runtimes", "--clear", "builds", "kernals")
    assert status == 2 and "did you mean kernels?" in said and left_in(cache) == {*OURS}
    (cache / "kernels/0123abcd/.complete").unlink()  # as after an interruption
    freed = json.loads(ask("runtimes", "--clear", "kernels", "6.0", "--json")[1])["freed"]
    assert {*OURS} - left_in(cache) == {"runtimes/6.0.2-0123abcd", "sdk/6.0.2-0123abcd", "kernels/0123abcd"}
    assert freed // (64 * KiB) == 3 and not (cache / "comgr/llvmcache-0123abcd").exists()


def test_a_cache_in_use_is_left_whole(cache, ask):
    with in_use("kernels/0123abcd"):
        status, said = ask("runtimes", "--clear")
    assert status == 3 and "another run is using the cache" in said and left_in(cache) == {*OURS}
    assert ask("runtimes", "--clear")[0] == 0 and not left_in(cache)


def test_a_cache_that_is_not_there_is_not_made(ask, tmp_path, monkeypatch):
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path / "cache"))
    assert ask("runtimes", "--clear")[0] == ask("runtimes")[0] == 0 and not (tmp_path / "cache").exists()


def test_every_folder_that_the_code_fills_has_a_part():
    source = "".join(path.read_text() for path in Path(hip_regress.__file__).parent.rglob("*.py"))
    filled = set(re.findall(r'\bcached(?:_tree)?\(\s*f"([\w/-]+)/\{', source))
    assert {"kernels", "packages", "wheels"} <= filled <= FOLDERS.keys()

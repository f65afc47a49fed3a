"""Machines that only root can make up: another user, a small /dev/shm, a full disk."""

import functools
import json
import os
import shlex
import subprocess
import sys

import pytest

from hip_regress._cache import cache_root

pytestmark = pytest.mark.skipif(
    subprocess.run("unshare --mount true", shell=True, capture_output=True, check=False).returncode != 0,
    reason="needs root, to mount file systems that only the test sees",
)


@pytest.fixture(scope="module")
def fill_cache(hip_regress):
    return functools.cache(lambda runtime: hip_regress("run", "IPC-004", "--runtime", runtime).status)


@pytest.fixture
def run_after(fill_cache, tmp_path):
    """Runs IPC-004 in a mount namespace of its own, after `setup`. Returns the status and the output."""

    def run(setup, *arguments, prefix="", runtime="6.3.3"):
        assert fill_cache(runtime) == 0
        arguments = f"--runtime={runtime}", *arguments
        command = shlex.join([sys.executable, "-m", "hip_regress", "run", "IPC-004", *map(str, arguments)])
        done = subprocess.run(
            ["unshare", "--mount", "sh", "-ec", f"{setup}\n{prefix} {command}"],
            cwd=tmp_path,
            env={name: value for name, value in os.environ.items() if name != "TMPDIR"},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert "Traceback" not in done.stdout + done.stderr
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    return run


def test_small_shared_memory(run_after, tmp_path):
    status, shown = run_after(
        "mount -t tmpfs -o size=64m none /dev/shm", "IPC-001", "--out", "out", "--", "-k", "30"
    )
    assert status == 0, shown
    assert json.loads((tmp_path / "out/results.json").read_text())["results"][0]["outcome"] == "passed"


@pytest.mark.parametrize("runtime", ["6.3.3", "7.2.4"])
def test_read_only_warm_cache(run_after, runtime):
    cache = shlex.quote(str(cache_root()))
    status, shown = run_after(
        f"mount --bind {cache} {cache}; mount -o remount,bind,ro {cache}", runtime=runtime
    )
    assert status == 0, shown


@pytest.mark.parametrize("room", ["16k", "400k", "5m"])
def test_full_temporary_disk(run_after, room):
    status, shown = run_after(f"mkdir t; mount -t tmpfs -o size={room} none t; export TMPDIR=$PWD/t")
    assert status == 3, shown
    assert "TMPDIR" in shown


def test_full_results_disk(run_after):
    status, shown = run_after("mkdir out; mount -t tmpfs -o size=4k none out; echo >out/full", "--out", "out")
    assert status in (2, 3), shown
    assert "No space left" in shown


@pytest.mark.parametrize("runtime", ["6.3.3", "7.2.4"])
def test_user_without_privileges(run_after, runtime):
    # Python and the cache may lie under root's home, so this user keeps the right to read, and no other.
    keep = "--inh-caps=+dac_read_search --ambient-caps=+dac_read_search "
    keep += "--securebits=+no_setuid_fixup"
    status, shown = run_after(
        "true", prefix=f"setpriv --reuid=65534 --regid=65534 --clear-groups {keep}", runtime=runtime
    )
    assert status == 0, shown

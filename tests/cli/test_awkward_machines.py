"""On each of these a run works, or gives one message that names the cause."""

import os
import resource
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

NO_NETWORK = {"HIP_REGRESS_CONDA_CHANNEL": "/no/such/channel"}


def test_very_long_temporary_path_with_spaces_and_accents(hip_regress, tmp_path):
    folder = tmp_path.joinpath(*["un dossier très long " * 8 + "é"] * 3)
    folder.mkdir(parents=True)
    finished = hip_regress("run", "IPC-004", "VMM-001", "--out", folder / "résultats", env={"TMPDIR": folder})
    assert finished.outcomes == {"IPC-004": "passed", "VMM-001": "passed"}


def test_two_runs_at_once_with_a_warm_cache_and_no_network(hip_regress, tmp_path):
    def run(name):
        return hip_regress("run", "IPC-002", "VMM-001", "--out", tmp_path / name, env=NO_NETWORK).status

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, "ab")) == [0, 0]


@pytest.mark.parametrize("limit", [12, 16, 20, 24, 32])
def test_low_descriptor_limit_gives_no_false_verdict(hip_regress, limit):
    finished = hip_regress(
        "run", "VMM-001", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    )
    if finished.status:
        finished.refusal()
        assert "ulimit -n" in finished.stdout + finished.stderr


@pytest.mark.parametrize("limit", [0, 4096, 1 << 20])
def test_files_that_cannot_grow_give_no_false_verdict(hip_regress, limit):
    def restrict():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    finished = hip_regress("run", "IPC-004", preexec_fn=restrict)
    finished.refusal()
    assert "regression" not in finished.stdout


def test_cache_that_cannot_be_written(hip_regress):
    finished = hip_regress("run", "IPC-002", env={"HIP_REGRESS_CACHE": "/proc/hip-regress"})
    assert "set HIP_REGRESS_CACHE" in finished.refusal()


def test_cache_that_others_can_write_is_refused(hip_regress, tmp_path):
    tmp_path.chmod(0o777)
    assert "could plant code" in hip_regress("run", "IPC-002", env={"HIP_REGRESS_CACHE": tmp_path}).refusal()


def test_others_cannot_enter_the_folder_that_holds_the_virtual_gpu(hip_regress):
    look = 'stat -c %a "$HIP_REGRESS_OWNER" "$HIP_REGRESS_OWNER/.."'
    finished = hip_regress("exec", "--", "sh", "-c", look, preexec_fn=lambda: os.umask(0))
    assert [int(mode, 8) for mode in finished.stdout.split()] == [stat.S_IRWXU] * 2


def test_workers_channel_has_no_address(hip_regress, write_cases):
    cases = write_cases("""
        import psutil

        @reproducer("ACME-001")
        def test_sockets(worker):
            worker.hipMalloc(MiB)
            assert [link.laddr for link in psutil.Process(worker.pid).net_connections("all")] == [""]
    """)
    assert hip_regress("run", "ACME", "--cases", cases).outcomes == {"ACME-001": "passed"}

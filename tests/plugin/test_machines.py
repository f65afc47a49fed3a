import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# execnet's socket server, for one connection, on a loopback port of the system's choosing.
SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("thread")
listener = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener, loop=False)
"""
CASES = """
    import os

    @reproducer("ACME-001")
    def test_where(greeting, worker):
        worker.hipGetDevice()
        expect("the folder", os.path.dirname(__file__), differs_from=os.environ["ORIGINAL"])
"""


@pytest.fixture(scope="module")
def other_install(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    for name in ("harness", "cases", "kernels"):
        shutil.copytree(ROOT / name, folder / name)
    return folder


@pytest.fixture
def machine(tmp_path, other_install):
    """Starts a machine with its own working folder, install and runtime. Returns its --tx."""
    servers = []

    def start(name, runtime, **variables):
        (tmp_path / name).mkdir(exist_ok=True)
        own = {"HIP_REGRESS_RUNTIME": runtime, "PYTHONPATH": str(other_install / "harness"), **variables}
        command = [sys.executable, "-c", SERVER]
        servers.append(
            subprocess.Popen(command, cwd=tmp_path / name, env=os.environ | own, stdout=subprocess.PIPE)
        )
        return f"--tx=socket=127.0.0.1:{int(servers[-1].stdout.readline())}//id={name}"

    yield start
    for server in servers:
        server.kill()
        server.communicate()


def by_machine(done, id):
    return {variant["machine"]: variant["outcome"] for variant in done.results[id]["variants"]}


def test_each_result_is_judged_on_its_own_machines_stack(machine, hip_regress, write_cases, ask):
    cases = write_cases(CASES)
    (cases / "conftest.py").write_text("import pytest\n@pytest.fixture\ndef greeting(): return 'hello'")
    machines = [
        machine(name, runtime, ORIGINAL=str(cases)) for name, runtime in [("old", "6.1.0"), ("new", "6.3.3")]
    ]
    done = hip_regress("run", "VMM-001", "ACME", "--cases", cases, "--", "--dist=each", "-rA", *machines)
    assert done.status == 0, done.stdout
    assert "hip-regress-work" not in done.stdout, "node IDs are alike on every machine"
    assert by_machine(done, "VMM-001") == {"old": "known-bug", "new": "passed"}
    assert by_machine(done, "ACME-001") == {"old": "passed", "new": "passed"}
    assert done.results["VMM-001"]["environment"]["rocm_version"] == "6.1.0"
    assert "hipMemCreate" in (done.out / "VMM-001/on-old/timeline.txt").read_text()
    assert "known-bug       (old: virtual 6.1.0 legacy)" in done.stdout
    run = json.loads((done.out / "results.json").read_text())
    assert run["finished"] and (run["environment"]["device"], run["environment"]["rocm_version"]) == (
        "virtual",
        None,
    )

    assert ask("report", done.out)[0] == 0
    assert "virtual 6.3.3 legacy (new) | virtual 6.1.0 legacy (old)" in (done.out / "summary.md").read_text()
    assert "give --machine, one of new, old" in ask("baseline", done.out)[1]
    assert "code = 801" in ask("baseline", done.out, "--machine", "old")[1]

    before = (done.out / "results.json").read_text()
    again = hip_regress("run", "--resume", "--out", done.out, "--", "--dist=each", machine("old", "6.3.3"))
    assert "old: cannot resume" in again.refusal() and (done.out / "results.json").read_text() == before


def test_plain_pytest_shares_the_work_and_sends_the_baseline(machine, tmp_path):
    (tmp_path / "site.toml").write_text('[VMM-001]\nexpect = "pass"\n')
    local = "--tx=popen//id=here//env:HIP_REGRESS_RUNTIME=6.1.0"
    words = ["cases", "-k", "VMM-001 or IPC-002", "--dist=load", machine("there", "6.1.0"), local]
    words += ["--hip-out", tmp_path / "out", "--hip-baseline", tmp_path / "site.toml"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *words], cwd=ROOT, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 1, done.stdout + done.stderr
    results = json.loads((tmp_path / "out/results.json").read_text())["results"]
    assert [result["outcome"] for result in results] == ["passed", "regression"]
    assert {result["variants"][0]["machine"] for result in results} == {"here", "there"}


def test_a_machine_that_is_down_gets_no_traceback(hip_regress):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = hip_regress(
            "run", "IPC-002", "--", f"--tx=socket=127.0.0.1:{closed.getsockname()[1]}//id=down"
        )
    assert done.status == 3 and "cannot start a worker on down" in done.refusal()


def test_a_machine_that_cannot_run_stops_everything_with_one_message(hip_regress):
    done = hip_regress("run", "IPC-002", "--", "--tx=popen//id=odd//env:HIP_REGRESS_RUNTIME=9.9")
    assert done.status == 2 and "odd: --runtime 9.9" in done.refusal()
    assert not (done.out / "results.json").exists()

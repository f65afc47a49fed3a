"""How the failures of real software are told apart. A small program on the real ROCm stands for it."""

import json
import shutil
import subprocess
import sys

import pytest

from hip_regress._runtimes import resolve
from hip_regress._session.real import PROGRAMS

PROGRAM = """
import ctypes, os, socket, sys
import ranks
from buffers import allocate, call

def main(rank):
    hip = ctypes.CDLL(os.environ.get("OWN_HIP", "libamdhip64.so"))
    buffer = allocate(hip, 64)
    ranks.say("version", "+".join(name for _, name in socket.if_nameindex()))
    rank.reached("started")
    if rank.number == 1:
        eval(sys.argv[1])
    rank.reached("done")

ranks.run(main, 2, is_bound=True)
"""
STEPS = {
    "nothing": "None",
    "wrong data": "ranks.expect(b'ab', b'ac')",
    "failed call": "call(hip, 'hipFree', 64)",
    "crash in a call": "hip.hipMalloc(ctypes.c_void_p(8), ctypes.c_size_t(64))",
    "own exception": "1 / 0",
    "own crash": "ctypes.string_at(8)",
    "another way": "None",
    "own ROCm": "None",
}
CASE = """
from pathlib import Path
from hip_regress._session.real import PROGRAMS, Running
from hip_regress._software.copies import SOFTWARE, Copy, Software

@reproducer("ACME-001")
@variants(way={ways})
def test_it(workers, way):
    variables = {{"PYTHONPATH": str(PROGRAMS)}} | ({{"OWN_HIP": {own_hip!r}}} if way == "own ROCm" else {{}})
    SOFTWARE["Acme"] = Software("Acme", lambda *_: Copy("ours", variables))
    acme = Running(workers, "Acme", Path(__file__).with_name("acme.py"), {steps}[way])
    acme.reach("started")
    with under_test():
        acme.reach("done")
        acme.require_call("hipIpcOpenMemHandle" if way == "another way" else "hipMalloc")
        acme.finish()
"""


@pytest.fixture(scope="module")
def results(hip_regress, write_cases, tmp_path_factory):
    own_hip = shutil.copy(resolve("7.2.4").library, tmp_path_factory.mktemp("own"))
    cases = write_cases(CASE.format(ways=list(STEPS), steps=STEPS, own_hip=own_hip))
    (cases / "acme.py").write_text(PROGRAM)
    done = hip_regress("run", "ACME-001", "--cases", cases, "--runtime=7.2.4")
    return {variant["name"]: variant for variant in done.results["ACME-001"]["variants"]}


def test_it_has_only_loopback(results):
    assert results["nothing"]["outcome"] == "passed"
    if subprocess.run(["unshare", "--user", "--net", "true"], check=False).returncode:
        pytest.skip("this machine allows no network namespace")
    assert results["nothing"]["software"] == "Acme lo, ours"


@pytest.mark.parametrize(
    ("way", "symptom"),
    [
        ("wrong data", {"kind": "wrong", "what": "bytes", "got": "0x62 at offset 1"}),
        ("failed call", {"kind": "error", "call": "hipFree", "code": 1, "process": "rank1"}),
        ("crash in a call", {"kind": "crash", "call": "hipMalloc", "signal": "SIGSEGV", "process": "rank1"}),
    ],
)
def test_what_a_call_or_the_data_shows_is_a_failure(results, way, symptom):
    assert symptom.items() <= (results[way]["symptom"] or {}).items(), results[way]


@pytest.mark.parametrize(
    ("way", "outcome", "words"),
    [
        ("own exception", "error", "ZeroDivisionError"),
        ("own crash", "error", "failed outside any HIP call"),
        ("another way", "unsupported", "never called hipIpcOpenMemHandle"),
        ("own ROCm", "unsupported", "loads a ROCm of its own"),
    ],
)
def test_anything_else_gives_no_verdict(results, way, outcome, words):
    assert results[way]["outcome"] == outcome and words in results[way]["note"], results[way]


def test_software_that_cannot_be_bound_does_not_start_without_a_namespace():
    program = "import ranks; ranks._leave_the_network = lambda: False; ranks.run(print, 1, is_bound=False)"
    done = subprocess.run(
        [sys.executable, "-Bc", program], cwd=PROGRAMS, capture_output=True, text=True, check=False
    )
    assert done.returncode == 1 and "skipped: it would listen on every interface" in done.stdout


def test_a_verdict_says_its_source_and_missing_software_gives_none(hip_regress, tmp_path):
    """The active environment's PyTorch is one for the CPU."""
    package = tmp_path / "lib/python3.12/site-packages/torch-2.9.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: torch\nVersion: 2.9\n")
    wanted = "pytorch-multiprocessing", "USE-014", "--real", "--exclude=IPC"
    done = hip_regress("run", *wanted, env={"VIRTUAL_ENV": tmp_path})
    stored = json.loads((done.out / "results.json").read_text())["workloads"]
    assert [(found["verdict"], found["source"]) for found in stored] == [
        ("unknown", "real"),
        ("works", "replay"),
    ]
    assert "USE-102: it needs PyTorch for ROCm" in done.stdout

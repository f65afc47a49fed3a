"""rerun.sh exits 0 only when the bug is gone, 1 when it shows, and 125 when there is no verdict."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hip_regress import Crash, Error, Hang, Wrong, _runtimes
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._comparison.sought import Sought, State, sought_in_case, sought_in_program
from hip_regress._results.model import VariantResult
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome

CATALOGUE = Catalogue()
STACK = {"device": "virtual", "rocm_version": "7.2.4", "ipc_mode": "dmabuf", "driver": "amdgpu-dkms"}
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def result(name, seen=Observed.CORRECT, control=False, **more):
    """`seen` is a symptom, or what was observed instead."""
    if isinstance(seen, Observed):
        return VariantResult(name, control, Outcome.PASSED, seen, **more)
    return VariantResult(name, control, Outcome.REGRESSION, Observed.FAILED, seen, **{"failures": 1} | more)


def sought(id, failure, **stack):
    """As a script carries it."""
    return Sought.read(sought_in_case(CATALOGUE.get(id), failure, STACK | stack).text())


CRASH = Crash("hipStreamWaitEvent", "SIGSEGV")
OWN, CONTROL = result("never exported", CRASH), result("recorded once", control=True)


@pytest.mark.parametrize(
    ("results", "state"),
    [
        ([OWN, CONTROL], State.SHOWS),
        ([result(OWN.name), CONTROL], State.GONE),
        ([result(OWN.name), result("imported", Error("hipStreamWaitEvent", 1)), CONTROL], State.GONE),
        ([result(OWN.name, Hang("hipStreamSynchronize")), CONTROL], State.UNKNOWN),
        ([replace(OWN, under_test=False), CONTROL], State.UNKNOWN),
        ([result(OWN.name, Observed.UNSUPPORTED), CONTROL], State.UNKNOWN),
        ([result(OWN.name, Observed.ERROR), CONTROL], State.UNKNOWN),
        ([OWN, result(CONTROL.name, CRASH, control=True)], State.UNKNOWN),
        ([result(OWN.name), result(CONTROL.name, Hang("hipFree"), control=True)], State.UNKNOWN),
        ([CONTROL], State.UNKNOWN),
    ],
)
def test_only_the_bug_itself_decides(results, state):
    assert sought("EVENT-009", OWN).in_results(results, STACK).state is state


def test_a_new_failure_shows_in_any_variant_and_in_set_up():
    new = result("a", Wrong("size", got="1"), under_test=False)
    elsewhere = replace(new, name="b", control=True, symptom=Wrong("size", got="2"))
    assert sought("ACME-001", new).in_results([result("a"), elsewhere], STACK).state is State.SHOWS


def test_a_pass_counts_only_where_the_bug_could_have_shown():
    hang = result("", Hang("hipIpcOpenMemHandle"))
    assert (
        sought("IPC-013", hang).in_results([result("")], STACK | {"ipc_mode": "legacy"}).state
        is State.UNKNOWN
    )
    assert sought("IPC-013", hang, device="amd").in_results([result("")], STACK).state is State.GONE
    never_seen_there = sought("IPC-022", result("", Error("hipIpcOpenMemHandle", 17)), device="amd")
    assert never_seen_there.in_results([result("")], STACK).state is State.UNKNOWN


@pytest.mark.parametrize(
    ("id", "failure", "rate"),
    [
        ("POOL-012", result("", Hang("hipMallocAsync")), 1 / 13),  # as a record has it
        ("IPC-017", result("", Crash("exit", "SIGABRT")), 1 / 54),  # a record has 53 passes in spite of it
        ("ACME-001", result("", Hang("hipFree")), 1 / 2),
        ("ACME-001", result("", Hang("hipFree"), runs=50), 1 / 50),
    ],
)
def test_what_comes_and_goes_cannot_pass_by_chance(id, failure, rate):
    assert (1 - rate) ** sought(id, failure).runs <= 0.001
    assert sought("EVENT-009", OWN).runs == 1


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({}, State.GONE),
        ({"verdict": "symptom", "symptom": CRASH.to_json()}, State.SHOWS),
        ({"verdict": "symptom", "symptom": Hang("hipFree").to_json()}, State.UNKNOWN),
        ({"verdict": "no verdict"}, State.UNKNOWN),
        ({"verdict": "misuse"}, State.UNKNOWN),
        ({"exit_status": 2}, State.UNKNOWN),
    ],
)
def test_a_programs_diagnosis(changes, state):
    clear = {"verdict": "clear", "symptom": None, "other_symptoms": [], "gaps": [], "exit_status": 0}
    assert (
        sought_in_program(CRASH, STACK).in_diagnosis(clear | {"environment": STACK} | changes).state is state
    )


@pytest.fixture(scope="module")
def script(hip_regress, tmp_path_factory):
    """Of a bundle, for a bug that ROCm 6.3.3 has and 6.1.0 lacks."""
    top = tmp_path_factory.mktemp("a bundle")
    ran = hip_regress("run", "POOL-028", "--device=virtual", "--runtime=6.3.3")
    assert hip_regress("bundle", ran.out, "POOL-028", "-o", top / "sent.tar.gz").status == 0
    subprocess.run(["tar", "-xf", "sent.tar.gz"], cwd=top, check=True)
    return top / "POOL-028/evidence/rerun.sh"


def run(*words, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "ROCM_PATH"}
    done = subprocess.run(
        words, cwd=cwd, env=environment | {"PATH": PATH} | variables, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def test_the_callers_build_is_tested_and_never_the_bundles_in_its_place(script, tmp_path):
    (tmp_path / "install").symlink_to(_runtimes.resolve("6.1.0").root)
    status, said = run(script, cwd=tmp_path, ROCM_PATH="install")
    assert (status, "ROCm 6.1.0" in said) == (0, True), said
    assert run(script, "--runtime", "./nothing", cwd=tmp_path, ROCM_PATH="install")[0] == 125


@pytest.mark.parametrize("tool", [None, "exit 1", "kill -9 $$"])
def test_a_missing_or_broken_tool_gives_no_verdict(script, tmp_path, tool):
    if tool:
        (tmp_path / "hip-regress").write_text(f"#!/bin/sh\n{tool}\n")
        (tmp_path / "hip-regress").chmod(0o755)
    assert run(script, cwd=tmp_path, PATH=str(tmp_path))[0] == 125


def test_git_finds_the_first_bad_commit(script, tmp_path):
    def git(*words):
        status, said = run("git", "-c", "user.name=a", "-c", "user.email=a@example.org", *words, cwd=tmp_path)
        assert status == 0, said
        return said

    git("init")
    for release in ("6.0.2", None, "6.1.0", "6.3.3", None, "6.4.3", "7.2.4"):
        (tmp_path / "install").unlink(missing_ok=True)
        (tmp_path / "install").symlink_to(_runtimes.resolve(release).root if release else "broken")
        git("add", "install")
        git("commit", "-m", f"Move to {release}")
    git("bisect", "start", "HEAD", "HEAD~6")
    said = git("bisect", "run", script, "--runtime", "./install")
    assert "Move to 6.3.3" in said.partition("is the first bad commit")[2]

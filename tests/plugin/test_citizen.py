"""The plugin in other people's projects, and beside pytest's own features."""

import os
import re

import pytest

from hip_regress._devices.virtual.config import DEFAULT_MODEL, MODELS
from hip_regress._session.options import declarations
from hip_regress._words import AMD_DRIVERS, IpcMode

UNRELATED = """
    import sys

    def test_modules():
        ours = [name for name in sys.modules if name.partition(".")[0] == "hip_regress"]
        assert 0 < len(ours) <= 6
"""
MARKED = """
    @reproducer("ACME-001", known=[Bug(Leak("vram"))])
    @variants(size=[control(1), 2])
    def test_leaks(size): ...

    @reproducer("ACME-002", known=[Bug(Hang(), Crash())])
    def test_hangs(): ...

    @reproducer("TIMEOUT-001", known=[Bug(Leak("files"))])
    def test_named_like_a_marker(): ...
"""


@pytest.mark.parametrize("processes", ["0", "1"])
def test_an_unrelated_project_loads_six_modules_and_sees_nothing(project, tmp_path, processes):
    project.write("test_other.py", UNRELATED, heading="")
    variables = {"HIP_REGRESS_DEVICE": "nonsense", "HIP_REGRESS_CACHE": str(tmp_path / "cache")}
    done = project.pytest("-q", "-n", processes, env=os.environ | variables)
    assert done.status == 0 and "hip-regress" not in done.text and not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("arguments", "autoload", "is_loaded"),
    [
        ([], True, True),
        (["-p", "no:hip-regress"], True, False),
        (["-p", "no:hip_regress._plugin.hooks"], True, False),
        (["-p", "hip_regress._plugin.hooks"], True, True),
        (["-p", "hip_regress._plugin.hooks"], False, True),
        (["-p", "hip-regress"], False, True),
    ],
)
def test_either_name_turns_it_on_or_off(project, arguments, autoload, is_loaded):
    variables = {} if autoload else {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = project.pytest(*arguments, "--help", env=os.environ | variables)
    assert done.status == 0 and ("--hip-runtime" in done.text) == is_loaded


def test_the_options_offer_what_exists():
    settings = dict(declarations())
    assert settings["--model"]["choices"] == tuple(MODELS) and DEFAULT_MODEL in settings["--model"]["help"]
    assert settings["--driver"]["choices"] == AMD_DRIVERS
    assert settings["--ipc-mode"]["choices"] == tuple(IpcMode)


@pytest.mark.quick
def test_markers_select_by_group_and_by_recorded_symptom(project):
    project.write("test_marked.py", MARKED)
    done = project.pytest("--co", "-q", "--strict-markers", "-Werror", "-m", "leak and not ipc and acme")
    assert re.findall(r"\[(.*)\]", done.text) == ["ACME-001 1", "ACME-001 2"], done.text
    done = project.run(
        "--", "--co", "-q", "--strict-markers", "-m", "leak and (ipc or timeout) or acme and crash"
    )
    ids = set(re.findall(r"\[([A-Z]+-\d+)", done.text))
    assert {"IPC-001", "ACME-002"} <= ids and not ids & {"IPC-002", "ACME-001", "TIMEOUT-001"}


def test_pdb_stops_at_the_failure_with_the_workers_alive(project):
    source = """
        @reproducer("ACME-001")
        def test_it(worker):
            answer = 42
            expect("the answer", answer, differs_from=42)
    """
    project.write("test_it.py", source)
    typed = "p 'alive', worker.hipMalloc(4096) > 0, answer\nq\n"
    done = project.pytest("--pdb", f"--hip-out={project.out}", input=typed)
    assert "('alive', True, 42)" in done.text, done.text
    assert (done.status, done.outcomes) == (1, {"ACME-001": "regression"})


@pytest.mark.parametrize(
    ("target", "processes"),
    [
        ("result_keeper.conclude", "0"),
        ("result_keeper.Transcript.closing_lines", "0"),
        ("runner.reports_for", "1"),
    ],
)
def test_a_bug_of_ours_never_exits_1(project, target, processes):
    project.write("test_it.py", "@reproducer('ACME-001')\ndef test_it(): pytest.skip()")
    project.write("conftest.py", f"from hip_regress._plugin import result_keeper, runner\n{target} = None")
    done = project.pytest("-n", processes)
    assert done.status == 3 and "'NoneType' object is not callable" in done.text


def test_a_repeated_option_is_not_dropped_quietly(project):
    project.write("pytest.ini", "[pytest]\naddopts = --hip-repeat=2", heading="")
    done = project.pytest("--co", "--hip-runtime", "6.1.0", "--hip-runtime=6.3.3", "--hip-repeat=3")
    assert done.text.count("takes one value") == 1 and "6.3.3 replaces 6.1.0" in done.text

"""Every case that was defined or planned has a result, or the run says so and does not exit 0."""

import json
import os
import re
import subprocess
import sys

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import choose
from hip_regress._errors import UsageError
from hip_regress._results.journal import open_journal
from hip_regress._session.job import Job
from hip_regress._session.options import Options

# Each case fails if it is run. RUN is what pytest would run, and LOST is what it would not.
AWKWARD = """
    import functools, sys, unittest

    def fails():
        assert False

    class TestGroup:
        @reproducer("RUN-001")
        def test_method(self): fails()

    def retry(case):
        return lambda size: case(size)

    @retry
    @reproducer("RUN-002")
    @variants(size=[1, 2])
    def test_wrapped(size): fails()

    def make(id):
        @reproducer(id)
        def case(): fails()
        return case

    for number in (3, 4):
        globals()[f"test_made_{number}"] = make(f"RUN-00{number}")

    @reproducer("RUN-005")
    def test_pytest_fail(): pytest.fail("no")

    @pytest.mark.xfail(False, reason="not here")
    @reproducer("RUN-006")
    def test_xfail_elsewhere(): fails()

    @reproducer("LOST-001")
    def test_shadowed(): fails()

    def test_shadowed(): ...

    make("LOST-002")

    @reproducer("LOST-003")
    def misnamed(): fails()

    @reproducer("LOST-004")
    def test_dropped(): fails()

    @reproducer("LOST-005")
    def test_exits(): sys.exit(0)

    @pytest.mark.parametrize("size", [1, 2])
    @reproducer("LOST-006")
    def test_parametrized(size): fails()

    @pytest.mark.xfail
    @reproducer("LOST-007")
    def test_xfail(): fails()

    class TestUnit(unittest.TestCase):
        @reproducer("LOST-008")
        def test_unit(self): fails()

    class TestBase:
        @reproducer("LOST-009")
        def test_inherited(self): fails()

    class TestDerived(TestBase): ...

    @reproducer("LOST-010")
    async def test_async(): fails()

    @pytest.mark.skip(reason="not today")
    @reproducer("SKIP-001")
    def test_skipped(): fails()
"""
DROPS = """
    def pytest_collection_modifyitems(config, items):
        items[:] = [item for item in items if "dropped" not in item.name]
"""
CURES = {
    "LOST-001": "a name of its own",
    "LOST-004": "use --exclude",
    "LOST-006": "@variants(size=[...])",
    "LOST-007": "known=[Bug(",
    "LOST-008": "make it a function",
    "LOST-009": "TestDerived::test_inherited",
}
TWO = """
    import os

    @reproducer("ACME-001")
    @variants(part=[control("fine"), "bad"])
    def test_one(part, worker):
        if os.environ.get("STOP"):
            raise KeyboardInterrupt
        worker.hipGetDevice()
        assert part == "fine"

    @reproducer("ACME-002")
    def misnamed(): ...
"""


@pytest.mark.parametrize(("command", "processes"), [("run", "0"), ("run", "1"), ("pytest", "1")])
def test_each_case_is_run_or_gets_an_error_with_the_cure(project, command, processes):
    project.write("test_awkward.py", AWKWARD)
    project.write("conftest.py", DROPS)
    project.write("other_test.py", "@reproducer('RUN-007')\ndef test_it(): assert False")
    project.write("test_off.py", "__test__ = False\n@reproducer('LOST-011')\ndef test_it(): assert False")
    if command == "run":
        done = project.run("RUN", "LOST", "SKIP", "-n", processes)
    else:
        done = project.pytest("--strict-markers", "-Werror", "-n", processes)
    expected = {f"RUN-{number:03}": "regression" for number in range(1, 8)} | {"SKIP-001": "unsupported"}
    expected |= {f"LOST-{number:03}": "error" for number in range(1, 12)}
    lines = {match[1]: match for match in re.finditer(r"^([A-Z]+-\d+) +([a-z]+) .*", done.text, re.MULTILINE)}
    assert {id: line[2] for id, line in lines.items()} == expected, done.text
    assert [id for id, cure in CURES.items() if cure not in lines[id][0]] == []
    assert done.status == 1 and "did not finish" not in done.text


@pytest.mark.parametrize(
    "selection",
    [
        ["-k", "fine"],
        ["test_two.py::test_one[ACME-001 fine]"],
        ["-kfine or 002", "--deselect=test_two.py::misnamed"],
    ],
)
def test_the_users_own_selection_is_no_error(project, selection):
    project.write("test_two.py", TWO)
    done = project.pytest(f"--hip-out={project.out}", *selection)
    assert (done.status, done.run["planned_variants"]) == (0, {"ACME-001": ["fine"]}), done.text


def test_selection_cannot_cut_a_required_case(project):
    project.write("test_two.py", TWO)
    done = project.pytest("--hip-require=ACME-001", "-k", "fine")
    assert done.status == 3 and "no result for ACME-001 [bad]" in done.text


def test_a_resumed_run_is_not_finished_while_a_planned_case_is_gone(project):
    project.write("test_a.py", TWO.split('    @reproducer("ACME-002")')[0].replace(', "bad"', ""))
    project.write("test_b.py", "@reproducer('ACME-002')\ndef test_it(): assert False")
    assert project.run("ACME", env=os.environ | {"STOP": "1"}).status == 130
    (project.folder / "test_b.py").unlink()
    done = project.run("--resume")
    assert done.status == 3 and done.run["finished"] is None and "no result for ACME-002" in done.text


def test_pytest_exit_in_a_case_is_no_success(project):
    source = """
        @reproducer("ACME-001")
        def test_a(): pytest.exit("enough", 0)

        @reproducer("ACME-002")
        def test_b(): ...
    """
    project.write("test_it.py", source)
    done = project.pytest(f"--hip-out={project.out}")
    assert (done.status, done.outcomes) == (
        3,
        {"ACME-001": "error"},
    ) and "no result for ACME-002" in done.text


def test_a_plugin_may_deselect_any_case_but_a_required_one(project):
    project.write("test_a.py", "@reproducer('ACME-001')\ndef test_kept(worker): worker.hipGetDevice()")
    project.write("test_b.py", "@reproducer('ACME-002')\ndef test_dropped(): assert False")
    announces = """\
        config.hook.pytest_deselected(items=[item for item in items if "dropped" in item.name])
        items[:] ="""
    project.write("conftest.py", DROPS.replace("        items[:] =", announces))
    done = project.pytest()
    assert done.status == 0 and "1 passed, 1 deselected" in done.text
    assert project.pytest("--hip-require=ACME-002").status == 3
    done = project.run("ACME")
    assert (done.status, done.outcomes) == (0, {"ACME-001": "passed", "ACME-002": "unsupported"})


def test_a_case_gets_the_fixture_of_its_own_folder(project):
    for n in (1, 2):
        fixtures = f"@pytest.fixture\ndef size(): return {n}\n@pytest.fixture\ndef only_{n}(): ..."
        case = f"def test_it(worker, size, only_2): worker.hipGetDevice(); assert size == {n}"
        project.write(f"in_{n}/conftest.py", fixtures)
        project.write(f"in_{n}/test_{n}.py", f"@reproducer('ACME-00{n}')\n{case}")
    assert project.run("ACME").outcomes == {"ACME-001": "passed", "ACME-002": "passed"}


def test_pytest_exit_before_the_cases_is_no_success(project):
    project.write("test_two.py", TWO)
    project.write("conftest.py", "def pytest_collection_modifyitems(): pytest.exit('enough', 0)")
    assert project.pytest().status == 3


def test_one_id_cannot_be_made_twice(write_cases):
    folder = write_cases("for _ in range(2):\n    @reproducer('ACME-001')\n    def test_it(): ...")
    with pytest.raises(UsageError, match="duplicate ID ACME-001"):
        list(Catalogue([folder]))


def test_resume_starts_a_run_only_on_a_stack_that_it_names(tmp_path):
    for unnamed in ("auto", "virtual"):
        with (
            pytest.raises(UsageError, match="holds no run to resume"),
            open_journal(tmp_path, True) as journal,
        ):
            Job.plan(Options(resume=True, device=unnamed), journal)
    for named in ({"device": "amd"}, {"runtime": "6.1.0"}):
        with open_journal(tmp_path, True) as journal:
            assert not Job.plan(Options(resume=True, **named), journal).resumed
    assert not (tmp_path / "results.json").exists(), "a run that never began leaves the folder free"


def test_a_run_cut_off_before_its_stack_opened_resumes_with_its_options(tmp_path):
    options = Options(id=("VMM-001",), runtime="6.1.0", require=("IPC-002",))
    with pytest.raises(KeyboardInterrupt), open_journal(tmp_path, False) as journal:
        Job.plan(options, journal)
        assert "--runtime=6.1.0" in json.loads((tmp_path / "results.json").read_text())["options"]
        raise KeyboardInterrupt
    with open_journal(tmp_path, True) as journal:
        job = Job.plan(Options(resume=True, require=("VMM-001",)), journal)
    assert (job.options.runtime, job.policy.required) == ("6.1.0", {"IPC-002", "VMM-001"})
    with open_journal(tmp_path, False) as journal:
        assert not journal.resumed, "it has no result to lose, so it can be started again"


def test_exclusion_is_recorded_and_shown(project):
    project.write("test_two.py", TWO)
    done = project.pytest(
        f"--hip-out={project.out}", "--hip-exclude=acme-2", "--hip-exclude=IPC", "-k", "not bad"
    )
    assert (done.status, done.run["planned"], done.run["excluded"]) == (0, ["ACME-001"], ["ACME-002"])
    assert "left out by --exclude: ACME-002" in done.text


def test_exclusion_takes_from_what_was_chosen_and_never_from_what_is_required():
    catalogue = Catalogue()
    choice = choose(catalogue, ["IPC-001", "VMM-001"], ["POOL-001"], ["VMM"])
    assert [[entry.id for entry in part] for part in (choice.chosen, choice.required, choice.excluded)] == [
        ["IPC-001", "POOL-001"],
        ["POOL-001"],
        ["VMM-001"],
    ]
    with pytest.raises(UsageError, match="IPC-007, which --require needs"):
        choose(catalogue, [], ["IPC"], ["IPC-007"])
    with pytest.raises(UsageError, match="leaves no reproducer"):
        choose(catalogue, ["IPC-001"], [], ["IPC"])


def test_the_printed_command_runs_a_case_of_plain_pytest_again(project, tmp_path):
    project.write("conftest.py", "@pytest.fixture\ndef pointer(): return 1")
    source = """
        @reproducer("ACME-001", known=[Bug(Wrong("assertion"))])
        def test_it(pointer):
            with under_test():
                pytest.fail(f"got {pointer}")
    """
    project.write("deep er/test_it.py", source)
    first = project.pytest("--hip-runtime=6.1.0", "--hip-fail-on-known")
    assert "ACME-001 known-bug" in first.text, "pytest.fail counts as the step under test"
    command = re.search(r"again: (.*)", first.text)[1]
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    again = subprocess.run(
        command, shell=True, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert "ROCm 6.1.0" in again.stdout and re.search(r"ACME-001 +known-bug .*got 1", again.stdout)

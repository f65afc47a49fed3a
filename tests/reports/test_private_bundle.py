"""A private case's bundle runs elsewhere, and holds no local path and no file that the case does not use."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import textwrap
from pathlib import Path

import pytest

from hip_regress import _export
from hip_regress._cache import cache_root
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._privacy import Anonymiser
from hip_regress._reports.packed_case import cleaned_files, portable_command
from hip_regress._results.folder import read_run
from hip_regress._results.sources import sources_of

USED = {
    "gpu/test_mine.py": """
        import sys, tempfile, traceback
        from pathlib import Path
        from hip_regress import *
        from acme_tools import sizes

        @reproducer("ACME-001")
        @variants(number=[1])
        def test_mine(worker, wanted, number):
            worker.load_kernel("nothing", Path(__file__).parents[2] / "device" / f"k{number}.cu")
            with under_test():
                expect("size", sizes.size(), equals=wanted)

        @reproducer("ACME-002")
        def test_chatty(worker, tmp_path):
            places = [__file__, sys.prefix, sys.executable, pytest.__file__, tempfile.gettempdir(), tmp_path]
            worker.call(lambda gpu: print(*places, *traceback.format_stack(), flush=True))
            with under_test():
                assert False, f"in {Path(__file__).parent} and {Path.cwd()}"

        import pytest
    """,
    "acme_tools/__init__.py": "",
    "acme_tools/sizes.py": "def size():\n    from . import units\n    return units.ONE",
    "acme_tools/units.py": "ONE = 1",
    "conftest.py": "import pytest\n@pytest.fixture\ndef wanted(double):\n    return double",
    "more/conftest.py": "import pytest\n@pytest.fixture\ndef double():\n    return 2",
    "../device/k1.cu": 'extern "C" __global__ void nothing() {}',
}
UNUSED = {
    "test_other.py": "import other_tools\nfrom hip_regress import *\nreproducer('ACME-003')(lambda: 0)",
    "other_tools.py": "# unrelated",
    "acme_tools/prices.py": "# unrelated",
    "other/conftest.py": "import pytest\n@pytest.fixture\ndef unrelated(): ...",
    "../device/k2.cu": "// unrelated",
}


def write(folder, files):
    for name, text in files.items():
        path = Path(os.path.normpath(folder / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text) + "\n")
    return folder


@pytest.fixture(scope="module")
def ran(hip_regress, tmp_path_factory):
    """The results, and the cases' folder."""
    top = tmp_path_factory.mktemp("hidden") / "top secret"
    cases = write(top / "own cases", USED | UNUSED)
    (top / "temp dir").mkdir()
    words = "ACME-001", "ACME-002", "--device=virtual", "--cases", cases, "--lock-dir", top / "locks"
    variables = {"TMPDIR": top / "temp dir", "HIP_NOTES": top / "notes", "HIP_SIZE": "1"}
    done = hip_regress("run", *words, "--out", top / "last night", env=variables, cwd=top)
    assert set(done.outcomes.values()) == {"regression"}, done.stdout
    return done.out, cases


@pytest.fixture
def unpack(ask, tmp_path):
    def unpack(out, id, *flags):
        status, said = ask("bundle", out, id, "-o", tmp_path / "sent.tar.gz", *flags)
        assert status == 0, said
        with tarfile.open(tmp_path / "sent.tar.gz") as archive:
            files = {
                member.name[len(id) + 1 :]: archive.extractfile(member).read().decode() for member in archive
            }
        subprocess.run(["tar", "-xf", "sent.tar.gz"], cwd=tmp_path, check=True)
        return files, " ".join(said.split())

    return unpack


def rerun(top, *flags):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = [top / "evidence/rerun.sh", *flags]
    return subprocess.run(command, cwd="/", env=os.environ | {"PATH": path}, capture_output=True, text=True)


def test_it_runs_elsewhere_when_the_case_has_gone(ran, unpack, tmp_path):
    out, cases = ran
    away = cases.parent.rename(cases.parent.with_name("away"))
    try:
        files, said = unpack(away / out.name, "ACME-001", "--cases", cases)
        done = rerun(tmp_path / "ACME-001", "--out", tmp_path / "again")
    finally:
        away.rename(cases.parent)
    assert {name for name in files if name.endswith((".py", ".cu"))} == {
        os.path.normpath(f"cases/{name}") for name in USED
    }
    assert "is not a folder" in said and "unrelated" not in "".join(files.values())
    assert done.returncode == 1, done.stdout + done.stderr
    old, new = (read_run(folder).cases["ACME-001"].decisive for folder in (out, tmp_path / "again"))
    assert new.symptom == old.symptom and "got 1" in str(new.symptom)
    assert "HIP_SIZE=1 hip-regress run ACME-001 --device virtual --cases cases\n" in files["issue.md"]


@pytest.mark.parametrize("id", ["ACME-001", "ACME-002"])
def test_no_local_path_is_in_it(ran, unpack, id):
    out, cases = ran
    files, said = unpack(out, id, "--cases", cases)
    everything = "\n".join([*files, *files.values()])
    local = "hidden", "secret", "own cases", "temp dir", "last night", "pytest-of", sys.prefix, cache_root()
    assert not [place for place in (*local, Path(__file__).parents[2]) if str(place) in everything]
    assert "ROCM/lib/libamdhip64" in files["evidence/libraries.txt"] and "changed" not in said


@pytest.mark.parametrize("name", ["gpu/test_mine.py", "acme_tools/units.py", "../device/k1.cu"])
def test_a_file_that_has_changed_is_packed_as_it_ran(ran, unpack, name):
    out, cases = ran
    before = (cases / name).read_text()
    (cases / name).write_text(before + "\n\nlater = 1")
    try:
        files, said = unpack(out, "ACME-001", "--cases", cases)
    finally:
        (cases / name).write_text(before)
    assert files[os.path.normpath(f"cases/{name}")] == before
    assert "changed since the run" in said and not re.search("```(cpp|python)", files["issue.md"])


def test_a_case_that_plain_pytest_ran(unpack, tmp_path):
    case = """
        from hip_regress import *
        import acme_sizes
        from . import near

        @reproducer("ACME-001")
        def test_it(worker, wanted):
            with under_test():
                expect("size", acme_sizes.ONE + near.ONE, equals=wanted)
    """
    project = {
        "pytest.ini": "[pytest]\npythonpath = src",
        "src/acme_sizes.py": "ONE = 1",
        "src/acme_prices.py": "# unrelated",
        "checks/__init__.py": "",
        "checks/near.py": "ONE = 1",
        "checks/test_it.py": case,
        "conftest.py": "import pytest\n@pytest.fixture\ndef wanted():\n    return 3",
    }
    folder = write(tmp_path / "secret", project)
    command = [sys.executable, "-m", "pytest", "--hip-device=virtual", f"--hip-out={tmp_path / 'out'}"]
    assert subprocess.run(command, cwd=folder, capture_output=True).returncode == 1
    shutil.rmtree(folder)
    everything = "".join(unpack(tmp_path / "out", "ACME-001")[0].values())
    assert "secret" not in everything and "unrelated" not in everything
    done = rerun(tmp_path / "ACME-001")
    assert (done.returncode, "got 2" in done.stdout) == (1, True), done.stdout + done.stderr


def test_results_without_a_copy_get_todays_files_and_a_copy_cannot_leave_the_archive(
    ran, ask, unpack, tmp_path
):
    out = shutil.copytree(ran[0], tmp_path / "out")
    evidence = json.loads((out / "ACME-002/evidence.json").read_text())
    evidence["sources"]["files"]["../a.py"] = ""
    (out / "ACME-002/evidence.json").write_text(json.dumps(evidence))
    assert "is damaged" in ask("bundle", out, "ACME-002")[1]
    del evidence["sources"]
    (out / "ACME-002/evidence.json").write_text(json.dumps(evidence))
    status, said = ask("bundle", out, "ACME-002")
    assert status == 2 and "--cases" in said
    assert "cases/acme_tools/units.py" in unpack(out, "ACME-002", "--cases", ran[1])[0]


def test_programs_and_other_cases_are_followed_and_data_is_only_named(tmp_path):
    case = "from hip_regress import *\n@reproducer('ACME-00{}')\ndef test_it():\n    {}"
    files = {
        "test_a.py": case.format(1, "import torch; 'start.py', 'token.txt', 'ACME-002', 'IPC-001'"),
        "test_b.py": case.format(2, "'main.cpp'"),
        "main.cpp": '#include "main.h"',
        "main.h": "",
        "token.txt": "",
    }
    (write(tmp_path, files) / "start.py").write_bytes(b"# coding: latin-1\r\n'caf\xe9'\r\n")
    catalogue = Catalogue([tmp_path])
    sources = sources_of(catalogue.get("ACME-001"), catalogue)
    assert {Path(name).name for name in sources["files"]} == {*files, "start.py"} - {"token.txt"}
    assert sources["lacks"] == ["the module torch", "token.txt"]
    assert sources["files"]["cases/start.py"] == "# coding: utf-8\n'caf\xe9'\n"


def test_cleaning_does_not_break_the_code():
    text = "def test_a(worker):  # by alice\n    '/home/bob/x/y.cu', '/kernels/a.cu', '/tmp/flag', 'worker'"
    files, kept = cleaned_files({"files": {"cases/test_a.py": text}}, {"worker": "HOST", "alice": "USER"})
    assert files["cases/test_a.py"] == text.replace("alice", "USER").replace("/home/bob/x", "~/...")
    assert kept == ["worker"]


def test_cleaning_leaves_the_exports_own_code_as_it_is():
    code = "".join(path.read_text() for path in Path(_export.__file__).parent.glob("support/*.inc"))
    anonymiser = Anonymiser({"/dev/shm": "TEMP", "/tmp": "TEMP"})
    assert "/dev/shm/" in code and anonymiser.source(code) == anonymiser.text(code) == code


@pytest.mark.parametrize(
    ("flags", "portable"),
    [
        ("--runtime 6.1.0 --gpu 3 --baseline /a/b.toml --repeat 2", "--runtime 6.1.0 --repeat 2"),
        ("--runtime /opt/rocm-6.2.4", "--runtime /opt/rocm-6.2.4"),
        ("--runtime build/out", '--runtime "${ROCM_PATH:?name your ROCm tree in it}"'),
    ],
)
def test_the_command_names_nothing_of_this_machine(flags, portable):
    assert portable_command(f"hip-regress run A-001 {flags}", "A-001", None).endswith(f"A-001 {portable}")


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ('File "/srv/my work/a/b.py", line 1', 'File "TEMP/.../b.py", line 1'),
        ("/mnt/x/lib:/usr/lib/a:/opt/rocm-7.0/lib", ".../lib:/usr/lib/a:/opt/rocm-7.0/lib"),
        ("/a/venv/lib/site-packages/b/c.py", "PYTHON/b/c.py"),
        ("-I/mnt/x/include file:///mnt/x/a", "-I.../include file://.../a"),
        ("/dev/shm/hip_1 /dev/shm/job/a /usr/src/ours/a.py", "/dev/shm/hip_1 .../a cases/a.py"),
        ("https://example.org/a/b /dev/kfd a/b/c 1/2", "https://example.org/a/b /dev/kfd a/b/c 1/2"),
    ],
)
def test_a_path_keeps_only_its_last_name(text, cleaned):
    clean = Anonymiser({"/srv/my work": "TEMP", "/usr/src/ours": "cases", "/usr": "PYTHON"}).text
    assert clean(text) == cleaned == clean(cleaned)

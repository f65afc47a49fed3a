import getpass
import gzip
import json
import re
import shutil
import socket
import tarfile
import zipfile

import pytest
from markdown_it import MarkdownIt

from hip_regress._privacy import Anonymiser
from hip_regress._reports.markdown import plain

pytestmark = pytest.mark.quick

HOSTILE = "<img src=x> ``` [a](b) *c* _d_ | &amp; @someone"
CASES = f'''
    import getpass, socket

    @reproducer("ACME-001", known=[Bug(Wrong(), title="By mary_ann_", cause="Ask mary_ann_.")])
    def test_chatty(workers):
        """{HOSTILE}"""
        names = f"mary_ann_ and {{getpass.getuser()}} at {{socket.gethostname()}} in /home/bob/x"
        workers.spawn("mary_ann_").call(lambda gpu: print(names, "\\\\n```\\\\n# {HOSTILE}"))
        with under_test():
            assert False, names + {HOSTILE!r}
'''


@pytest.fixture(scope="module")
def cases(write_cases):
    return write_cases(CASES)


@pytest.fixture(scope="module")
def original(hip_regress, cases):
    ids = ("VMM-001", "VMM-006", "IPC-002", "ACME-001")
    stack = ("--device", "virtual", "--runtime", "6.1.0")
    return hip_regress("run", *ids, *stack, "--cases", cases, env={"SUDO_USER": "mary_ann_"}).out


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "results")


def members(path):
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read().decode() for member in archive}


def test_a_bundle_has_evidence_source_and_the_issue_forms_fields(ask, folder, monkeypatch):
    monkeypatch.setenv("HOSTNAME", "vm")
    status, said = ask("bundle", folder, "vmm1")
    assert status == 0 and "known bug" in said
    files = members(folder / "VMM-001.tar.gz")
    assert "hipMemCreate" in files["VMM-001/evidence/timeline.txt"]
    assert "hipMemCreate" in files["VMM-001/vmm_001.cpp"]
    issue = files["VMM-001/issue.md"]
    for field in (
        "Problem Description",
        "Operating System",
        "CPU",
        "GPU",
        "ROCm Version",
        "Steps to Reproduce",
    ):
        assert f"\n### {field}\n" in issue
    assert "from a virtual GPU, not from AMD hardware" in issue and "error 801" in issue
    assert issue.startswith(
        "# [Issue]: hipMemCreate refuses hipMemHandleTypePosixFileDescriptor (hip-regress"
    )
    leading = ["```cpp", "hipMemCreate(", "in CLR's hip_vm.cpp", "First bad release:** ROCm 6.1"]
    leading += ["Newest checked", "passes on CUDA", "conda-forge's packages", "### Operating System"]
    assert '"$BUNDLE/evidence/rerun.sh"' in issue
    assert re.search(".*".join(map(re.escape, leading)), issue, re.DOTALL)


def test_a_bundle_has_the_control_and_a_test_for_hip_tests(ask, folder):
    assert ask("bundle", folder, "VMM-006")[0] == 0
    files = members(folder / "VMM-006.tar.gz")
    assert files["VMM-006/vmm_006_control.cpp"] != files["VMM-006/vmm_006.cpp"]
    assert " vmm_006_control.cpp -o vmm_006_control " in files["VMM-006/vmm_006_control.cpp"]
    assert "hip_test_common.hh" in files["VMM-006/vmm_006_hip_test.cc"]
    assert "`vmm_006_control.cpp` is its control" in files["VMM-006/issue.md"]


def test_no_name_of_a_user_or_host_is_anywhere_in_it(ask, folder, cases):
    (folder / "ACME-001" / "notes.txt").write_text("mary_ann_")
    assert ask("bundle", folder, "ACME-001", "--cases", cases)[0] == 0
    raw = gzip.decompress((folder / "ACME-001.tar.gz").read_bytes()).decode()
    assert "USER at HOST in ~/x" in raw
    for name in ("mary", "bob", getpass.getuser(), socket.gethostname()):
        assert not re.search(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", raw), name


def test_text_stays_text_in_the_issue(ask, folder, cases):
    ask("bundle", folder, "ACME-001", "--cases", cases)
    html = MarkdownIt().render(members(folder / "ACME-001.tar.gz")["ACME-001/issue.md"])
    assert html.count("<h1>") == 1 and html.count("<h3>") == 9
    assert not re.search("<img|<a |<em>", html)


@pytest.mark.parametrize("text", [HOSTILE, "# a", "- a", "1. a", "a_b \\ ~~c~~", "> a", "![a](b)"])
def test_plain_text_renders_as_written(text):
    (paragraph, inline, _) = MarkdownIt().enable("strikethrough").parse(plain(text))
    assert paragraph.type == "paragraph_open"
    assert "".join(child.content for child in inline.children if child.type == "text") == text


def test_short_names_are_left_inside_other_words():
    clean = Anonymiser({"vm": "HOST", "alice": "USER", "/root": "~"}).text
    assert (
        clean("vmm on vm-1, /root/x, /a/root, pytest-of-alice2")
        == "vmm on HOST-1, ~/x, .../root, pytest-of-USER2"
    )


def test_a_zip_on_request(ask, folder, tmp_path):
    assert ask("bundle", folder, "VMM-001", "-o", tmp_path / "report.zip")[0] == 0
    assert "VMM-001/issue.md" in zipfile.ZipFile(tmp_path / "report.zip").namelist()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["IPC-002"], "no failure to report"),
        (["POOL-001"], "no result for POOL-001"),
        (["VMM-001", "-o", "/no/such/folder/a.zip"], "cannot write"),
    ],
)
def test_what_cannot_be_bundled_is_refused(ask, folder, words, cause):
    status, said = ask("bundle", folder, *words)
    assert status == 2 and cause in said


def test_damaged_evidence_and_evidence_outside_the_folder_are_refused(ask, folder):
    (folder / "VMM-001" / "evidence.json").write_text("{}")
    assert "is damaged" in ask("bundle", folder, "VMM-001")[1]
    results = json.loads((folder / "results.json").read_text())
    results["results"][1]["variants"][0]["evidence"] = ".."
    (folder / "results.json").write_text(json.dumps(results))
    assert "is outside" in ask("bundle", folder, "VMM-001")[1]


def test_without_an_id_it_names_the_failures(ask, folder):
    status, said = ask("bundle", folder)
    assert status == 2 and "VMM-001 (known-bug)" in said and "IPC-001" not in said


def test_cases_that_do_not_load_leave_no_archive_in_the_way(ask, folder, write_cases):
    status, said = ask("bundle", folder, "ACME-001", "--cases", write_cases("nowhere"))
    assert status == 2 and "NameError" in said and not (folder / "ACME-001.tar.gz").exists()
    assert "remove this archive or give another -o" in ask("bundle", folder, "ACME-001")[1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bug.cpp", "bug.cpp -o bug && ./bug\n"),
        ("-a b.cc", "'./-a b.cc' -o './-a b' && './-a b'\n"),
        ("a\nb.cpp", "b.cpp"),
    ],
)
def test_an_export_says_how_to_build_itself(ask, tmp_path, name, words):
    assert ask("export", "VMM-005", "-o", tmp_path / name)[0] == 0
    header = (tmp_path / name).read_text().partition("\n#")[0] + "\n"
    assert words in header and all(line.startswith("//") for line in header.splitlines() if line)

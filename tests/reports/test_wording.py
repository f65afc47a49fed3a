"""What every report must say, and what none may."""

import json
import shlex
import shutil
import subprocess
import tarfile
import unicodedata
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hip_regress import Error, Wrong
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._comparison.gate import conclude
from hip_regress._errors import Reason
from hip_regress._reports.grid import grid_lines
from hip_regress._reports.transcript import Transcript
from hip_regress._results.folder import read_run
from hip_regress._results.nights import read_night
from hip_regress._text import printable, printable_command
from hip_regress._verdicts.verdict import Policy

_EXPLICIT = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")
DIRECTIONS = "\u061c\u200e\u200f" + "".join(
    chr(code) for code in range(0x3000) if unicodedata.bidirectional(chr(code)) in _EXPLICIT
)
awkward = st.text(DIRECTIONS + "a\u05d0 '\"<\\`\x1b", max_size=8).map(lambda text: f"x\u202e{text}x")
seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

CASE = """
    @reproducer("ACME-001", workaround={0!r}, reports=["https://example.org/" + {1!r}])
    @variants(way=[{0!r}])
    def test_it(workers, way):
        {2!r}
        worker = workers.spawn({0!r})
        with under_test():
            worker.hipMalloc(4)
"""


@pytest.fixture
def reports(ask):
    """Every report of a results folder, by name."""

    def make(folder, *earlier):
        class Journal:
            run, out = read_run(folder), folder

        assert ask("report", *earlier, folder)[0] == 0
        return {
            "terminal": "\n".join(Transcript(Journal).closing_lines(conclude(Journal.run), Catalogue())),
            "grid": "\n".join(grid_lines(read_night(folder), False)),
            **({"diff": ask("diff", *earlier, folder)[1]} if earlier else {}),
            **{name: (folder / name).read_text() for name in ("report.html", "junit.xml", "summary.md")},
        }

    return make


def bundled(ask, folder, id, *flags):
    status, said = ask("bundle", folder, id, *flags)
    assert status == 0, said
    with tarfile.open(folder / f"{id}.tar.gz") as archive:
        files = {
            member.name.partition("/")[2]: archive.extractfile(member).read().decode() for member in archive
        }
    return files | {"bundle's words": said}


@settings(seeded, max_examples=6)
@given(text=awkward)
@example(text=f"x{DIRECTIONS}x")
def test_no_report_lets_text_change_direction(text, night, result, ask, reports, stored, write_cases):
    word = "".join(filter(DIRECTIONS.__contains__, text))
    cases = "--cases", write_cases(CASE.format(text, word, f"{text}\n\n{text}"))
    failure = result("regression", Wrong(text), name=text, note=text, evidence=word)
    results = {"ACME-001": failure, "ACME-002": result("unsupported", note=text)}
    folder = night(word, results, text, {"gpu": text, "variables": {text: text}}, text, baseline_notes=[text])
    evidence = json.loads((stored / "run/VMM-001/evidence.json").read_text())
    evidence["timeline"][-1] |= {"text": text, "process": text, "result": text}
    evidence["processes"][0] |= {"name": text, "output": text, "stacks": text, "libraries": [text]}
    evidence |= {"command": shlex.quote(text), "location": text, "culprit": text, "driver_log": [text]}
    (folder / word).mkdir(exist_ok=True)
    (folder / word / "evidence.json").write_text(json.dumps(evidence))

    texts = reports(folder, night("before", {"ACME-001": result(name=text)}))
    (folder / "ACME-001.tar.gz").unlink(missing_ok=True)  # An earlier example may have had this folder.
    texts |= bundled(ask, folder, "ACME-001", *cases)
    texts |= {name: ask(name, "ACME-001", *cases)[1] for name in ("list", "show", "export")}
    texts |= {"baseline": ask("baseline", folder, "--force")[1], "error": ask("show", text)[1]}

    assert not [name for name, text in texts.items() if set(text) & set(DIRECTIONS)]
    silent = {name for name, text in texts.items() if "u202e" not in text}
    assert silent == {"evidence/vram.csv"} and "acme_001.cpp" in texts


def test_text_in_any_script_is_kept():
    text = "\u05e9\u05dc\u05d5\u05dd \u0645\u06cc\u200c\u0631\u0648\u0645 \u6f22\u5b57\tcaf\u00e9\n"
    assert printable(text) == text


def test_an_escaped_command_still_works():
    path = f"/it's {DIRECTIONS}\x1b\udce9"
    command = printable_command(shlex.join(["printf", "%s", path]))
    assert command.isascii()
    assert subprocess.check_output(["sh", "-c", command]) == path.encode(errors="surrogateescape")


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        (Reason.ABSENT, "absent"),
        (Reason.BLOCKED, "blocked by IPC-012"),
        (Reason.HARMFUL, "--allow-harmful"),
        (Reason.SKIPPED, "skipped"),
    ],
)
def test_every_report_says_why_a_case_is_unsupported(reason, words, night, result, reports):
    blocker = "IPC-012" if reason is Reason.BLOCKED else None
    folder = night("now", {"IPC-001": result("unsupported", note="no", reason=reason, blocked_by=blocker)})
    texts = reports(folder)
    texts["report.html"] = texts["report.html"].partition('id="grid"')[2].partition('class="legend"')[0]
    texts["junit.xml"] = ElementTree.parse(folder / "junit.xml").find(".//skipped").get("message")
    assert not [name for name, text in texts.items() if words not in text]
    assert reason.value in texts["terminal"].splitlines()[-1]
    assert reason.value in reports(folder, night("before", {"IPC-001": result()}))["diff"]


def test_every_report_names_what_was_excluded_or_has_no_result(night, result, reports):
    planned = {"IPC-001": [""], "IPC-002": [""]}
    folder = night(
        "now", {"IPC-001": result()}, planned=[*planned], planned_variants=planned, excluded=["VMM-005"]
    )
    texts = reports(folder)
    for words in ("IPC-002", "no result", "VMM-005", "excluded"):
        assert not [name for name, text in texts.items() if words not in text], words


@pytest.mark.parametrize(
    "sign", [{"injected": ["the virtual GPU"]}, {"gpu": "virtual AMD Instinct MI210"}], ids=["now", "0.1.0"]
)
def test_the_virtual_gpu_is_never_called_an_amd_gpu(sign, night, result, ask, reports, stored, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "virtual")  # the bundle takes that word out
    failure = result("regression", Error("hipMemCreate", 801), evidence="VMM-001")
    folder = night("now", {"VMM-001": failure}, environment={"device": "amd", **sign})
    shutil.copytree(stored / "run/VMM-001", folder / "VMM-001")
    texts = reports(folder, night("before", {"VMM-001": result()}))
    assert not [name for name, text in texts.items() if "virtual" not in text]
    texts |= bundled(ask, folder, "VMM-001")
    for words in ("amd gpu", "amd 6.3.3", '"amd"'):
        assert not [name for name, text in texts.items() if words in text.lower()]
    assert "comes from a virtual GPU" in texts["issue.md"] and "virtual GPU" in texts["bundle's words"]


def test_hardware_is_called_hardware(night, result, reports):
    folder = night("now", {"IPC-001": result()}, environment={"device": "amd", "gpu": "AMD Instinct MI210"})
    texts = reports(folder)
    assert ">AMD GPU<" in texts["report.html"] and "virtual" not in texts["terminal"] + texts["junit.xml"]


OUTCOMES = ("passed", "known-bug", "regression", "unsupported", "error")
results_of_a_night = st.dictionaries(
    st.sampled_from(["IPC-001", "IPC-002"]), st.sampled_from(OUTCOMES), min_size=1
)


@settings(seeded, max_examples=25)
@given(
    old=results_of_a_night,
    new=results_of_a_night,
    required=st.sets(st.just("IPC-001")),
    finished=st.booleans(),
)
@example(old={"IPC-001": "passed"}, new={"IPC-001": "known-bug"}, required=set(), finished=True)
@example(old={"IPC-001": "passed"}, new={"IPC-002": "passed"}, required=set(), finished=True)
def test_no_report_is_content_when_the_gate_is_not(old, new, required, finished, night, result, ask, reports):
    def results(outcomes):
        return {
            id: result(outcome, Wrong("x") if outcome in ("known-bug", "regression") else None)
            for id, outcome in outcomes.items()
        }

    before = night("before", results(old), "6.1.0")
    fields = {"policy": Policy(required=frozenset(required)), "finished": "today" if finished else None}
    now = night("now", results(new), **fields)
    texts, status = reports(now, before), ask("gate", before, now)[0]
    junit = ElementTree.parse(now / "junit.xml").getroot()
    is_red = junit.get("failures") != "0" or junit.get("errors") != "0"
    assert is_red == (status != 0 or "regression" in new.values())
    assert status != 1 or junit.get("failures") != "0"
    for name in ("report.html", "summary.md"):
        assert ("nothing unexpected" in texts[name].lower()) != is_red


def test_every_report_shows_a_waiver(night, result, reports):
    folder = night(
        "now", {"IPC-001": result("known-bug", Wrong("x"), note="baseline: unused", waiver="unused")}
    )
    texts = reports(folder, night("before", {"IPC-001": result()}))
    assert not [
        name for name, text in texts.items() if name not in ("terminal", "grid") and "waive" not in text
    ]
    assert "baseline: unused" in texts["terminal"] and 'failures="0" errors="0"' in texts["junit.xml"]
    assert "nothing got worse" not in texts["report.html"]

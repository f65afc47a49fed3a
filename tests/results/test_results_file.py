import json
import os
import re
import shutil
from dataclasses import fields
from pathlib import Path

import pytest

from hip_regress import Leak
from hip_regress._calls.symptoms import KINDS
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._errors import UsageError
from hip_regress._results.baseline_file import parse, read_text
from hip_regress._results.folder import read_run, write_run
from hip_regress._results.model import Slot

PAGE = (Path(__file__).parents[2] / "docs/reference/files.md").read_text()
TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
TYPES |= {"null": type(None)}


def documented(heading):
    section = PAGE.partition(f"\n### {heading}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| `(\w+)` \| ([a-z ]+) \|", section, re.MULTILINE)
    return {name: tuple(TYPES[word] for word in kinds.split(" or ")) for name, kinds in rows}


def test_the_documented_schema_is_what_a_run_writes(hip_regress):
    done = hip_regress("run", "IPC-002", "VMM-001", "--runtime", "6.1.0")
    data = json.loads((done.out / "results.json").read_text())
    objects = [("The run", data), ("An environment", data["environment"])]
    objects += [("A result", result) for result in data["results"]]
    objects += [("A variant", variant) for entry in data["results"] for variant in entry["variants"]]
    for heading, written in objects:
        schema = documented(heading)
        assert written.keys() == schema.keys()
        assert all(type(value) in schema[name] for name, value in written.items()), heading
    symptom_fields = {field.name for kind in KINDS.values() for field in fields(kind)}
    assert documented("A symptom").keys() == {"kind", *symptom_fields}


def test_format_1_still_opens(stored, ask, tmp_path):
    run = read_run(stored / "run")
    assert run.environment["hip_version"] == "6.1.40091" and run.finished
    assert run.cases["IPC-001"].decisive.symptom == Leak("vram", amount=2**30, after="hipIpcCloseMemHandle")
    baseline = parse("site", read_text(stored / "baseline.toml"), Catalogue())
    assert baseline.rules[Slot("IPC-001", "")].symptoms == (Leak("vram"),)
    assert baseline.rules[Slot("IPC-001", "nobody opens")].expect == "pass"
    copy = shutil.copytree(stored / "run", tmp_path / "run")
    assert ask("report", stored / "run", copy)[0] == 0
    assert (copy / "report.html").read_text().count("<svg") == 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is damaged"),
        (b'{"format": 1, "resu', "is damaged"),
        (b"\xff\xfe\xfd", "is damaged"),
        (b"[]", "is damaged"),
        (b"[" * 100_000, "is damaged"),
        (b'{"format": 2, "other": "shape"}', "has format 2, newer than 1; upgrade"),
    ],
    ids=["empty", "cut", "binary", "array", "nested", "newer"],
)
def test_an_unreadable_file_gets_one_message(tmp_path, ask, content, cause):
    (tmp_path / "results.json").write_bytes(content)
    for words in (["report"], ["baseline"], ["diff", tmp_path], ["run", "--resume", "--out"]):
        status, text = ask(*words, tmp_path)
        assert status == 2 and text.count("\n") == 1 and f"results.json {cause}" in text


def fields_of(value):
    for key in list(value) if isinstance(value, dict) else range(min(len(value), 1)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from fields_of(value[key])


def test_any_damaged_field_is_refused_or_harmless(stored, tmp_path, ask):
    data = json.loads((stored / "run/results.json").read_text())
    data["results"][1:] = []
    refused = 0
    for parent, key in fields_of(data):
        original = parent[key]
        for parent[key] in (None, "x", -1, [[]], {"a": {}}):
            (tmp_path / "results.json").write_text(json.dumps(data))
            try:
                read_run(tmp_path)
            except UsageError:
                refused += 1
            else:
                assert ask("diff", stored / "run", tmp_path)[0] in (0, 1, 3)
                assert ask("baseline", tmp_path, "--force")[0] == 0
        parent[key] = original
    assert refused > 100


MINIMAL = {"format": 1, "environment": {}, "results": [{"id": "IPC-001", "outcome": "unsupported"}]}


def read(folder, encoding="utf-8", run=None, **case):
    data = MINIMAL | {"results": [MINIMAL["results"][0] | case]} | (run or {})
    (folder / "results.json").write_text(json.dumps(data), encoding)
    return read_run(folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_nulls_unknown_keys_and_odd_text_open_in_any_encoding(tmp_path, encoding):
    odd = {
        "options": None,
        "cases": 1,
        "running": [{"id": "IPC-001"}],
        "\udc80": 1,
        "environment": {"variables": {"\udc80": None}},
    }
    symptom = {"kind": "wrong", "got": "\udc80", "what": None, "new": 1}
    run = read(tmp_path, encoding, odd, note="\udc80", runs=None, reason=["new"], symptom=symptom)
    variant = run.cases["IPC-001"].decisive
    assert (variant.note, variant.runs, variant.reason, variant.symptom.got) == ("\udc80", 1, None, "\udc80")
    assert run.finished and run.environment == odd["environment"]
    write_run(tmp_path, run)
    assert read_run(tmp_path) == run


def test_an_unfinished_run_has_the_line_that_the_nightly_script_looks_for(night):
    assert '\n "finished": null,\n' in (night("cut", {}, finished=None) / "results.json").read_text()


@pytest.mark.parametrize(
    ("note", "reason", "blocked_by"),
    [
        ("blocked by IPC-007 (A title)", "blocked", "IPC-007"),
        ("baseline: blocked by IPC-017 (A title)", "blocked", "IPC-017"),
        ("runs on a real GPU only with --allow-harmful: it fills the card", "harmful", None),
        ("CUDA is no reference: it is about AMD's driver", "skipped", None),
        ("this runtime has no virtual memory management", "absent", None),
        ("needs legacy IPC", "absent", None),
        ("needs more thought", None, None),
    ],
)
def test_an_old_note_gives_the_reason_where_it_can(tmp_path, note, reason, blocked_by):
    variant = read(tmp_path, note=note).cases["IPC-001"].decisive
    assert (variant.reason, variant.blocked_by) == (reason, blocked_by)
    assert read(tmp_path, note=note, reason="skipped").cases["IPC-001"].decisive.reason == "skipped"
    assert read(tmp_path, note=note, outcome="error").cases["IPC-001"].decisive.reason is None


def test_the_reason_is_carried_from_where_it_arises(hip_regress, write_cases):
    cases = write_cases("""
        import pytest
        from hip_regress._errors import Reason, UnsupportedError

        @reproducer("ACME-001")
        def test_absent(worker):
            require(False, "it needs a feature")

        @reproducer("ACME-002")
        def test_skipped(worker):
            pytest.skip("not today")

        def refuse(gpu):
            raise UnsupportedError("it would fill the host", Reason.HARMFUL)

        @reproducer("ACME-003")
        def test_refused_in_the_worker(worker):
            worker.call(refuse)

        @reproducer("ACME-004", blocked_by={"VMM-001": Error("hipFree")})
        def test_blocked(worker):
            worker.hipFree(1)
    """)
    results = hip_regress("run", "ACME", "--cases", cases, "--runtime", "6.1.0").results.values()
    reasons = [(result["reason"], result["blocked_by"]) for result in results]
    assert reasons == [("absent", None), ("skipped", None), ("harmful", None), ("blocked", "VMM-001")]


def make_huge(path):
    with path.open("wb") as file:
        file.truncate(5 * 2**30)


def make_deep(path):
    path.write_text(json.dumps(MINIMAL).replace("{}", '{"gpu": ' + "[" * 10**6 + "]" * 10**6 + "}"))


@pytest.mark.parametrize(
    ("make", "cause"),
    [(make_huge, "limit of 32 MiB"), (make_deep, "nested too deeply"), (os.mkfifo, "pipe")],
)
def test_a_file_past_a_limit_is_refused_at_once(stored, tmp_path, ask, make, cause):
    copy = shutil.copytree(stored / "run", tmp_path / "run")
    (copy / "VMM-001/evidence.json").unlink()
    make(copy / "VMM-001/evidence.json")
    status, text = ask("bundle", copy, "VMM-001", "-o", tmp_path / "bundle.zip")
    assert status == 2 and cause in text
    assert ask("report", copy)[0] == 0 and "The evidence in VMM-001 is" in (copy / "report.html").read_text()
    make(tmp_path / "results.json")
    status, text = ask("report", tmp_path)
    assert status == 2 and text.count("\n") == 1 and cause in text

"""What a release has stored opens whole. test_results_file.py and test_secrets.py take the other samples."""

import json
import shutil

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.records import Record
from hip_regress._hunt.findings import Folder
from hip_regress._results.baseline_file import parse
from hip_regress._results.model import Slot
from hip_regress._results.stored import run_from


def test_a_hunt_goes_on_with_its_findings_and_their_cases_load(stored, tmp_path):
    copy = tmp_path / "hunt"
    shutil.unpack_archive(stored / "hunt.tar.gz", copy)
    before = json.loads((copy / "findings.json").read_text())
    progress = json.loads((copy / "state.json").read_text())
    folder = Folder(copy, before["environment"], None, new_seed=0)
    assert folder.state.lessons.reached == progress["lore"]["reached"]
    assert len(folder.state.open) == len(progress["open"])
    folder.save()
    assert json.loads((copy / "findings.json").read_text()) == before
    ids = {finding["id"] for finding in before["findings"]}
    assert ids and ids <= {entry.id for entry in Catalogue([copy / "cases"])}


def test_a_measured_record_loses_nothing(stored):
    (path,) = (stored / "measured").iterdir()
    assert json.loads(Record.read(path).text()) == json.loads(path.read_text())


def test_a_renamed_variant_keeps_its_entry_and_its_result():
    text = '[POOL-026.variant."40 MiB in"]\nexpect = "pass"'
    assert list(parse("site", text, Catalogue()).rules) == [Slot("POOL-026", "a chunk in")]
    case = {"id": "POOL-026", "outcome": "passed", "variants": [{"name": "40 MiB in", "outcome": "passed"}]}
    assert run_from({"environment": {}, "results": [case]}).cases["POOL-026"].variants[0].name == "a chunk in"

"""Programs that were followed on the virtual GPU, each with its model-labelled answer.

Most were written without a look at the matching. One is correct ("ok"), has a mistake of its own ("own"), or
meets the bug with that ID by another route than its case does ("bug").
"""

import json
import lzma
from pathlib import Path
from unittest.mock import ANY

import pytest

from hip_regress import Crash, Error, GiB, Hang
from hip_regress._calls.call import Call
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import StackTraits, applies
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._matching.history import History
from hip_regress._matching.ranking import rank, triggers_of
from hip_regress._matching.sighting import Sighting
from hip_regress._state.moment import Visibility

CATALOGUE = Catalogue()
with lzma.open(Path(__file__).with_name("traces.jsonl.xz")) as lines:
    TRACES = [
        json.loads(line, object_hook=lambda table: bytes.fromhex(table["hex"]) if "hex" in table else table)
        for line in lines
    ]


def traces(*kinds):
    chosen = [trace for trace in TRACES if trace["kind"] in kinds]
    return pytest.mark.parametrize("trace", chosen, ids=lambda trace: trace["name"])


def history_of(trace):
    calls = (Call(*fields) for fields in trace["calls"])
    return History.of(calls, triggers_of(CATALOGUE), Visibility(True, True, 64 * GiB, trace["gpus"]))


@traces("bug", "own")
def test_a_failure_is_laid_to_its_bug_and_to_no_other(trace):
    history, stack = history_of(trace), StackTraits.of(trace["stack"])
    sightings = [
        Sighting(Symptom.from_json(failure["symptom"]), history, stack, failure["frames"])
        for failure in trace["failures"]
    ]
    matches = [match for sighting in sightings for match in rank(CATALOGUE, sighting)]
    known = {match.id for match in matches if match.is_known}
    if any(
        sighting.symptom == Crash("exit", "SIGSEGV", process=ANY) and not sighting.frames
        for sighting in sightings
    ):
        # Without a stack, nothing shows whose exit handler has crashed.
        assert (matches[0].id, known) == (trace["id"], set())
    else:
        assert known == {trace["id"]} - {None}


@traces("ok")
def test_a_program_that_passed_met_no_bug_that_would_have_stopped_it(trace):
    history, stack = history_of(trace), StackTraits.of(trace["stack"])
    met = {
        entry.id
        for entry in CATALOGUE
        for bug in entry.known
        if applies(bug, stack) and not bug.intermittent
        if all(isinstance(symptom, Error | Hang | Crash) for symptom in bug.symptoms)
        if any(history.nearest[trigger].has_fired for trigger in bug.triggers if trigger in history.nearest)
    }
    assert not met

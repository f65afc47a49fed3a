import json
from random import Random

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._errors import UsageError
from hip_regress._hunt import corpus, generator, sketches
from hip_regress._hunt.corpus import Corpus, exchange, novelties
from hip_regress._hunt.generator import generate
from hip_regress._hunt.move import Purpose
from hip_regress._hunt.recipe import Turn, played
from hip_regress._hunt.steering import Lessons
from hip_regress._hunt.world import Limits

VIRTUAL = Limits(2, is_virtual=True)
SHARING = ["malloc", "export_buffer", "open_buffer", "close_buffer", "open_buffer", "close_buffer", "free"]


def recipe(*names):
    return [Turn(serial, name) for serial, name in enumerate(names)]


def names(turns):
    return [turn.name for turn in turns]


def test_only_what_is_new_is_kept_and_with_the_moves_that_lead_there():
    playthrough = played(recipe("create_event", "malloc", "create_stream", "export_buffer"), VIRTUAL)
    export = playthrough.program().steps[-1]
    found = novelties(playthrough, playthrough.drafts.values(), [(export, 0x40)], known={"create_event"})
    assert names(found["driver: 40 by hipIpcGetMemHandle in export_buffer"]) == ["malloc", "export_buffer"]
    assert "create_event" not in found and "create_stream" in found
    assert (
        novelties(playthrough, playthrough.drafts.values(), [(export, 0x40)], {*found, "create_event"}) == {}
    )
    assert novelties(playthrough, [], [(export, 0x40)], ()) == {}  # The move failed.


def test_a_full_corpus_keeps_what_the_driver_saw(monkeypatch):
    monkeypatch.setattr(corpus, "_MOST_KEPT", 2)
    kept = Corpus()
    kept.add(dict.fromkeys(["driver: 1", "old", "new"], recipe("malloc")))
    assert list(kept.recipes) == ["driver: 1", "new"]


def test_a_file_gains_what_each_hunt_has_and_may_have_moves_of_another_version(tmp_path):
    path, second = tmp_path / "corpus.json", Corpus(recipes={"b": recipe("malloc", "levitate")})
    exchange(Corpus(recipes={"a": recipe("malloc")}), path)
    exchange(second, path)
    assert Corpus.read(path) == second and set(second.recipes) == {"a", "b"}
    assert {name for sample in second.samples(Random(1), 20) for name in names(sample)} == {"malloc"}


@pytest.mark.parametrize("text", ["mine", "{}", "[]", json.dumps({"format": 2, "recipes": {}})])
def test_another_file_is_never_taken_for_a_corpus(tmp_path, text):
    (path := tmp_path / "corpus.json").write_text(text)
    with pytest.raises(UsageError, match=r"cannot read .*corpus\.json"):
        exchange(Corpus(), path)
    assert path.read_text() == text


def reopenings(samples):
    """How often a program opens a buffer's handle again after it has closed it."""
    playthroughs = (generate(str(seed), VIRTUAL, Lessons(), samples) for seed in range(20))
    return sum(
        draft.turn.name == "open_buffer" and "close_buffer" in playthrough.features_of(draft.past)
        for playthrough in playthroughs
        for draft in playthrough.drafts.values()
    )


def test_programs_reach_what_their_samples_reach_far_more_often(monkeypatch):
    monkeypatch.setattr(generator, "_LENGTHS", [100])
    sample = played(recipe(*SHARING), VIRTUAL).recipe
    assert names(sample) == SHARING
    assert reopenings([sample]) > 3 * reopenings([]) + 10


def test_a_sample_brings_no_mistake_to_a_real_gpu(monkeypatch):
    monkeypatch.setattr(generator, "_LENGTHS", [60])
    sample = recipe("find_default_pool", "destroy_the_default_pool")
    for limits in (VIRTUAL, Limits(1, is_virtual=False)):
        turns = [
            turn for seed in range(10) for turn in generate(str(seed), limits, Lessons(), [sample]).recipe
        ]
        assert any(turn.move.purpose is Purpose.ERRS for turn in turns) == limits.is_virtual


def test_a_case_gives_a_sketch_of_its_calls():
    [sketch] = sketches.of_cases([Catalogue(()).get("IPC-005")])
    assert {"export_buffer", "open_buffer"} <= set(names(sketch))
    assert {turn.choices["process"] for turn in sketch} == {"producer", "consumer"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_recording_gives_one_sketch_for_a_loop(tmp_path, encoding):
    (tmp_path / "evidence").mkdir()
    lines = ["0.1 app hipEventCreateWithFlags(2) -> 0x1", "noise", "0.2 app hipEventDestroy(0x1)"] * 120
    (tmp_path / "evidence/timeline.txt").write_text("\n".join(lines), encoding)
    [sketch] = sketches.of_recording(tmp_path)
    assert names(sketch).count("create_event") > 6 < names(sketch).count("destroy_event")


@pytest.mark.parametrize(("name", "words"), [("empty", "names no call"), ("missing", "check its path")])
def test_a_recording_without_calls_is_refused(tmp_path, name, words):
    (tmp_path / "empty").touch()
    with pytest.raises(UsageError, match=words):
        sketches.of_recording(tmp_path / name)

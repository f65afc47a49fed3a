import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import pytest

from hip_regress import Error, Leak
from hip_regress._errors import UsageError
from hip_regress._hunt import campaign, hunter
from hip_regress._hunt.findings import Folder
from hip_regress._hunt.hunter import Orders, Report
from hip_regress._hunt.investigation import Discovery, Suspicion
from hip_regress._hunt.recipe import Turn, played
from hip_regress._hunt.steering import Trap
from hip_regress._hunt.world import Limits

STACK = {
    "device": "virtual",
    "gpu": "a GPU",
    "rocm_version": "7.2.4",
    "ipc_mode": "dmabuf",
    "hip_regress": "1",
}
GROUND = Limits(1, is_virtual=True, processes=1)
RECIPE = [Turn(0, "malloc"), Turn(1, "free")]


def discovery(symptom, moves=("malloc", "free"), known_as=None):
    program = played(RECIPE, GROUND).program(as_case=True)
    return Discovery(symptom, program, moves, (), {}, 3, 3, known_as, Trap(("free",), {}, {}))


def folder_at(path, seed=None, **changes):
    path.mkdir(exist_ok=True)
    return Folder(path, STACK | changes, seed, new_seed=5)


class Enough(Exception):
    pass


def tasks_of_a_hunt(path, monkeypatch, hunters):
    """With made-up reports, which come back in another order each time."""
    seen, delays, lock = {}, Random(hunters), threading.Lock()

    def work(orders, task):
        time.sleep(delays.random() / 500)
        if isinstance(task, Suspicion):
            return Report(discovery=discovery(Error("hipFree", task.symptom["code"])))
        number = int(task.seed.split()[1])
        with lock:
            seen[number] = task
        suspicion = Suspicion(RECIPE, GROUND, 1, Error("hipFree", number).to_json())
        reached = (f"situation {number % 7}",)
        return Report(1, reached, None if number % 20 else suspicion, novelties={reached[0]: RECIPE})

    def stop():
        if len(seen) > 200:
            raise Enough

    monkeypatch.setattr(hunter, "work", work)
    monkeypatch.setattr(campaign, "_pool", ThreadPoolExecutor)
    with pytest.raises(Enough):
        campaign.Campaign(folder_at(path), Orders(None, (), time.monotonic() + 600), [].append, stop).run(
            hunters
        )
    return [seen[number] for number in range(190)]


def test_what_each_program_is_made_from_depends_on_neither_timing_nor_cores(tmp_path, monkeypatch):
    alone, together = (tasks_of_a_hunt(tmp_path / str(hunters), monkeypatch, hunters) for hunters in (1, 5))
    assert alone == together
    assert alone[-1].lessons.traps and alone[-1].lessons.reached and alone[-1].samples


def test_what_the_older_release_fails_too_is_steered_round_and_is_no_finding(tmp_path, monkeypatch):
    old = replace(discovery(Error("hipFree", 1)), is_old=True)
    monkeypatch.setitem(globals(), "discovery", lambda _: old)
    assert tasks_of_a_hunt(tmp_path, monkeypatch, 2)[-1].lessons.traps
    summary = folder_at(tmp_path).summary
    assert (summary.findings, summary.not_new) == ([], [old.cause])


def test_findings_are_grouped_by_cause(tmp_path):
    folder, leak = folder_at(tmp_path), Leak("vram", amount=1)
    added = [
        folder.add(found)
        for found in (
            discovery(Error("hipFree", 1)),
            discovery(Error("hipFree", 1), ("create", "free")),
            discovery(Error("hipFree", 2)),
            discovery(leak),
            discovery(replace(leak, amount=2), ("malloc", "upload", "free")),
            discovery(leak, ("malloc_async", "free")),
            discovery(leak, known_as="IPC-001"),
            discovery(Error("hipFree", 3), known_as="IPC-001"),
        )
    ]
    assert [finding and finding.id[-1] for finding in added] == ["1", None, "2", "3", None, "4", "5", None]
    first = json.loads((tmp_path / "findings.json").read_text())
    assert first["format"] == 1
    assert first["findings"][0].items() >= {"id": "HUNT-001", "known_as": None, "steps": 2}.items()


@pytest.mark.parametrize(
    "damage", [lambda _: None, lambda state: state.write_text("{"), lambda state: state.unlink()]
)
def test_a_hunt_goes_on_with_its_findings_and_its_seed(tmp_path, damage):
    folder_at(tmp_path, seed=9).add(discovery(Error("hipFree", 1)))
    damage(tmp_path / "state.json")
    again = folder_at(tmp_path)
    assert again.summary.seed == 9
    assert again.add(discovery(Error("hipFree", 1))) is None
    assert again.add(discovery(Error("hipFree", 2))).id == "HUNT-002"


@pytest.mark.parametrize(
    ("changes", "words"), [({"seed": 1}, "with seed 5"), ({"ipc_mode": "legacy"}, "on another stack")]
)
def test_another_hunts_folder_is_refused(tmp_path, changes, words):
    folder_at(tmp_path).save()
    with pytest.raises(UsageError, match=words):
        folder_at(tmp_path, **changes)


@pytest.mark.parametrize(("name", "words"), [("notes.txt", "no hunt's"), ("findings.json", "cannot read")])
def test_other_files_are_never_overwritten(tmp_path, name, words):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match=words):
        folder_at(tmp_path)
    assert (tmp_path / name).read_text() == "mine"

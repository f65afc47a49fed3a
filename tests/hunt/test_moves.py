"""What the model makes of particular moves."""

import ast

import pytest

from hip_regress._export.python import python_case
from hip_regress._hunt.move import MOVES
from hip_regress._hunt.recipe import Turn, played
from hip_regress._hunt.things import Ballast, View
from hip_regress._hunt.world import Limits
from tests.hunt.aimed import COMPANY, aimed

VIRTUAL = Limits(2, is_virtual=True, processes=1)
CUDA = Limits(2, is_virtual=False, is_rocm=False)
NEWCOMER = {"process": "newcomer"}


def play(*moves, limits=VIRTUAL):
    turns = (Turn(serial, *((move,) if isinstance(move, str) else move)) for serial, move in enumerate(moves))
    return played(turns, limits)


def names(playthrough):
    return [turn.name for turn in playthrough.recipe]


def steps(playthrough, operation):
    return [step for step in playthrough.program() if step.operation == operation]


@pytest.mark.parametrize("family", COMPANY)
def test_each_move_of_a_rarer_family_is_made_and_prints_as_python(family):
    words = f"{family} {COMPANY[family]}"
    made = [aimed(words, Limits(2, is_virtual=True, processes=2), seed, 300) for seed in range(6)]
    assert {move.name for move in MOVES.values() if move.family == family} <= {
        name for playthrough in made for name in names(playthrough)
    }
    assert played(made[0].recipe, made[0].world.limits).program() == made[0].program()
    ast.parse(python_case(made[0].program(as_case=True), "HUNT-001", "A title."))


@pytest.mark.parametrize("family", COMPANY)
def test_cuda_is_asked_nothing_that_it_cannot_answer(family):
    world = aimed(f"{family} {COMPANY[family]}", CUDA, seed=0, turns=300).world
    assert world.unlike_cuda is None
    assert not world.spent["filling"]


def test_a_process_calls_a_gpu_by_its_own_number():
    made = play(("start_process", {"sees": "1,0"}), ("malloc", NEWCOMER | {"device": "0"}), "ask_device")
    assert [view.memory.device for view in made.world.all(View)] == [0]
    assert [step.arguments for step in steps(made, "hipSetDevice")] == [(1,)]
    assert steps(made, "expect")[-1].keywords == (("equals", 1),)


@pytest.mark.parametrize(("sees", "is_imported"), [("0", True), ("1", False)])
def test_a_process_imports_an_allocation_only_from_a_gpu_that_it_sees(sees, is_imported):
    shared = [("create", {"shareable": "True"}), "export_allocation", "send"]
    made = play(("start_process", {"sees": sees}), *shared, ("import_allocation", {"descriptor": "3.0"}))
    assert ("import_allocation" in names(made)) == is_imported


def test_without_the_move_that_started_a_process_another_does_its_work():
    assert [step.process for step in steps(play(("malloc", NEWCOMER)), "hipMalloc")] == ["worker"]


@pytest.mark.parametrize(("namespaces", "is_opened"), [("pid", True), ("pid,net", False)])
def test_an_ipc_handle_stays_in_its_network(namespaces, is_opened):
    made = play(("start_containers", {"namespaces": namespaces}), "malloc", "export_buffer", "open_buffer")
    assert ("open_buffer" in names(made)) == is_opened


def test_a_buffer_is_not_freed_while_a_dma_buf_or_its_import_holds_it():
    exported = [("malloc", {"unit": "HUGE_PAGE"}), "export_range"]
    assert "free" not in names(play(*exported, "free"))
    assert "free" not in names(play(*exported, "import_external", "free"))
    assert "free" in names(play(*exported, "import_external", "destroy_external", "free"))


def test_an_update_changes_only_later_launches():
    start = ["malloc", "create_stream", "capture_work", "replay"]
    before, updated, after = (
        play(*start, *more).world.all(View)[0].memory.bytes for more in ([], ["update"], ["update", "replay"])
    )
    assert before == updated != after


def test_a_device_is_filled_only_once_at_a_time():
    assert sorted(ballast.device for ballast in play(*["fill_device"] * 3).world.all(Ballast)) == [0, 1]


def test_the_room_is_checked_before_a_device_is_filled():
    asked, checked, filled = list(play("fill_device").program())[-3:]
    assert (asked.operation, checked.operation, filled.operation) == ("hipMemGetInfo", "expect", "hipMalloc")


@pytest.mark.parametrize(("current", "is_checked"), [("0", True), ("1", False)])
def test_memory_for_another_gpu_is_seen_to_come_from_there(current, is_checked):
    made = play(("create", {"device": "1", "unit": "LARGE", "current": current}))
    checked = [step.arguments[0] for step in steps(made, "expect")]
    assert checked == ["memory taken from the named GPU"] * is_checked


@pytest.mark.parametrize("move", ["fork", "race", "start_process"])
def test_a_program_makes_few_slow_moves(move):
    assert 1 <= len(play(*[move] * 10).recipe) <= 2

import ast
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from hip_regress import _hunt
from hip_regress._calls.description import OPERATIONS
from hip_regress._export.python import python_case
from hip_regress._hunt import generator
from hip_regress._hunt.generator import generate, situation
from hip_regress._hunt.move import MOVES, Role
from hip_regress._hunt.recipe import Turn, played
from hip_regress._hunt.shrink import shrink
from hip_regress._hunt.steering import Lore, Trap
from hip_regress._hunt.world import Ground

VIRTUAL, HARDWARE = Ground(2, is_virtual=True), Ground(2, is_virtual=False)


@pytest.fixture(scope="module")
def games():
    """As a hunt makes them: each favours what the earlier ones have not reached."""
    lore, made = Lore(), []
    for seed in range(40):
        made.append(game := generate(str(seed), VIRTUAL, lore))
        lore.add_reached(situation(each, game) for each in game.drafts.values())
    return made


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(generator, "_LENGTHS", [60])


def names(game):
    return [each.name for each in game.recipe]


def recipe(*moves):
    return [Turn(serial, *((each,) if isinstance(each, str) else each)) for serial, each in enumerate(moves)]


def operations(game):
    return [step.operation for step in game.program()]


def test_a_seed_gives_the_same_program_again(short):
    one, again, other = (generate(seed, VIRTUAL, Lore()).program() for seed in ("7", "7", "8"))
    assert one == again != other


@pytest.mark.slow
def test_the_programs_reach_every_move(games):
    assert {name for game in games for name in names(game)} == set(MOVES)
    assert {len({step.process for step in game.program()} - {None}) for game in games} == {1, 2, 3}
    assert {game.world.ground.gpus for game in games} == {1, 2}


@pytest.mark.slow
def test_a_recipe_plays_to_the_same_program_and_that_prints_as_python(games):
    for game in games[:4]:
        assert played(game.recipe, game.world.ground).program() == game.program()
        ast.parse(python_case(game.program(as_case=True), "HUNT-001", "A title."))


@pytest.mark.slow
def test_any_part_of_a_recipe_plays(games):
    random = Random(1)
    for game in games[:8]:
        part = played([each for each in game.recipe if random.random() < 0.7], game.world.ground)
        assert 0 < len(part.recipe) < len(game.recipe)
        assert played(part.recipe, game.world.ground).program() == part.program()


def test_a_real_gpu_gets_no_mistake_and_nothing_that_crashes_cuda(short):
    for seed in range(25):
        game = generate(str(seed), Ground(1, is_virtual=False, is_rocm=False), Lore())
        assert not [each for each in game.recipe if each.move.role is Role.ERRS]
        assert game.world.unlike_cuda is None
        assert game.world.larges <= 4


def test_each_rule_is_written_down_and_cites_a_function_of_the_manuals():
    hip = {each.function for each in OPERATIONS}
    documented = {
        *hip,
        *(each.cuda for each in OPERATIONS),
        *(each.replace("hip", "cuda", 1) for each in hip),
    }
    assert [each.name for each in MOVES.values() if not each.rule or each.cites not in documented] == []


def test_the_generator_knows_no_bug():
    folder = Path(_hunt.__file__).parent
    files = [
        *(folder / f"{name}.py" for name in ("generator", "recipe", "world", "steering")),
        *folder.glob("moves/*.py"),
    ]
    assert [each.name for each in files if "_catalogue" in each.read_text()] == []


def test_an_event_orders_two_streams_and_without_one_the_host_does():
    start = ["malloc", ("create_stream", {"non-blocking": "True"}), ("fill", {"stream": "1.0"})]
    assert operations(played(recipe(*start, "fill"), VIRTUAL))[-2:] == [
        "hipStreamSynchronize",
        "hipMemsetAsync",
    ]
    with_event = operations(played(recipe(*start, "create_event", "fill"), VIRTUAL))
    assert with_event[-3:] == ["hipEventRecord", "hipStreamWaitEvent", "hipMemsetAsync"]


def test_a_call_that_may_wait_is_never_made_while_a_stream_is_held():
    steps = operations(played(recipe("malloc", "create_stream", "hold", "fill", "free"), VIRTUAL))
    assert steps[steps.index("hold") + 1 :][:3] == ["does_not_wait_for", "hipMemsetAsync", "release"]


def test_an_exporter_frees_only_after_its_importer_has_closed():
    shared = ["malloc", "export_buffer", "open_buffer"]
    assert "free" not in names(played(recipe(*shared, "free"), VIRTUAL))
    assert "free" in names(played(recipe(*shared, "close_buffer", "free"), VIRTUAL))


def test_memory_must_come_back_with_its_last_holder_and_no_sooner():
    game = played(recipe(("create", {"unit": "LARGE"}), "map_apart", "release", "unmap"), VIRTUAL)
    assert operations(game)[-3:] == ["hipMemRelease", "vram.releases", "hipMemUnmap"]


def fails_on_retaining_an_import(game):
    for draft in game.drafts.values():
        if draft.turn.name == "retain" and not draft.things[0].handle.is_original:
            return draft.turn.serial
    return None


@pytest.mark.slow
def test_shrinking_keeps_only_what_the_failure_needs(games):
    failing = [each for each in games if fails_on_retaining_an_import(each) is not None][:1]
    assert failing
    for game in failing:
        small = shrink(game, fails_on_retaining_an_import(game), fails_on_retaining_an_import, lambda _: True)
        assert fails_on_retaining_an_import(small) == small.recipe[-1].serial
        assert len(small.recipe) <= 6
        assert (small.world.ground.gpus, small.world.ground.processes) == (1, 1)


@pytest.mark.slow
def test_a_failure_that_does_not_come_again_is_dropped(games):
    assert shrink(games[0], games[0].recipe[-1].serial, lambda _: None, lambda _: False) is None


def test_later_programs_steer_round_a_trap_and_still_make_its_move_otherwise(short):
    trap = Trap.of(played(recipe("malloc", "export_buffer", "free"), VIRTUAL), "a key")
    frees = Counter()
    for seed in range(30):
        game = generate(str(seed), HARDWARE, Lore({"a cause": trap}))
        exported = [
            trap.is_sprung_by(each, game) for each in game.drafts.values() if each.turn.name == "free"
        ]
        frees.update({"programs that spring it": any(exported), "other frees": exported.count(False)})
        game = generate(str(seed), HARDWARE, Lore())
        frees["without it"] += any(trap.is_sprung_by(each, game) for each in game.drafts.values())
    assert frees["programs that spring it"] < frees["without it"] / 2
    assert frees["other frees"] > 10


def test_a_move_that_only_reveals_the_damage_is_not_blamed():
    assert Trap.of(played(recipe("malloc", "upload", "read"), VIRTUAL), "a key").last == ("upload",)

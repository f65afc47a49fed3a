import ast
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from hip_regress import _hunt
from hip_regress._calls.description import OPERATIONS
from hip_regress._export.python import python_case
from hip_regress._hunt import generator
from hip_regress._hunt.corpus import Corpus, novelties
from hip_regress._hunt.generator import generate, situation
from hip_regress._hunt.move import MOVES, Purpose
from hip_regress._hunt.recipe import Turn, played
from hip_regress._hunt.shrink import Spent, shrink
from hip_regress._hunt.steering import Lessons, Trap
from hip_regress._hunt.world import Limits
from hip_regress._program import builder

VIRTUAL, HARDWARE = Limits(2, is_virtual=True), Limits(2, is_virtual=False)


@pytest.fixture(scope="module")
def playthroughs():
    """As a hunt makes them: each favours what the earlier ones have not reached."""
    lessons, corpus, made = Lessons(), Corpus(), []
    for seed in range(60):
        made.append(playthrough := generate(str(seed), VIRTUAL, lessons, corpus.samples(Random(seed), 24)))
        corpus.add(novelties(playthrough, playthrough.drafts.values(), (), lessons.reached))
        lessons.add_reached(situation(draft, playthrough) for draft in playthrough.drafts.values())
    return made


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(generator, "_LENGTHS", [60])


def names(playthrough):
    return [turn.name for turn in playthrough.recipe]


def recipe(*moves):
    return [Turn(serial, *((move,) if isinstance(move, str) else move)) for serial, move in enumerate(moves)]


def operations(playthrough):
    return [step.operation for step in playthrough.program()]


def test_a_seed_gives_the_same_program_again(short):
    one, again, other = (generate(seed, VIRTUAL, Lessons()).program() for seed in ("7", "7", "8"))
    assert one == again != other


@pytest.mark.slow
def test_the_programs_reach_every_move(playthroughs):
    assert {name for playthrough in playthroughs for name in names(playthrough)} == set(MOVES)
    assert {
        len({step.process for step in playthrough.program()} - {None}) for playthrough in playthroughs
    } >= {1, 2, 3}
    assert {playthrough.world.limits.gpus for playthrough in playthroughs} == {1, 2}


@pytest.mark.slow
def test_a_recipe_plays_to_the_same_program_and_that_prints_as_python(playthroughs):
    for playthrough in playthroughs[:4]:
        assert played(playthrough.recipe, playthrough.world.limits).program() == playthrough.program()
        ast.parse(python_case(playthrough.program(as_case=True), "HUNT-001", "A title."))


@pytest.mark.slow
def test_any_part_of_a_recipe_plays(playthroughs):
    random = Random(1)
    for playthrough in playthroughs[:8]:
        part = played(
            [turn for turn in playthrough.recipe if random.random() < 0.7], playthrough.world.limits
        )
        assert 0 < len(part.recipe) < len(playthrough.recipe)
        assert played(part.recipe, playthrough.world.limits).program() == part.program()


def test_a_real_gpu_gets_no_mistake_and_nothing_that_crashes_cuda(short):
    for seed in range(25):
        playthrough = generate(str(seed), Limits(1, is_virtual=False, is_rocm=False), Lessons())
        assert not [turn for turn in playthrough.recipe if turn.move.purpose is Purpose.ERRS]
        assert playthrough.world.unlike_cuda is None
        assert playthrough.world.larges <= 4


def test_each_rule_is_written_down_and_cites_a_function_of_the_manuals():
    hip = {operation.function for operation in OPERATIONS}
    documented = {
        *hip,
        *(operation.cuda for operation in OPERATIONS),
        *(function.replace("hip", "cuda", 1) for function in hip),
    }
    assert [move.name for move in MOVES.values() if not move.rule or move.cites not in documented] == []


def test_the_generator_knows_no_bug():
    folder = Path(_hunt.__file__).parent
    files = [
        *(folder / f"{name}.py" for name in ("generator", "recipe", "world", "steering")),
        *folder.glob("moves/*.py"),
    ]
    assert [file.name for file in files if "_catalogue" in file.read_text()] == []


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
    playthrough = played(recipe(("create", {"unit": "LARGE"}), "map_apart", "release", "unmap"), VIRTUAL)
    assert operations(playthrough)[-3:] == ["hipMemRelease", "vram.releases", "hipMemUnmap"]


def fails_on_retaining_an_import(playthrough):
    for draft in playthrough.drafts.values():
        if draft.turn.name == "retain" and not draft.things[0].handle.is_original:
            return draft.turn.serial
    return None


@pytest.mark.slow
def test_shrinking_keeps_only_what_the_failure_needs(playthroughs):
    failing = [
        playthrough for playthrough in playthroughs if fails_on_retaining_an_import(playthrough) is not None
    ][:1]
    assert failing
    for playthrough in failing:
        small = shrink(
            playthrough,
            fails_on_retaining_an_import(playthrough),
            fails_on_retaining_an_import,
            lambda _: True,
        )
        assert fails_on_retaining_an_import(small) == small.recipe[-1].serial
        assert len(small.recipe) <= 7  # Mapping and unmapping may stand for reserving addresses.
        for gone in small.recipe:
            rest = played([turn for turn in small.recipe if turn is not gone], small.world.limits)
            assert fails_on_retaining_an_import(rest) is None
        assert (small.world.limits.gpus, small.world.limits.processes) == (1, 1)


@pytest.mark.slow
def test_a_failure_that_does_not_come_again_is_dropped(playthroughs):
    assert shrink(playthroughs[0], playthroughs[0].recipe[-1].serial, lambda _: None, lambda _: False) is None


def test_shrinking_stops_with_the_best_so_far_when_its_oracle_is_spent():
    whole, asked = played(recipe(*["create_event", "malloc", "upload", "fill"] * 9, "free"), VIRTUAL), []

    def fails(part):
        asked.append(part)
        if len(asked) > 1:
            raise Spent
        return part.recipe[-1].serial

    assert shrink(whole, whole.recipe[-1].serial, fails, bool).recipe == asked[0].recipe
    assert len(asked) == 2


@pytest.mark.slow
def test_a_long_program_ends_before_it_has_too_many_steps(monkeypatch):
    monkeypatch.setattr(builder, "MAX_STEPS", 1000)
    monkeypatch.setattr(generator, "_LENGTHS", [150, 600])
    lengths = [len(list(generate(str(seed), VIRTUAL, Lessons()).program())) for seed in range(20)]
    assert 800 < max(lengths) <= 1000


def test_later_programs_steer_round_a_trap_and_still_make_its_move_otherwise(short):
    trap = Trap.of(played(recipe("malloc", "export_buffer", "free"), VIRTUAL), "a key")
    frees = Counter()
    for seed in range(30):
        playthrough = generate(str(seed), HARDWARE, Lessons({"a cause": trap}))
        exported = [
            trap.is_sprung_by(draft, playthrough)
            for draft in playthrough.drafts.values()
            if draft.turn.name == "free"
        ]
        frees.update({"programs that spring it": any(exported), "other frees": exported.count(False)})
        playthrough = generate(str(seed), HARDWARE, Lessons())
        frees["without it"] += any(
            trap.is_sprung_by(draft, playthrough) for draft in playthrough.drafts.values()
        )
    assert frees["programs that spring it"] < frees["without it"] / 2
    assert frees["other frees"] > 10


def test_a_bug_that_shows_in_many_moves_is_steered_round_at_the_rarest_move_that_it_needs():
    lessons = Lessons(reached={"malloc": 50, "malloc count, free": 9, "export_event": 3, "malloc_async": 1})
    for last in ("fill", "upload", "free"):
        assert lessons.roots() == set()
        lessons.add_trap("a cause", Trap.of(played(recipe("export_event", "malloc", last), VIRTUAL), "a key"))
    assert lessons.roots() == {"export_event"}


def test_a_stream_that_has_stopped_is_laid_to_the_last_move_that_queued_work():
    stopped = played(recipe("malloc", "create_event", "wait_for_event", "free"), VIRTUAL)
    assert [Trap.of(stopped, "a key", is_stuck).last for is_stuck in (True, False)] == [
        ("wait_for_event",),
        ("free",),
    ]


def test_a_move_that_only_reveals_the_damage_is_not_blamed():
    assert Trap.of(played(recipe("malloc", "upload", "read"), VIRTUAL), "a key").last == ("upload",)

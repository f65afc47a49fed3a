"""Turns a suspicion into a discovery: shrinks it, confirms it in fresh processes, and asks if it is known."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol

from hip_regress._calls.program import Program, Step
from hip_regress._calls.symptoms import Crash, Hang, Leak, Symptom, Wrong
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._hunt.recipe import Game, Recipe, played
from hip_regress._hunt.shrink import shrink
from hip_regress._hunt.signatures import name_of
from hip_regress._hunt.steering import Trap
from hip_regress._hunt.trial import Trial
from hip_regress._hunt.world import Ground
from hip_regress._program.vocabulary import ENDINGS
from hip_regress._results.observation import Observation
from hip_regress._results.sameness import same_failure
from hip_regress._session.stack import Stack

_RUNS = 3  # that confirm a failure which comes every time
_RUNS_IF_INTERMITTENT = 10
_MOST_TRIES = 200  # after which the recipe is as short as it will get
_TRIES_IF_INTERMITTENT = 4  # for each smaller recipe


@dataclass(frozen=True)
class Suspicion:
    """A recipe that failed once."""

    recipe: Recipe
    ground: Ground
    serial: int  # of the move that failed
    symptom: dict[str, Any]

    @property
    def key(self) -> str:
        """What failures that are likely to have one cause have in common."""
        symptom = Symptom.from_json(self.symptom)
        name = next(each.name for each in self.recipe if each.serial == self.serial)
        return str(symptom.pattern()) + ("" if is_in_exit(symptom) else f", in {name}")


@dataclass(frozen=True)
class Discovery:
    symptom: Symptom
    program: Program
    moves: tuple[str, ...]
    marks: tuple[str, ...]  # the ways in which they are not plain
    needs: dict[str, Any]  # for `reproducer`
    failures: int
    runs: int
    known_as: str | None
    trap: Trap | None

    @property
    def steps(self) -> int:
        """Those that a reader sees as statements: neither the start of a process nor a block."""
        return sum(step.body is None and step.operation != "spawn" for step in self.program)

    @property
    def cause(self) -> str:
        """A name that discoveries share only if they very likely have one cause."""
        route = sorted(set(self.moves)) if shows_late(self.symptom) else self.moves[-1:]
        return self.known_as or f"{self.symptom.pattern()}, in {', '.join(route)}"


def shows_late(symptom: Symptom) -> bool:
    """Such a symptom is far from its cause, so only the moves that lead to it tell two causes apart."""
    return isinstance(symptom, Leak) or Wrong("bytes").matches(symptom) or is_in_exit(symptom)


def is_in_exit(symptom: Symptom) -> bool:
    return isinstance(symptom, Crash | Hang) and symptom.call == "exit"


class Runner(Protocol):
    stack: Stack
    catalogue: Catalogue

    def try_out(self, game: Game) -> Trial: ...
    def observe(self, game: Game) -> Observation: ...


def investigate(suspicion: Suspicion, runner: Runner) -> Discovery | None:
    """None if the failure does not come again, when it is measured as a case's is."""
    suspected = Symptom.from_json(suspicion.symptom)

    allowance = iter(range(_MOST_TRIES))

    def fails(game: Game, tries: int) -> int | None:
        trials = (runner.try_out(game) for _ in islice(allowance, tries))
        return next((each.serial for each in trials if same_failure(each.symptom, suspected)), None)

    def is_repeatable(game: Game) -> bool:
        return fails(game, _TRIES_IF_INTERMITTENT) is not None

    first = played(suspicion.recipe, suspicion.ground)
    game = shrink(first, suspicion.serial, partial(fails, tries=1), is_repeatable)
    if game is None:
        return None
    runs, seen = _RUNS, _confirm(runner, game, suspected, _RUNS)
    if 0 < len(seen) < runs:
        patiently = partial(fails, tries=_TRIES_IF_INTERMITTENT)
        game = shrink(game, game.recipe[-1].serial, patiently, lambda _: True) or game
        runs, seen = _RUNS_IF_INTERMITTENT, _confirm(runner, game, suspected, _RUNS_IF_INTERMITTENT)
    if not seen:
        return None
    suspected = seen[0]
    program = _as_case(game, suspected)
    return Discovery(
        seen[0],
        program,
        tuple(each.name for each in game.recipe),
        tuple(mark for each in game.drafts.values() for mark in each.features[1:]),
        _needs(game),
        len(seen),
        runs,
        name_of(program, game.features, seen[0], runner.catalogue, runner.stack.traits),
        None if _fails_after_its_end(game, suspected) else Trap.of(game, suspicion.key),
    )


def _confirm(runner: Runner, game: Game, suspected: Symptom, runs: int) -> list[Symptom]:
    seen: list[Symptom] = []
    for _ in range(runs):
        observation = runner.observe(game)
        symptoms = (each.symptom for each in observation.failures if each.symptom and not observation.error)
        seen += [each for each in symptoms if same_failure(each, suspected)][:1]
    return seen


def _fails_after_its_end(game: Game, symptom: Symptom) -> bool:
    ended = {step.process for step in game.program() if step.operation in ENDINGS}
    return is_in_exit(symptom) and symptom.process not in ended


def _as_case(game: Game, symptom: Symptom) -> Program:
    if not _fails_after_its_end(game, symptom):
        return game.program(as_case=True)
    return Program((*game.program().steps, Step(None, "under_test", body=(Step(symptom.process, "exit"),))))


def _needs(game: Game) -> dict[str, Any]:
    world = game.world
    needs: dict[str, Any] = {"gpus": world.ground.gpus} if world.ground.gpus > 1 else {}
    return needs | ({"no_cuda_reference": world.unlike_cuda} if world.unlike_cuda else {})

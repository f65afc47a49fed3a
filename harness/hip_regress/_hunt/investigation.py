"""Turns a suspicion into a discovery: shrinks it, confirms it in fresh processes, and asks if it is known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from hip_regress._calls.program import Program, Step
from hip_regress._calls.symptoms import Crash, Hang, Leak, Symptom, Wrong
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._hunt.recipe import Game, Recipe, played
from hip_regress._hunt.shrink import shrink
from hip_regress._hunt.signatures import name_of
from hip_regress._hunt.steering import Trap
from hip_regress._hunt.trial import Trial, observe
from hip_regress._hunt.world import Ground
from hip_regress._program.vocabulary import ENDINGS
from hip_regress._results.sameness import same_failure
from hip_regress._session.stack import Stack

_RUNS = 3  # that confirm a failure which comes every time
_RUNS_IF_INTERMITTENT = 10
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


def investigate(
    suspicion: Suspicion, stack: Stack, catalogue: Catalogue, try_out: Callable[[Game], Trial]
) -> Discovery | None:
    """None if the failure does not come again, when it is measured as a case's is."""
    suspected = Symptom.from_json(suspicion.symptom)

    def fails(game: Game, tries: int) -> int | None:
        trials = (try_out(game) for _ in range(tries))
        return next((each.serial for each in trials if same_failure(each.symptom, suspected)), None)

    def is_repeatable(game: Game) -> bool:
        return fails(game, _TRIES_IF_INTERMITTENT) is not None

    game: Game | None = played(suspicion.recipe, suspicion.ground)
    serial = suspicion.serial
    for tries, runs in ((1, _RUNS), (_TRIES_IF_INTERMITTENT, _RUNS_IF_INTERMITTENT)):
        game = game and shrink(game, serial, partial(fails, tries=tries), is_repeatable)
        if game is None:
            return None
        seen = _confirm(stack, game, suspected, runs)
        if len(seen) in (0, runs):
            break
        serial = game.recipe[-1].serial
    if game is None or not seen:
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
        name_of(program, game.features, seen[0], catalogue, stack.traits),
        None if _fails_after_its_end(game, suspected) else Trap.of(game, suspicion.key),
    )


def _confirm(stack: Stack, game: Game, suspected: Symptom, runs: int) -> list[Symptom]:
    seen: list[Symptom] = []
    for _ in range(runs):
        observation = observe(stack.testbed, game.program(as_case=True), game.world.ground.gpus)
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

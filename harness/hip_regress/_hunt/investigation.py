"""Turns a suspicion into a discovery: shrinks it, confirms it in fresh processes, and asks if it is known."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol

from hip_regress._blame.experiment import Experiment
from hip_regress._blame.naming import Lab
from hip_regress._blame.trial import Trial
from hip_regress._calls.program import Program, Step
from hip_regress._calls.sameness import same_failure
from hip_regress._calls.symptoms import Crash, Hang, Leak, Symptom, Wrong
from hip_regress._hunt.recipe import Playthrough, Recipe, played
from hip_regress._hunt.shrink import shrink
from hip_regress._hunt.steering import Trap
from hip_regress._hunt.world import Limits
from hip_regress._program.vocabulary import ENDINGS
from hip_regress._verdicts.observation import Observation

_RUNS = 3  # that confirm a failure which comes every time
_RUNS_IF_INTERMITTENT = 10
_MOST_TRIES = 200  # after which the recipe is as short as it will get
_TRIES_IF_INTERMITTENT = 4  # for each smaller recipe


@dataclass(frozen=True)
class Suspicion:
    """A recipe that failed once."""

    recipe: Recipe
    limits: Limits
    serial: int  # of the move that failed
    symptom: dict[str, Any]

    @property
    def key(self) -> str:
        """What failures that are likely to have one cause have in common."""
        symptom = Symptom.from_json(self.symptom)
        name = next(turn.name for turn in self.recipe if turn.serial == self.serial)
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
    lab: Lab

    def try_out(self, playthrough: Playthrough) -> Trial: ...
    def observe(self, playthrough: Playthrough) -> Observation: ...


def investigate(suspicion: Suspicion, runner: Runner) -> Discovery | None:
    """None if the failure does not come again, when it is measured as a case's is."""
    suspected = Symptom.from_json(suspicion.symptom)

    allowance = iter(range(_MOST_TRIES))

    def fails(playthrough: Playthrough, tries: int) -> int | None:
        trials = (runner.try_out(playthrough) for _ in islice(allowance, tries))
        return next((trial.serial for trial in trials if same_failure(trial.symptom, suspected)), None)

    def is_repeatable(playthrough: Playthrough) -> bool:
        return fails(playthrough, _TRIES_IF_INTERMITTENT) is not None

    first = played(suspicion.recipe, suspicion.limits)
    playthrough = shrink(first, suspicion.serial, partial(fails, tries=1), is_repeatable)
    if playthrough is None:
        return None
    runs, seen = _RUNS, _confirm(runner, playthrough, suspected, _RUNS)
    if 0 < len(seen) < runs:
        patiently = partial(fails, tries=_TRIES_IF_INTERMITTENT)
        playthrough = (
            shrink(playthrough, playthrough.recipe[-1].serial, patiently, lambda _: True) or playthrough
        )
        runs, seen = _RUNS_IF_INTERMITTENT, _confirm(runner, playthrough, suspected, _RUNS_IF_INTERMITTENT)
    if not seen:
        return None
    suspected = seen[0].symptom or suspected
    program = _as_case(playthrough, suspected)
    experiment = Experiment(runner.lab.stack, suspected, playthrough.world.limits.gpus)
    name = runner.lab.name(experiment, seen[0], program)
    return Discovery(
        suspected,
        program,
        tuple(turn.name for turn in playthrough.recipe),
        tuple(mark for draft in playthrough.drafts.values() for mark in draft.features[1:]),
        _needs(playthrough),
        len(seen),
        runs,
        name.match.id if name else None,
        None if _fails_after_its_end(playthrough, suspected) else Trap.of(playthrough, suspicion.key),
    )


def _confirm(runner: Runner, playthrough: Playthrough, suspected: Symptom, runs: int) -> list[Observation]:
    seen: list[Observation] = []
    for _ in range(runs):
        observation = runner.observe(playthrough)
        failures = () if observation.error else observation.failures
        seen += [failure for failure in failures if same_failure(failure.symptom, suspected)][:1]
    return seen


def _fails_after_its_end(playthrough: Playthrough, symptom: Symptom) -> bool:
    ended = {step.process for step in playthrough.program() if step.operation in ENDINGS}
    return is_in_exit(symptom) and symptom.process not in ended


def _as_case(playthrough: Playthrough, symptom: Symptom) -> Program:
    if not _fails_after_its_end(playthrough, symptom):
        return playthrough.program(as_case=True)
    return Program(
        (*playthrough.program().steps, Step(None, "under_test", body=(Step(symptom.process, "exit"),)))
    )


def _needs(playthrough: Playthrough) -> dict[str, Any]:
    world = playthrough.world
    needs: dict[str, Any] = {"gpus": world.limits.gpus} if world.limits.gpus > 1 else {}
    return needs | ({"no_cuda_reference": world.unlike_cuda} if world.unlike_cuda else {})

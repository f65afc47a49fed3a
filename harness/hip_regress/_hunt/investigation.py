"""Turns a suspicion into a discovery: shrinks it, confirms it in fresh processes, and asks if it is known."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from hip_regress._blame.experiment import Experiment
from hip_regress._blame.naming import Lab
from hip_regress._blame.trial import Trial, impatient
from hip_regress._calls.program import Program, Step
from hip_regress._calls.sameness import same_failure
from hip_regress._calls.symptoms import Crash, Hang, Leak, Symptom, Wrong
from hip_regress._hunt.move import Move, Purpose
from hip_regress._hunt.recipe import Playthrough, Recipe, played
from hip_regress._hunt.shrink import Oracle, Spent, shrink
from hip_regress._hunt.steering import STUCK, Trap
from hip_regress._hunt.world import Limits
from hip_regress._program.vocabulary import ENDINGS
from hip_regress._session.stack import Stack
from hip_regress._session.testbed import Testbed
from hip_regress._verdicts.observation import Observation, Observed

PATIENCE = 0.1  # while exploring and shrinking; a call that was only slow does not hang when it is confirmed
_RUNS = 3  # that confirm a failure which comes every time
_RUNS_IF_INTERMITTENT = 10
_SHORT = 10  # moves. Such a recipe is shrunk to the end, since a step too many could give it a wrong name.
# A try costs its steps, and as much as this many for each process that it starts.
_COST_OF_A_START = 200
_COST_OF_A_HANG = 1500
_ALLOWANCE = 25_000  # after which a long recipe goes back in line; a stubborn one has more
_MOST_REHEARSED = 10_000  # moves
_TRIES_IF_INTERMITTENT = 4  # for each smaller recipe


@dataclass(frozen=True)
class Suspicion:
    """A recipe that failed once."""

    recipe: Recipe
    limits: Limits
    serial: int  # of the move that failed
    symptom: dict[str, Any]
    is_stubborn: bool = False  # A look at such a failure has already taught nothing.

    @property
    def move(self) -> Move:
        return next(turn.move for turn in self.recipe if turn.serial == self.serial)

    @property
    def is_stuck_waiting(self) -> bool:
        """A stream that has stopped shows in whichever call next waits for it."""
        symptom = Symptom.from_json(self.symptom)
        is_a_hang = isinstance(symptom, Hang) and not is_in_exit(symptom)
        return is_a_hang and (not self.move.is_prompt or "Synchronize" in str(self.symptom.get("call")))

    @property
    def suspect(self) -> Move | None:
        """The move to do without until more is known, unless it may only show what others have done."""
        only_shows = self.is_stuck_waiting or self.move.purpose in (Purpose.REVEALS, Purpose.AUDITS)
        return None if only_shows else self.move

    @property
    def key(self) -> str:
        """What failures that are likely to have one cause have in common."""
        if self.is_stuck_waiting:
            return STUCK
        symptom = Symptom.from_json(self.symptom)
        return str(symptom.pattern()) + ("" if is_in_exit(symptom) else f", in {self.move.name}")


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
    is_old: bool = False  # It does not pass on the release that the hunt compares with.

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
    older: Stack | None  # to compare with

    def try_out(self, playthrough: Playthrough, testbed: Testbed) -> Trial: ...
    def observe(self, playthrough: Playthrough, testbed: Testbed) -> Observation: ...


def investigate(
    suspicion: Suspicion, runner: Runner, named: Collection[str] = ()
) -> Discovery | Suspicion | None:
    """None if the failure does not come again, when it is measured as a case's is.

    A failure that takes long to shrink is given back as far as it has come, so that others have their turn.
    The bugs in `named` have findings already, so one run is enough to confirm a way to them.
    """
    return _Investigation(suspicion, runner).conclude(named)


class _Investigation:
    def __init__(self, suspicion: Suspicion, runner: Runner) -> None:
        self._suspicion, self._runner = suspicion, runner
        self._suspected = Symptom.from_json(suspicion.symptom)
        self._experiment = Experiment(runner.lab.stack, self._suspected, suspicion.limits.gpus)
        self._has_suspects = self._experiment.consider(runner.lab.catalogue)
        self._allowance = _ALLOWANCE * (4 if suspicion.is_stubborn else 1)
        self._rehearsals = _MOST_REHEARSED

    def conclude(self, named: Collection[str]) -> Discovery | Suspicion | None:
        suspicion, playthrough = self._suspicion, self._shrunk()
        if not playthrough:
            is_unsettled = self._allowance <= 0 and not suspicion.is_stubborn
            return replace(suspicion, is_stubborn=True) if is_unsettled else None
        recipe, limits = playthrough.recipe, playthrough.world.limits
        may_get_shorter = not suspicion.is_stubborn or len(recipe) < len(suspicion.recipe)
        if self._allowance <= 0 and len(recipe) > _SHORT and may_get_shorter:
            return Suspicion(recipe, limits, recipe[-1].serial, suspicion.symptom, is_stubborn=True)
        is_likely_named = any(id in named for id in self._triggered_by(playthrough)[:1])
        seen = self._confirm(playthrough, 1, is_patient=not is_likely_named)
        if seen and is_likely_named and (found := self._discovery(playthrough, seen, 1)).known_as in named:
            return found
        seen += self._confirm(playthrough, _RUNS - 1, is_patient=is_likely_named or not seen)
        runs = _RUNS
        if 0 < len(seen) < runs:
            patiently = partial(self._fails, tries=_TRIES_IF_INTERMITTENT)
            playthrough, runs = _shrunk_further(playthrough, patiently), _RUNS_IF_INTERMITTENT
            seen = self._confirm(playthrough, runs, is_patient=True)
        return self._discovery(playthrough, seen, runs) if seen else None

    def _shrunk(self) -> Playthrough | None:
        """The last shrinking heeds no trigger, or it might keep steps that only make a new bug look known."""
        playthrough, serial = played(self._suspicion.recipe, self._suspicion.limits), self._suspicion.serial
        if guided := self._guided(playthrough, serial):
            return _shrunk_further(guided, self._fails)
        return shrink(playthrough, serial, self._fails, self._is_repeatable)

    def _guided(self, playthrough: Playthrough, serial: int) -> Playthrough | None:
        """A rehearsal starts no process, so a known bug's trigger is the quickest guide.

        It may lead away from a new bug with the same symptom. So it is dropped once it has taught nothing.
        """
        if self._suspicion.is_stubborn or not self._has_suspects:
            return None
        guess = shrink(playthrough, serial, self._meets_a_trigger, lambda _: False)
        if not guess or self._fails(guess) == guess.recipe[-1].serial:
            return guess

        # A trigger tells only what the bug needs, and it may take more to make that show.
        def fails_as_known(part: Playthrough) -> int | None:
            return None if self._meets_a_trigger(part) is None else self._fails(part)

        return shrink(playthrough, serial, fails_as_known, lambda _: False)

    def _triggered_by(self, playthrough: Playthrough) -> list[str]:
        if not self._has_suspects:
            return []
        self._experiment.gpus = playthrough.world.limits.gpus
        case = _as_case(playthrough, self._suspected)
        return [match.id for match in self._experiment.triggered_by(case)]

    def _meets_a_trigger(self, playthrough: Playthrough) -> int | None:
        self._rehearsals -= len(playthrough.recipe)
        if self._rehearsals < 0:
            raise Spent
        return playthrough.recipe[-1].serial if self._triggered_by(playthrough) else None

    def _fails(self, playthrough: Playthrough, tries: int = 1) -> int | None:
        testbed = impatient(self._runner.lab.stack.testbed, PATIENCE)
        cost = sum(_COST_OF_A_START if step.operation == "spawn" else 1 for step in playthrough.program())
        for _ in range(tries):
            if self._allowance <= 0 and len(playthrough.recipe) > _SHORT:
                raise Spent
            self._allowance -= cost
            trial = self._runner.try_out(playthrough, testbed)
            self._allowance -= _COST_OF_A_HANG * isinstance(trial.symptom, Hang)
            if same_failure(trial.symptom, self._suspected):
                return trial.serial
        return None

    def _is_repeatable(self, playthrough: Playthrough) -> bool:
        return self._fails(playthrough, _TRIES_IF_INTERMITTENT) is not None

    def _confirm(self, playthrough: Playthrough, runs: int, is_patient: bool) -> list[Observation]:
        """A patient one waits out the whole deadline, until it has seen a hang last that long."""
        seen: list[Observation] = []
        stack = self._runner.lab.stack
        for _ in range(runs):
            testbed = stack.testbed if is_patient and not seen else self._experiment.testbed_of(stack)
            observation = self._runner.observe(playthrough, testbed)
            failures = () if observation.error else observation.failures
            seen += [failure for failure in failures if same_failure(failure.symptom, self._suspected)][:1]
        return seen

    def _discovery(self, playthrough: Playthrough, seen: list[Observation], runs: int) -> Discovery:
        runner, symptom = self._runner, seen[0].symptom or self._suspected
        program = _as_case(playthrough, symptom)
        experiment = replace(self._experiment, symptom=symptom, gpus=playthrough.world.limits.gpus)
        older = (runner.observe(playthrough, runner.older.testbed) for _ in range(runs) if runner.older)
        is_old = any(observation.state is not Observed.CORRECT for observation in older)
        trap = Trap.of(playthrough, self._suspicion.key, self._suspicion.is_stuck_waiting)
        name = runner.lab.name(experiment, seen[0], program)
        return Discovery(
            symptom,
            program,
            tuple(turn.name for turn in playthrough.recipe),
            tuple(mark for draft in playthrough.drafts.values() for mark in draft.features[1:]),
            _needs(playthrough),
            len(seen),
            runs,
            name.match.id if name else None,
            None if _fails_after_its_end(playthrough, symptom) else trap,
            is_old,
        )


def _shrunk_further(playthrough: Playthrough, fails: Oracle) -> Playthrough:
    return shrink(playthrough, playthrough.recipe[-1].serial, fails, lambda _: True) or playthrough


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

"""Runs a program in fresh processes: quickly, to explore and shrink, or with a case's full care."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from hip_regress._calls.program import Program, Step
from hip_regress._calls.symptoms import Crash, Failure, Hang, Symptom
from hip_regress._devices.base import Needs
from hip_regress._errors import HarnessError, UnsupportedError
from hip_regress._program.interpreter import Interpreter
from hip_regress._program.stretches import StretchInterpreter
from hip_regress._program.vocabulary import calls_behind
from hip_regress._session.confirm import Plan
from hip_regress._session.session import Session
from hip_regress._session.stack import gpu_trouble
from hip_regress._session.testbed import Testbed
from hip_regress._session.variant import Body, fixture, observe_body
from hip_regress._verdicts.observation import Observation

_SHORT = 60  # steps


@dataclass(frozen=True)
class Trial:
    """The program behaved correctly, unless one of `symptom`, `lack` and `trouble` is set."""

    calls: int = 0  # that were made and checked, without those of a race's threads
    serial: int | None = None  # the location of the last step that was begun
    symptom: Symptom | None = None
    lack: str | None = None  # what the runtime does not have
    trouble: str | None = None  # of ours or the virtual GPU's, which leaves no verdict
    requests: tuple[tuple[Step, int], ...] = ()  # of the driver, in a long program

    @property
    def has_passed(self) -> bool:
        return not (self.symptom or self.lack or self.trouble)


class _Counter(StretchInterpreter):
    calls = 0
    serial: int | None = None

    def note_begun(self, steps: Sequence[Step], has_failed: bool) -> None:
        self.calls += sum(map(_calls_in, steps[: len(steps) - has_failed]))
        if steps and steps[-1].location:
            self.serial = int(steps[-1].location)

    def begin(self, step: Step) -> Any:
        if step.location:
            self.serial = int(step.location)
        if step.body is None:
            self.calls += _calls_in(step)
        given = super().begin(step)
        return self._auditing(given, self.serial) if step.operation.endswith(".returns") else given

    @contextmanager
    def _auditing(self, check: AbstractContextManager[None], serial: int | None) -> Iterator[None]:
        """It judges at its end, after the other moves' steps that are inside it."""
        with check:
            yield
            self.serial = serial


def _calls_in(step: Step) -> int:
    if step.body is None:
        return len(calls_behind(step.operation)) if step.process else 0
    times: int = step.arguments[0] if step.operation == "rounds" else 1
    return times * sum(map(_calls_in, step.body))


def _fixtures(session: Session, names: Collection[str]) -> dict[str, Any]:
    return {name: fixture(session, name) for name in ("workers", *names)}


def _needs(program: Program, gpus: int) -> Needs:
    return Needs(gpus, exclusive="vram" in program.fixtures)


def impatient(testbed: Testbed, patience: float = 0.2) -> Testbed:
    """For a run that need only suspect a hang, or see again one that has lasted the whole deadline."""
    return replace(testbed, patience=patience)


def try_out(testbed: Testbed, program: Program, gpus: int) -> Trial:
    """It gathers no evidence and measures only once, so its failure is no more than a suspicion."""
    # A short program is run as its case would be, so that it has the same timing.
    counter = _Counter({}, is_single=len(program.steps) <= _SHORT and program.length <= _SHORT)
    # A case is run twice to tell a call that waits from a slow one. Here a guess of its time must do.
    blocks = sum(step.body is not None for step in program)
    guess = testbed.device.call_deadline * testbed.timeout_scale / 100
    plan = Plan(timings=dict.fromkeys(range(blocks), guess))
    cards: tuple[str, ...] = ()
    try:
        with Session(testbed, _needs(program, gpus), "resources" in program.fixtures, plan) as session:
            counter.fixtures, cards = _fixtures(session, program.fixtures), session.lease.cards
            trial = _run(session, counter, program)
            session.lease.check()
    except HarnessError as error:
        trial = Trial(trouble=str(error))
    if trial.trouble or isinstance(trial.symptom, Crash | Hang):
        _stop_if(next(filter(None, (gpu_trouble(testbed, card) for card in cards)), None))
    return replace(trial, calls=counter.calls, serial=counter.serial, requests=tuple(counter.requests))


def _run(session: Session, counter: _Counter, program: Program) -> Trial:
    try:
        try:
            counter.run(program.steps)
        finally:
            session.supervisor.check_alive()  # a death explains whatever its peers saw
    except Failure as failure:
        return Trial(symptom=failure.symptom)
    except UnsupportedError as error:
        return Trial(lack=str(error))
    except HarnessError as error:
        return Trial(trouble=str(error))
    seen = session.finish()
    return Trial(symptom=seen.symptom, trouble=seen.halt or seen.error)


def observe(testbed: Testbed, program: Program, gpus: int) -> Observation:
    """As `run` would observe the program as a case."""

    def call(session: Session) -> None:
        Interpreter(_fixtures(session, program.fixtures)).run(program.steps)

    seen = observe_body(testbed, _needs(program, gpus), Body(call, program.fixtures))
    _stop_if(seen.halt)
    return seen


def _stop_if(wedged: str | None) -> None:
    if wedged:
        raise HarnessError(f"nothing more can be run: {wedged}")

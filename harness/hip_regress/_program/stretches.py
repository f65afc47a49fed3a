"""Runs a long program quickly: a worker is sent each whole stretch of steps that it can take by itself."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from hip_regress._calls.api import Gpu
from hip_regress._calls.program import Step, walk
from hip_regress._processes.worker import Worker
from hip_regress._program.interpreter import Interpreter, take_stretch
from hip_regress._program.vocabulary import described

_CHECKS = ("expect", "require")


@dataclass
class StretchInterpreter(Interpreter):
    """It makes the same calls and checks as `Interpreter`, in the same order."""

    # Each step that made requests of the virtual GPU's driver, with a bit for each kind of request.
    requests: list[tuple[Step, int]] = field(default_factory=list)
    is_single: bool = False  # Each call is then sent by itself.
    _told: dict[str, int] = field(default_factory=dict)  # how many of the values each worker has

    def run(self, steps: Iterable[Step]) -> None:
        if self.is_single:
            super().run(steps)
            return
        stretch: list[Step] = []
        process = None
        for step in steps:
            if stretch and step.operation in _CHECKS:
                stretch.append(step)
                continue
            taker = _taker_of(step)
            if stretch and taker != process:
                self._send(str(process), stretch)
                stretch = []
            if process := taker:
                stretch.append(step)
            elif (
                step.operation == "rounds"
            ):  # Its values change from round to round, and workers keep theirs.
                self.run_singly([step])
            else:
                super().run([step])
        if stretch:
            self._send(str(process), stretch)

    def run_singly(self, steps: Iterable[Step]) -> None:
        was_single, self.is_single = self.is_single, True
        try:
            super().run(steps)
        finally:
            self.is_single = was_single

    def note_begun(self, steps: Sequence[Step], has_failed: bool) -> None:
        """Is told of the steps that a worker has begun, which `begin` does not see."""

    def _send(self, process: str, steps: list[Step]) -> None:
        worker: Worker = self.workers[process]
        news = dict(islice(self.values.items(), self._told.get(process, 0), None))
        patience = max(map(_patience_for, {step.operation for step in walk(steps)}))
        try:
            made, requests = worker._apply(take_stretch, (process, steps, news), patience)
        except Exception:
            self.note_begun(steps[: worker._place], has_failed=True)
            raise
        self.note_begun(steps, has_failed=False)
        self.values.update(made)
        self._told[process] = len(self.values)
        self.requests += [(steps[place], kinds) for place, kinds in requests]


def _taker_of(step: Step) -> str | None:
    """The process that can take the step without our help."""
    is_fixed_loop = step.operation == "rounds" and all(isinstance(count, int) for count in step.arguments)
    if is_fixed_loop or step.operation == "fails_with":
        takers = {_taker_of(inner) for inner in step.body or () if inner.operation not in _CHECKS}
        return takers.pop() if len(takers) == 1 else None
    return step.process if _is_local(step.operation) else None


@cache
def _is_local(operation: str) -> bool:
    return hasattr(Gpu, operation) and operation not in vars(Worker)


def _patience_for(operation: str) -> float:
    call = described(operation)
    return call.patience if call else 0

"""One of a hunt's processes. It has a stack of its own, and explores or investigates as it is told."""

import atexit
import signal
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from hip_regress._blame.naming import Lab
from hip_regress._blame.trial import Trial, observe, try_out
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._hunt.generator import generate, situation
from hip_regress._hunt.investigation import Discovery, Suspicion, investigate
from hip_regress._hunt.recipe import Playthrough
from hip_regress._hunt.steering import Lessons
from hip_regress._hunt.world import Limits
from hip_regress._session.stack import StackOptions, open_stack
from hip_regress._verdicts.observation import Observation
from hip_regress._wire.parent import die_with
from hip_regress._words import DeviceKind


@dataclass(frozen=True)
class Orders:
    stack: StackOptions
    cases: tuple[Path, ...]  # whose bugs are known too
    deadline: float  # on the monotonic clock, which all processes share


@dataclass(frozen=True)
class Report:
    """What one task came to."""

    calls: int = 0
    reached: tuple[str, ...] = ()
    suspicion: Suspicion | None = None  # that a new program raised
    lacking: str | None = None  # a move that the runtime does not support
    trouble: str | None = None
    discovery: Discovery | None = None
    is_cut_off: bool = False


class _OutOfTime(Exception):
    pass


class _Hunter:
    def __init__(self, orders: Orders) -> None:
        opened = ExitStack()
        self.close = opened.close
        self.stack = opened.enter_context(open_stack(orders.stack))
        self.lab = opened.enter_context(
            closing(Lab(self.stack, orders.stack, Catalogue(orders.cases), False))
        )
        self.deadline = orders.deadline
        self.calls = 0
        testbed = self.stack.testbed
        is_virtual = testbed.device.info.kind == DeviceKind.VIRTUAL
        gpus = 2 if is_virtual else min(2, testbed.device.info.gpu_count)
        self.limits = Limits(gpus, is_virtual, is_rocm=testbed.runtime is not None)

    def try_out(self, playthrough: Playthrough) -> Trial:
        self._mind_the_time()
        trial = try_out(self.stack.testbed, playthrough.program(), playthrough.world.limits.gpus)
        self.calls += trial.calls
        return trial

    def observe(self, playthrough: Playthrough) -> Observation:
        self._mind_the_time()
        return observe(self.stack.testbed, playthrough.program(as_case=True), playthrough.world.limits.gpus)

    def explore(self, seed: str, lessons: Lessons) -> Report:
        playthrough = generate(seed, self.limits, lessons)
        if not playthrough.recipe:
            return Report()
        trial = self.try_out(playthrough)
        last = -1 if trial.serial is None else trial.serial
        reached = tuple(
            situation(draft, playthrough) for serial, draft in playthrough.drafts.items() if serial <= last
        )
        if trial.serial is None:
            return Report(trouble=trial.trouble or str(trial.symptom or trial.lack))
        symptom, limits = trial.symptom, playthrough.world.limits
        suspicion = Suspicion(playthrough.recipe, limits, last, symptom.to_json()) if symptom else None
        if suspicion and lessons.explains(suspicion.key, playthrough, last):
            suspicion = None
        lacking = playthrough.drafts[last].turn.name if trial.lack else None
        return Report(self.calls, reached, suspicion, lacking, trial.trouble)

    def investigate(self, suspicion: Suspicion) -> Report:
        discovery = investigate(suspicion, self)
        return Report(self.calls, discovery=discovery)

    def _mind_the_time(self) -> None:
        if monotonic() > self.deadline:
            raise _OutOfTime


Task = tuple[str, Lessons] | Suspicion
_hunters: list[_Hunter] = []  # this process's one


def start(parent: int) -> None:
    die_with(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the hunt ends us itself


def work(orders: Orders, task: Task) -> Report:
    if not _hunters:
        _hunters.append(_Hunter(orders))
        atexit.register(_hunters[0].close)
    hunter = _hunters[0]
    hunter.calls = 0
    try:
        return hunter.investigate(task) if isinstance(task, Suspicion) else hunter.explore(*task)
    except _OutOfTime:
        return Report(hunter.calls, is_cut_off=True)

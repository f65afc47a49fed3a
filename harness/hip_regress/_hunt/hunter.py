"""One of a hunt's processes. It has a stack of its own, and explores or investigates as it is told."""

import atexit
import gc
import signal
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

from hip_regress._blame.naming import Lab
from hip_regress._blame.trial import Trial, impatient, observe, try_out
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._hunt.corpus import novelties
from hip_regress._hunt.generator import generate, situation
from hip_regress._hunt.investigation import PATIENCE, Discovery, Suspicion, investigate
from hip_regress._hunt.recipe import Playthrough, Recipe
from hip_regress._hunt.steering import Lessons
from hip_regress._hunt.world import Limits
from hip_regress._session.stack import StackOptions, open_stack
from hip_regress._session.testbed import Testbed
from hip_regress._verdicts.observation import Observation
from hip_regress._wire.parent import die_with
from hip_regress._words import DeviceKind


@dataclass(frozen=True)
class Orders:
    stack: StackOptions
    cases: tuple[Path, ...]  # whose bugs are known too
    deadline: float  # on the monotonic clock, which all processes share
    older: StackOptions | None = None  # to compare with
    named: frozenset[str] = frozenset()  # the known bugs that have findings


@dataclass(frozen=True)
class Plan:
    """All that a new program is made from."""

    seed: str
    lessons: Lessons
    samples: Sequence[Recipe] = ()
    known: Collection[str] = ()  # what the corpus has reached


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
    novelties: dict[str, Recipe] = field(default_factory=dict)
    has_failed: bool = False  # before its end, even if that raised no suspicion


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
        self.older = opened.enter_context(open_stack(orders.older)) if orders.older else None
        self.deadline = orders.deadline
        self.calls = 0
        testbed = self.stack.testbed
        is_virtual = testbed.device.info.kind == DeviceKind.VIRTUAL
        gpus = 2 if is_virtual else min(2, testbed.device.info.gpu_count)
        self.limits = Limits(gpus, is_virtual, is_rocm=testbed.runtime is not None)

    def try_out(self, playthrough: Playthrough, testbed: Testbed) -> Trial:
        self._mind_the_time()
        trial = try_out(testbed, playthrough.program(), playthrough.world.limits.gpus)
        self.calls += trial.calls
        return trial

    def observe(self, playthrough: Playthrough, testbed: Testbed) -> Observation:
        self._mind_the_time()
        return observe(testbed, playthrough.program(as_case=True), playthrough.world.limits.gpus)

    def explore(self, plan: Plan) -> Report:
        playthrough = generate(plan.seed, self.limits, plan.lessons, plan.samples)
        if not playthrough.recipe:
            return Report()
        trial = self.try_out(playthrough, impatient(self.stack.testbed, PATIENCE))
        if (last := trial.serial) is None:
            return Report(trouble=trial.trouble or str(trial.symptom or trial.lack))
        begun = [draft for serial, draft in playthrough.drafts.items() if serial <= last]
        passed = begun if trial.has_passed else begun[:-1]
        symptom, limits = trial.symptom, playthrough.world.limits
        suspicion = Suspicion(playthrough.recipe, limits, last, symptom.to_json()) if symptom else None
        if suspicion and plan.lessons.explains(suspicion.key, playthrough, last):
            suspicion = None
        return Report(
            self.calls,
            tuple(situation(draft, playthrough) for draft in begun),
            suspicion,
            playthrough.drafts[last].turn.name if trial.lack else None,
            trial.trouble,
            novelties=novelties(playthrough, passed, trial.requests, {*plan.known, *plan.lessons.reached}),
            has_failed=len(begun) < len(playthrough.drafts),
        )

    def investigate(self, suspicion: Suspicion, named: Collection[str] = ()) -> Report:
        found = investigate(suspicion, self, named)
        if isinstance(found, Suspicion):
            return Report(self.calls, suspicion=found)
        return Report(self.calls, discovery=found)

    def _mind_the_time(self) -> None:
        if monotonic() > self.deadline:
            raise _OutOfTime


Task = Plan | Suspicion
_hunters: list[_Hunter] = []  # this process's one


def start(parent: int) -> None:
    die_with(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the hunt ends us itself


def work(orders: Orders, task: Task) -> Report:
    if not _hunters:
        _hunters.append(_Hunter(orders))
        atexit.register(_hunters[0].close)
        # A program is many small objects that live as long as it does.
        gc.freeze()
        gc.set_threshold(100_000)
    hunter = _hunters[0]
    hunter.calls = 0
    try:
        return hunter.investigate(task, orders.named) if isinstance(task, Suspicion) else hunter.explore(task)
    except _OutOfTime:
        return Report(hunter.calls, is_cut_off=True)

"""Keeps the hunters busy until the time is up, and learns from what they report.

Tasks end in any order, but their reports are learnt from in the order in which the tasks were made, and each
program is made from what was known a fixed number of tasks earlier. So the programs follow from the seed and
the runtime's answers, and not from the number of cores or from timing.
"""

import multiprocessing
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from statistics import fmean
from time import monotonic

from hip_regress._hunt import hunter
from hip_regress._hunt.findings import Finding, Folder
from hip_regress._hunt.hunter import Orders, Plan, Report, Task
from hip_regress._hunt.investigation import Suspicion
from hip_regress._hunt.recipe import Recipe
from hip_regress._hunt.steering import Trap

_AHEAD = 64  # tasks; enough to keep the other hunters busy during an investigation
_PROGRAMS_FOR_A_LOOK = 3  # so that a hunt explores while it has failures to look into
_USUAL_LOOK_SECONDS = 15
_SAVE_SECONDS = 5
_SAMPLES = 24  # of the corpus, and of each source of sketches, for each program


@dataclass(eq=False)
class _Slot:
    task: Task
    started: float | None = None
    report: Report | None = None

    @cached_property
    def kind(self) -> str:
        return self.task.key.partition(", in ")[0] if isinstance(self.task, Suspicion) else ""

    @cached_property
    def is_avoided(self) -> bool:
        return isinstance(self.task, Suspicion) and self.task.suspect is not None


class Campaign:
    def __init__(
        self,
        folder: Folder,
        orders: Orders,
        on_finding: Callable[[Finding], None],
        on_tick: Callable[[], None],
        sketches: Sequence[Sequence[Recipe]] = (),  # by their source, so that a small one has its share
    ) -> None:
        self._sketches = sketches
        self._folder = folder
        self._orders = orders
        self._on_finding = on_finding
        self._on_tick = on_tick
        self._slots: deque[_Slot] = deque()
        self._backlog = list(map(_Slot, folder.state.open))  # investigations that have no place in line yet
        self._looked_at: Counter[str] = Counter()  # by the symptom
        self._awaited = {suspicion.key: suspicion for suspicion in folder.state.open}
        self._passed_over: dict[str, int] = {}
        self._looks: list[float] = []  # the seconds that each investigation took

    def run(self, hunters: int) -> None:
        running: dict[Future[Report], _Slot] = {}
        summary = self._folder.summary
        began, saved = monotonic() - summary.seconds, monotonic()
        allowed = self._orders.deadline - monotonic()
        try:
            with _pool(hunters) as pool:
                while True:
                    self._advance()
                    for slot in self._startable(hunters, allowed)[: hunters - len(running)]:
                        slot.started = monotonic()
                        named = frozenset(finding.known_as or "" for finding in summary.findings)
                        running[pool.submit(hunter.work, replace(self._orders, named=named), slot.task)] = (
                            slot
                        )
                    if not running:
                        break
                    for future in wait(running, 1, FIRST_COMPLETED).done:
                        self._take(running.pop(future), future.result())
                    summary.seconds = round(monotonic() - began, 1)
                    self._on_tick()
                    if monotonic() > saved + _SAVE_SECONDS:
                        self._folder.save()
                        saved = monotonic()
        finally:
            for slot in [*self._slots, *self._backlog]:
                if slot.report:
                    self._learn(slot.task, slot.report)
            self._folder.save()

    def _startable(self, hunters: int, allowed: float) -> list[_Slot]:
        """A failure that is not looked into leaves no verdict, so the end of the time is kept for those."""
        unheard = sum(bool(slot.report and slot.report.suspicion) for slot in self._slots)
        backlog = (len(self._folder.state.open) + unheard) / hunters
        looks = self._looks or [_USUAL_LOOK_SECONDS * bool(backlog)]
        needed = max(looks) + fmean(looks) * backlog
        left = self._orders.deadline - monotonic()
        if left > min(needed, allowed / 4):
            return [slot for slot in self._slots if slot.started is None]
        waiting = (slot for slot in (*self._slots, *self._backlog) if isinstance(slot.task, Suspicion))
        return [slot for slot in waiting if slot.started is None and left > 0]

    def _take(self, slot: _Slot, report: Report) -> None:
        """What need not wait for its turn."""
        summary = self._folder.summary
        summary.calls += report.calls
        if report.is_cut_off:
            return
        slot.report = report
        if not isinstance(slot.task, Suspicion):
            summary.programs += 1
        else:
            self._folder.state.open.remove(slot.task)
            self._looks.append(monotonic() - (slot.started or 0))
            if report.suspicion:
                self._folder.state.open.append(report.suspicion)
            summary.unconfirmed += not (report.discovery or report.suspicion)
        if report.trouble:
            reason = re.sub(r"0x[0-9a-f]+|\d+(\.\d+)?( [KMG]iB)?", "N", report.trouble)
            summary.without_verdict[reason] = summary.without_verdict.get(reason, 0) + 1
        if report.discovery and report.discovery.is_old:
            summary.not_new = sorted({*summary.not_new, report.discovery.cause})
        elif report.discovery and (finding := self._folder.add(report.discovery)):
            self._on_finding(finding)

    def _advance(self) -> None:
        """A hunt starts with a shorter queue, so that its first lessons take effect soon."""
        state = self._folder.state
        while True:
            while len(self._slots) < min(_AHEAD, 32 + state.drawn // 16):
                self._slots.append(_Slot(self._plan(f"{self._folder.summary.seed} {state.drawn}")))
                state.drawn += 1
                if self._backlog and state.drawn % _PROGRAMS_FOR_A_LOOK == 0:
                    self._slots.append(self._next_look())
            if not (report := self._slots[0].report):
                return
            self._learn(self._slots.popleft().task, report)

    def _next_look(self) -> _Slot:
        """A symptom that was looked into before is likely to be the same bug, reached by another move.

        Among equals, one that programs cannot yet steer round goes first.
        """
        slot = min(self._backlog, key=lambda slot: (self._looked_at[slot.kind], slot.is_avoided))
        self._backlog.remove(slot)
        self._looked_at[slot.kind] += 1
        return slot

    def _plan(self, seed: str) -> Plan:
        random, corpus = Random(f"samples {seed}"), self._folder.corpus
        sketches = [one for source in self._sketches if source for one in random.choices(source, k=_SAMPLES)]
        samples = [*corpus.samples(random, _SAMPLES), *sketches]
        lessons = self._folder.state.lessons.copy()
        # Until a failure's own trap is known, programs do without its move.
        for suspicion in self._awaited.values():
            if move := suspicion.suspect:
                lessons.add_trap("unexplored", Trap((move.name,), {}, {}))
        return Plan(seed, lessons, samples, tuple(corpus.recipes))

    def _learn(self, task: Task, report: Report) -> None:
        state = self._folder.state
        state.lessons.add_reached(report.reached)
        self._folder.corpus.add(report.novelties)
        if isinstance(task, Plan):
            state.lessons.add_ending(report.has_failed)
        if report.lacking:
            state.lessons.add_trap("unsupported", Trap((report.lacking,), {}, {}))
        if isinstance(task, Suspicion) and report.suspicion:  # It has come only part of the way.
            self._awaited.pop(task.key, None)
            self._awaited[report.suspicion.key] = report.suspicion
            self._backlog.append(_Slot(report.suspicion))
            return
        if report.suspicion and self._is_worth_a_look(report.suspicion.key):
            self._awaited[report.suspicion.key] = report.suspicion
            state.open.append(replace(report.suspicion, is_stubborn=report.suspicion.key in state.fruitless))
            self._backlog.append(_Slot(state.open[-1]))
        if isinstance(task, Suspicion):
            self._awaited.pop(task.key, None)
            found, before = report.discovery, dict(state.lessons.traps)
            if found and found.trap:
                state.lessons.add_trap(found.cause, found.trap)
            if state.lessons.traps == before:
                state.fruitless[task.key] = state.fruitless.get(task.key, 0) + 1

    def _is_worth_a_look(self, key: str) -> bool:
        """Each look at a kind of failure that teaches nothing doubles the wait for the next."""
        if key in self._awaited:
            return False
        passed_over = self._passed_over.pop(key, 0)
        if passed_over + 1 >= 2 ** self._folder.state.fruitless.get(key, 0):
            return True
        self._passed_over[key] = passed_over + 1
        return False


@contextmanager
def _pool(hunters: int) -> Iterator[ProcessPoolExecutor]:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(hunters, context, hunter.start, (os.getpid(),)) as pool:
        try:
            yield pool
        except BaseException:
            for process in multiprocessing.active_children():
                process.kill()  # its janitor clears up
            raise

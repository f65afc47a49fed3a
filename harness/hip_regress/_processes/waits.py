"""Checks whether a call waits for held work, by whether its return follows the opening of the gate.

A call that returns while the gate is shut did not wait, and that is certain. A call that stands still may be
waiting, or only slow. So a first run opens the gate at once and times the block, and a second run keeps the
gate shut for several times as long. A slow call then returns by itself, and one that waits does not.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from time import monotonic

from hip_regress._calls.ledger import tracked
from hip_regress._calls.symptoms import Failure, Wrong
from hip_regress._errors import HarnessError
from hip_regress._processes.child import Child
from hip_regress._processes.supervisor import Alarm, Supervisor
from hip_regress._wire import gates

_FIRST_PATIENCE = 1 / 50  # of the hang deadline
_MARGIN = 4
_PATIENCE_AT_THE_END = 1 / 10

# The seconds that each block took whose gate a first run opened, by the block's place in the case.
Timings = Mapping[int, float]


class StillBusy(Exception):
    """A worker's call stands still after the case is over."""


class HeldGate(int):
    """What `hold` returns: the gate's address in the worker that holds it."""

    holder: str
    path: str
    is_open = False

    def open_from_outside(self) -> None:
        self.is_open = True
        gates.open_from_outside(self.path)

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


@dataclass(frozen=True, eq=False)
class _Block:
    child: Child
    gate: HeldGate
    must_wait: bool
    patience: float


class Waits:
    """One run's checks. `earlier` comes from the first run, and is None in that run itself."""

    def __init__(self, supervisor: Supervisor, earlier: Timings | None, ready: Callable[[], str]) -> None:
        self.timings: dict[int, float] = {}  # if there are any, this run has decided nothing
        self._supervisor = supervisor
        self._earlier = earlier
        self._ready = ready  # waits for the workers, and names their last step
        self._count = 0
        self._blocks: list[_Block] = []
        self._gates: list[HeldGate] = []
        self._is_winding_up = False

    def add_gate(self, address: int, holder: str, path: str) -> HeldGate:
        gate = HeldGate(address)
        gate.holder, gate.path = holder, path
        self._gates.append(gate)
        return gate

    def check(self, child: Child, gate: object, must_wait: bool) -> AbstractContextManager[None]:
        name = "waits_for()" if must_wait else "does_not_wait_for()"
        # An error code is a return like any other, so only a check that awaits a wait needs its end.
        return tracked(name, partial(self._checking, child, gate, must_wait), judges_at_end=must_wait)

    @contextmanager
    def winding_up(self, holders: Collection[str]) -> Iterator[None]:
        """Opens these workers' gates. A call in the block that still stands still soon raises StillBusy.

        A failed worker's stay shut: the work behind them may use memory that is gone, and fault the GPU.
        """
        for gate in self._gates:
            if gate.holder in holders and not gate.is_open:
                gate.open_from_outside()
        self._is_winding_up = True
        try:
            yield
        finally:
            self._is_winding_up = False

    @contextmanager
    def _checking(self, child: Child, gate: object, must_wait: bool) -> Iterator[None]:
        if not isinstance(gate, HeldGate):
            raise HarnessError(f"{gate!r} is not a gate; give what a worker's hold(stream) returned")
        if gate.is_open:
            raise HarnessError("the gate is already open, so nothing can wait for it; hold the stream again")
        if must_wait and any(block.must_wait for block in self._blocks):
            raise HarnessError("one waits_for cannot be inside another; check one gate at a time")
        self._ready()
        place, self._count = self._count, self._count + 1
        block = _Block(child, gate, must_wait, self._patience(place))
        self._blocks.append(block)
        start = monotonic()
        try:
            yield
        finally:
            self._blocks.remove(block)
            if gate.is_open and self._earlier is None:
                self.timings[place] = monotonic() - start
        step = self._ready()
        if must_wait and not gate.is_open:
            got = "a return while the stream was still held"
            raise Failure(Wrong(step, expected="a wait", got=got, process=child.name))

    def release(self, gate: HeldGate) -> None:
        """The case itself opens the gate."""
        if any(block.gate is gate for block in self._blocks):
            raise HarnessError("a gate is released inside the check of it; release it after the block")
        gate.is_open = True

    def alarm(self, child: Child) -> Alarm | None:
        """What to do if the call that `child` is in stands still."""
        if self._is_winding_up:
            return Alarm(self._supervisor.deadline * _PATIENCE_AT_THE_END, _give_up)
        blocks = [block for block in self._blocks if block.child is child and not block.gate.is_open]
        if not blocks:
            return None
        # A call that should wait for one gate and not for another is given the first.
        block = min(blocks, key=lambda block: (not block.must_wait, block.patience))
        return Alarm(block.patience, lambda: self._stands_still(block))

    def _patience(self, place: int) -> float:
        if self._earlier is None:
            return self._supervisor.deadline * _FIRST_PATIENCE
        return self._earlier.get(place, math.inf) * _MARGIN

    def _stands_still(self, block: _Block) -> None:
        if self._earlier is not None and not block.must_wait:
            self._supervisor.note(block.child.name, f"waits for the stream that {block.gate.holder} holds")
            raise block.child.hang()
        self._supervisor.note(block.child.name, f"stands still, so {block.gate.holder}'s gate is opened")
        block.gate.open_from_outside()


def _give_up() -> None:
    raise StillBusy

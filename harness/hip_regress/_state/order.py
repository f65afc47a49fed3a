"""What is ordered before what. Each piece of work on a stream has a number, counted from 1."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from hip_regress._calls.call import Call

Clock = dict["Queue", int]  # for each stream, the last piece of its work that is meant
_TIMED = 64  # of a stream's latest pieces, so that a wait on another thread is not credited with later ones


@dataclass(eq=False, slots=True)
class Queue:
    """The work of one stream."""

    is_blocking: bool = True  # it waits for its device's null stream, which waits for it
    clock: Clock = field(default_factory=dict)  # its last piece, and all that comes before that
    done: int = 0  # the last piece that the host knows to be complete
    told: int = 0  # the last that it may know to be, by a flag, a host function or a call that may wait
    gated: int = 0  # the last piece that waits for the program, as a host function may
    gated_by: Call | None = None
    _queued_ns: deque[int] = field(default_factory=lambda: deque(maxlen=_TIMED))

    @property
    def last(self) -> int:
        return self.clock.get(self, self.done)

    @property
    def may_be_held(self) -> bool:
        """Whether its work may be waiting for the program, and not only for the GPU."""
        return may_be_held(self.clock)

    def add(self, time_ns: int, *earlier: Clock) -> None:
        number = self.last + 1
        for clock in earlier:
            merge(self.clock, clock)
        self.clock[self] = number
        self._queued_ns.append(time_ns)

    def finish(self, began_ns: int) -> None:
        """A wait for it has ended, which began at that time."""
        later = sum(time > began_ns for time in self._queued_ns) if began_ns else 0
        finish({self: self.last - later} if later else self.clock)
        if later:  # nothing says which of the other streams' work came before the wait
            tell({**self.clock, self: 0})


class Piece(NamedTuple):
    """One piece of work, and the call that queued it."""

    queue: Queue
    number: int
    call: Call

    @property
    def may_be_done(self) -> bool:
        return self.number <= self.queue.done or self.number <= self.queue.told


def merge(clock: Clock, other: Clock) -> None:
    """What is complete is forgotten, so that a clock does not grow with a program's life."""
    clock |= {queue: number for queue, number in other.items() if number > clock.get(queue, 0)}
    for queue in [queue for queue, number in clock.items() if number <= queue.done]:
        del clock[queue]


def finish(clock: Clock) -> None:
    for queue, number in clock.items():
        queue.done = max(queue.done, number)


def tell(clock: Clock) -> None:
    for queue, number in clock.items():
        if number > queue.told:
            queue.told = number


def is_finished(clock: Clock) -> bool:
    return all(number <= queue.done for queue, number in clock.items())


def may_be_held(clock: Clock) -> bool:
    return any(queue.done < queue.gated <= number for queue, number in clock.items())


def comes_after_any(clock: Clock, other: Clock) -> bool:
    """Whether it comes after a part of the other that is not complete."""
    return any(queue.done < number <= clock.get(queue, 0) for queue, number in other.items())

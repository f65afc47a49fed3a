"""The memory that a card owes a program, by the calls that gave it back, and when that becomes a leak."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hip_regress._calls.call import Call
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import family_of, function_named
from hip_regress._diagnose.setbacks import is_work
from hip_regress._units import MiB

SMALLEST_LEAK = 32 * MiB  # the runtime's own pools move by a few MiB
_LASTING = 0.7  # seconds of the program's own time, after which a leak counts whatever it does
_MOST_DEBTS, _MOST_LEAKS, _MOST_GIVERS = 512, 16, 64

_Cause = tuple[str, str | None]  # the function that gave the memory back, and the test


@dataclass(eq=False)
class Debt:
    amount: int
    givers: tuple[Call, ...]  # that gave the memory back, in order
    since: float
    held: int  # by the program, at that time
    used: int
    age: float = 0.0  # the seconds for which the program has run since
    is_left_behind: bool = False  # by its thread, which has turned to something else

    @property
    def cause(self) -> _Cause:
        return cause_of(self.givers[-1])


def cause_of(giver: Call) -> _Cause:
    return giver.function, giver.origin.test


class Debts:
    def __init__(self, deadline: float) -> None:
        """The driver may take `deadline` seconds to free memory."""
        self.total = 0
        self._deadline = deadline
        self._standing: list[Debt] = []
        self._recent: list[Debt] = []  # whose threads may still be cleaning up
        self._leaks: dict[_Cause, Debt] = {}  # each at its largest
        self._whole: Debt | None = None

    @property
    def leaks(self) -> list[Debt]:
        """Small ones that add up to a leak are given as one."""
        return list(self._leaks.values()) or ([self._whole] if self._whole else [])

    def add(self, debt: Debt) -> None:
        self.total += debt.amount
        self._standing.append(debt)
        self._recent.append(debt)
        if len(self._standing) > _MOST_DEBTS:
            oldest = self._standing.pop(0)
            self._standing[0].amount += oldest.amount

    def pay(self, amount: int) -> None:
        """A late free is the likeliest reason for a fall, so the latest debts go first."""
        self.total -= amount
        while amount:
            part = min(amount, self._standing[-1].amount)
            amount, self._standing[-1].amount = amount - part, self._standing[-1].amount - part
            if not self._standing[-1].amount:
                self._standing.pop()

    def note(self, call: Call) -> None:
        """Memory may go only with the last call of a clean-up, so it is due once the thread does more."""
        if not self._recent:
            return
        looks = family_of(call.function) == "hipMemGetInfo"
        for debt in self._recent if looks or is_work(call.function) else ():
            giver = debt.givers[-1]
            # What a pool keeps beyond a wait serves its next allocation.
            is_due = looks or function_named(giver.function).verbs != {Verb.FINISHES}
            debt.is_left_behind |= is_due and (giver.process, giver.thread) == (call.process, call.thread)

    def has(self, cause: _Cause, now: float) -> bool:
        return any(debt.cause == cause and now - debt.since >= self._deadline for debt in self._standing)

    def is_undecided(self, now: float) -> bool:
        return self.total >= SMALLEST_LEAK and now - self._standing[-1].since < self._deadline

    def judge(self, now: float, has_run_for: float = 0, is_last_chance: bool = False) -> None:
        """They all stood at that time. `has_run_for` counts from the last judgement."""
        for debt in self._recent:
            debt.age += has_run_for
            debt.is_left_behind |= debt.age >= _LASTING
        self._recent = [debt for debt in self._recent if debt.amount and not debt.is_left_behind]
        due = [
            debt
            for debt in self._standing
            if now - debt.since >= self._deadline and (debt.is_left_behind or is_last_chance)
        ]
        if sum(debt.amount for debt in due) < SMALLEST_LEAK:
            return
        self._whole = _larger(self._whole, _joined(due))
        by_cause: defaultdict[_Cause, list[Debt]] = defaultdict(list)
        for debt in due:
            by_cause[debt.cause].append(debt)
        for cause, debts in by_cause.items():
            leak = _joined(debts)
            if leak.amount >= SMALLEST_LEAK and (cause in self._leaks or len(self._leaks) < _MOST_LEAKS):
                self._leaks[cause] = _larger(self._leaks.get(cause), leak)


def _joined(debts: Sequence[Debt]) -> Debt:
    givers = [giver for debt in debts[-_MOST_GIVERS:] for giver in debt.givers][-_MOST_GIVERS:]
    return replace(debts[-1], amount=sum(debt.amount for debt in debts), givers=tuple(givers))


def _larger(earlier: Debt | None, later: Debt) -> Debt:
    return earlier if earlier and earlier.amount >= later.amount else later

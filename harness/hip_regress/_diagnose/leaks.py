"""Finds memory that a program gave back and the device did not.

The runtime takes memory for its own needs, so use beyond what the program holds proves nothing. A shortfall
counts only between two readings with no call between them that may take memory. A later fall undoes it.
"""

from collections import Counter
from collections.abc import Callable
from time import monotonic, sleep

from hip_regress._calls.call import Call
from hip_regress._diagnose.debts import SMALLEST_LEAK, Debt, Debts, cause_of
from hip_regress._diagnose.holdings import Holdings, Share

# A program waits for memory that then does not come back for this many seconds, and this share of its time.
_MOST_WAITING, _SHARE_OF_WAITING = 2.0, 0.1
_LONGEST_GAP = 0.2  # Of a longer one before a pause, the program may have spent the rest waiting for us.


class Leaks:
    """On one card, whose use `read` gives."""

    def __init__(
        self, holdings: Holdings, share: Share, read: Callable[[], int], free_deadline: float
    ) -> None:
        self.share, self.debts = share, Debts(free_deadline)
        self.measured = 0  # of the bytes that were given back
        self.most_held = 0  # by the program, at any reading
        self.highest_rise = 0  # of the reading, since the start
        self._holdings, self._read, self._deadline = holdings, read, free_deadline
        self._idle = self._beyond = read()  # beyond what the program holds
        self._given_back = self._given_by_calls = self._calls = 0
        # It is negative while the device has less than the program holds, as when a pool releases early.
        self._owed = 0
        self._start = self._last_reading = monotonic()
        self._waited = self._waited_in_vain = 0.0
        self._lag = 0.0  # the longest that the driver was seen to take

    def add(self, used: int, only_gave_back: bool, is_paused: bool = False) -> None:
        """A reading at which no call that moves memory was under way."""
        if self._holdings.calls == self._calls + 1:
            self._holdings.charge_to_last_call(self.share, used - self.share.held - self._beyond)
        had_calls, self._calls = self._calls != self._holdings.calls, self._holdings.calls
        held, waited, self._waited = self.share.held, self._waited, 0.0
        change, self._beyond = used - held - self._beyond, used - held
        given, self._given_back = self.share.given_back - self._given_back, self.share.given_back
        self.highest_rise = max(self.highest_rise, used - self._idle)
        self.most_held = max(self.most_held, held)
        by_calls, self._given_by_calls = (
            self.share.given_by_calls - self._given_by_calls,
            self.share.given_by_calls,
        )
        # Where memory was taken too, a rise proves nothing, but what no rise leaves room for has come back.
        self.measured += given if only_gave_back else max(0, by_calls - abs(change))
        owed = self._owed + min(change, given)
        if not only_gave_back or change <= given // 8:
            owed = min(owed, max(self._owed, 0))
        if not had_calls and owed < self._owed:  # such as the overhead of a process that ends
            owed = max(owed, min(self._owed, -self._holdings.may_be_free(self.share)))
        self._owed = max(-held, min(owed, self._beyond - self._idle))
        growth, now = max(self._owed, 0) - self.debts.total, monotonic()
        gap, self._last_reading = now - self._last_reading - waited, now
        gap = min(gap, _LONGEST_GAP) if is_paused else gap
        if growth > 0:
            givers = self._likely_givers(growth)
            age = min(gap, now - waited - givers[-1].end_ns / 1e9)
            self.debts.add(Debt(growth, givers, now - waited, held, used, age=age - gap))
        else:
            self.debts.pay(-growth)
        self.share.givers.clear()
        self.debts.judge(now, gap)

    def _likely_givers(self, missing: int) -> tuple[Call, ...]:
        """One reading may follow many calls. These are of the function that gave back about that much."""
        givers = self.share.givers or [(self.share.last_giver, missing)]
        totals: Counter[str] = Counter()
        for call, size in givers:
            totals[call.function] += size
        amounts = [*totals.items(), *((call.function, size) for call, size in givers)]
        function, _ = min(amounts, key=lambda pair: abs(pair[1] - missing))
        return tuple({id(call): call for call, _ in givers if call.function == function}.values())

    def allow(self, overhead: int) -> None:
        self._beyond += max(0, overhead)

    def wait_for_device(self, used: int) -> int:
        """Drivers free late. The program waits too, lest what it takes next should hide the fall."""
        given = self.share.given_back - self._given_back
        enough = self._beyond + self.share.held + max(given // 8, SMALLEST_LEAK // 4) - min(self._owed, 0)
        if not given or used <= enough:
            return used
        start, patience = monotonic(), self._deadline if self._may_wait_in_vain() else 3 * self._lag
        while used > enough and monotonic() - start < patience:
            sleep(0.005)
            used = self._read()
        if used > enough:
            self._waited = monotonic() - start
            self._waited_in_vain += self._waited
        else:
            self._lag = max(self._lag, monotonic() - start)
        return used

    def _may_wait_in_vain(self) -> bool:
        now = monotonic()
        allowed = _MOST_WAITING + _SHARE_OF_WAITING * (now - self._start)
        return self._waited_in_vain < allowed and not self.debts.has(cause_of(self.share.last_giver), now)

    @property
    def is_short(self) -> bool:
        return self.debts.total >= SMALLEST_LEAK

    @property
    def is_undecided(self) -> bool:
        """Memory is missing, and the driver may still free it."""
        return self.debts.is_undecided(monotonic())

    @property
    def is_exact(self) -> bool:
        """Every free was measured, and none may be hidden in a cache."""
        return self.measured >= self.share.given_by_calls and not self._holdings.may_be_free(self.share)

    def conclude(self) -> None:
        """Call it before a process's end is counted, since that frees whatever had leaked in it."""
        self.debts.judge(monotonic(), is_last_chance=True)

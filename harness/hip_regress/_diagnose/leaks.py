"""Finds memory that a program gave back and the device did not.

The runtime takes memory for its own needs, so use beyond what the program holds proves nothing. A shortfall
counts only between two readings with no call between them that may take memory. A later fall undoes it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic, sleep

from hip_regress._calls.call import Call
from hip_regress._diagnose.holdings import Holdings, Share
from hip_regress._units import MiB

SMALLEST_LEAK = 32 * MiB  # the runtime's own pools move by a few MiB
_LASTING = 5.0  # seconds after which a leak counts even if the memory comes back in the end


@dataclass(frozen=True)
class Shortfall:
    amount: int
    giver: Call  # that gave the memory back
    held: int  # by the program, at that time
    used: int


class Leaks:
    """On one card, whose use `read` gives."""

    def __init__(
        self, holdings: Holdings, share: Share, read: Callable[[], int], free_deadline: float
    ) -> None:
        self.share = share
        self.found: Shortfall | None = None
        self.measured = 0  # of the bytes that were given back
        self.most_held = 0  # by the program, at any reading
        self.highest_rise = 0  # of the reading, since the start
        self._holdings, self._read, self._deadline = holdings, read, free_deadline
        self._idle = self._beyond = read()  # beyond what the program holds
        self._given_back = self._calls = 0
        # It is negative while the device has less than the program holds, as when a pool releases early.
        self._owed = 0
        self._standing: Shortfall | None = None
        self._since = self._waited = 0.0
        self._lag = 0.0  # the longest that the driver was seen to take
        self._has_waited_in_vain = False

    def add(self, used: int, only_gave_back: bool) -> None:
        """A reading at which no call that moves memory was under way."""
        if self._holdings.calls == self._calls + 1:
            self._holdings.charge_to_last_call(self.share, used - self.share.held - self._beyond)
        had_calls, self._calls = self._calls != self._holdings.calls, self._holdings.calls
        held, waited, self._waited = self.share.held, self._waited, 0.0
        change, self._beyond = used - held - self._beyond, used - held
        given, self._given_back = self.share.given_back - self._given_back, self.share.given_back
        self.highest_rise = max(self.highest_rise, used - self._idle)
        self.most_held = max(self.most_held, held)
        self.measured += given if only_gave_back else 0
        owed = self._owed + min(change, given)
        if not only_gave_back or change <= given // 8:
            owed = min(owed, max(self._owed, 0))
        if not had_calls and owed < self._owed:  # such as the overhead of a process that ends
            owed = max(owed, min(self._owed, -self._holdings.may_be_free(self.share)))
        grew = owed > self._owed
        self._owed = max(-held, min(owed, self._beyond - self._idle))
        if self._owed < SMALLEST_LEAK:
            self._standing = None
            return
        if not self._standing:
            self._since = monotonic() - waited
        earlier = None if grew else self._standing
        giver = earlier.giver if earlier else self.share.last_giver
        self._standing = Shortfall(self._owed, giver, held, used)
        self.conclude(after=max(_LASTING, self._deadline))

    def allow(self, overhead: int) -> None:
        self._beyond += max(0, overhead)

    def wait_for_device(self, used: int) -> int:
        """Drivers free late. The program waits too, lest what it takes next should hide the fall."""
        given = self.share.given_back - self._given_back
        enough = self._beyond + self.share.held + max(given // 8, SMALLEST_LEAK // 4) - min(self._owed, 0)
        if not given or used <= enough:
            return used
        start, patience = monotonic(), 3 * self._lag if self._has_waited_in_vain else self._deadline
        while used > enough and monotonic() - start < patience:
            sleep(0.005)
            used = self._read()
        if used > enough:
            self._has_waited_in_vain, self._waited = True, monotonic() - start
        else:
            self._lag = max(self._lag, monotonic() - start)
        return used

    @property
    def is_short(self) -> bool:
        return self._standing is not None

    @property
    def is_undecided(self) -> bool:
        """Memory is missing, and the driver may still free it."""
        return bool(self._standing and not self.found and monotonic() - self._since < self._deadline)

    def conclude(self, after: float | None = None) -> None:
        """Call it before a process's end is counted, since that frees whatever had leaked in it."""
        if not self._standing or (self.found and self.found.amount >= self._standing.amount):
            return
        if monotonic() - self._since >= (self._deadline if after is None else after) or (
            after is None and self.found
        ):
            self.found = self._standing

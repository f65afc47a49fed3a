"""Takes the readings of VRAM use from which `leaks` judges, and sees to it that each means something."""

import contextlib
from collections.abc import Callable, Collection, Set
from time import monotonic, sleep

from hip_regress._devices.base import Lease
from hip_regress._diagnose.board import ROLES, Board, Role
from hip_regress._diagnose.holdings import Holdings
from hip_regress._diagnose.leaks import Leaks, Shortfall
from hip_regress._errors import HarnessError
from hip_regress._session.meter import Meter
from hip_regress._wire.leftovers import is_alive

_INTERVAL = 0.1
_PAUSES, _PAUSE_SECONDS = 256, 2.0  # that one function may take for readings at a stretch


class Gauge:
    """`living` are the processes that use HIP, and `catch_up` brings `holdings` up to date."""

    def __init__(
        self, board: Board, lease: Lease, free_deadline: float, living: Set[int], catch_up: Callable[[], None]
    ) -> None:
        self.holdings = Holdings()
        self.meter = Meter(lease.probe, sleep)
        self.trouble = ""  # why no leak can be told
        self.family: Collection[int] = ()  # all the program's processes
        self._board, self._lease, self._living, self._catch_up = board, lease, living, catch_up
        start = monotonic()
        self._leaks = Leaks(self.holdings, self.meter.read, free_deadline)
        # A slow probe is asked seldom.
        self._seconds = monotonic() - start
        self._most_pauses = self._pauses_for_close = max(4, min(_PAUSES, int(_PAUSE_SECONDS / self._seconds)))
        board.allow_pauses(self._most_pauses, self._most_pauses)
        self._next_reading = 0.0
        self._mixed = False  # since the last reading that counted, memory may have been taken too
        self._before_overhead: tuple[object, int] = (None, 0)

    @property
    def leak(self) -> Shortfall | None:
        return None if self.trouble else self._leaks.found

    def look(self, is_paused: bool) -> None:
        """`is_paused` if a thread waits for this reading."""
        is_due = monotonic() >= self._next_reading
        if is_due:
            self._next_reading = monotonic() + max(_INTERVAL, 50 * self._seconds)
            self._board.allow_pauses(1, self._most_pauses)
        if is_due or is_paused:
            self._measure(is_paused)

    def admit(self) -> None:
        self._mixed = True

    def end(self, pid: int) -> None:
        self._conclude()
        self.holdings.end(pid)
        self._mixed = True

    def settle(self) -> None:
        """A process is about to end, so this is the driver's last chance."""
        self._measure(is_paused=True)
        while not self.trouble and self._living and self._leaks.is_undecided:
            sleep(0.01)
            self._measure(is_paused=False)
        self._conclude()

    def note_overhead(self, thread: int, has_ended: bool) -> None:
        """A free may be the first call that needs a queue, and a queue takes much memory."""
        state, earlier = (thread, self.holdings.calls, len(self._living)), self._before_overhead
        with contextlib.suppress(HarnessError):  # the next reading reports it
            self._before_overhead = state, self.meter.read()
        if has_ended and earlier[0] == state:
            self._leaks.allow(self._before_overhead[1] - earlier[1])
        self._mixed |= self._is_moving_memory(but=thread) or (has_ended and earlier[0] != state)

    def _conclude(self) -> None:
        self._leaks.conclude()
        if self.leak and (others := self._lease.other_jobs(frozenset({*self._living, *self.family}))):
            self.trouble = f"the GPU is in use by {', '.join(others)}"

    def _measure(self, is_paused: bool) -> None:
        header, holdings = self._board.header, self.holdings
        header.gave = 0
        if header.took:
            header.took, self._mixed = 0, True
        if self.trouble:
            return
        self._catch_up()
        if holdings.only_in_descriptors:
            holdings.look_at_descriptors({*self._living, *self.family})
        before = holdings.held, holdings.given_back
        try:
            used = self.meter.read()
            if is_paused and not self._mixed and not self._is_moving_memory():
                used = self._leaks.wait_for_device(used)
        except HarnessError as error:
            self.trouble = str(error)
            return
        is_still = not self._is_moving_memory() and all(map(is_alive, self._living))
        self._catch_up()
        self._mixed |= bool(header.took)
        if is_still and before == (holdings.held, holdings.given_back):
            self._leaks.add(used, only_gave_back=not self._mixed)
            self._mixed = False
        if holdings.only_in_descriptors and self._pauses_for_close:  # close() is no call that we follow
            self._pauses_for_close -= 1
            header.gave = 1

    def _is_moving_memory(self, but: int = 0) -> bool:
        calls = (each for each in self._board.threads() if each.code is None and each.thread != but)
        return any(
            each.pid in self._living and not ROLES.get(each.function, 0) & Role.QUIET for each in calls
        )

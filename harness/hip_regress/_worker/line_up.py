"""Sets a race's threads off together from the point that matters, as LTP's tst_fzsync does.

They meet, and then each sleeps until a common moment plus a random delay, so that their next calls overlap in
ever new ways. LTP spins through the delay. We sleep, because on one core only a thread that wakes can
interrupt another in the middle of a call. `_export/support/threads.inc` has a shorter form in C++.
"""

import random
import threading
from time import monotonic, sleep

from hip_regress._wire import libc

_TIME_TO_LIE_DOWN = 40e-6  # seconds, for each thread
_LONGEST_DELAYS = (25e-6, 50e-6, 100e-6, 200e-6, 400e-6, 800e-6)  # in turn, to suit calls of any length
_SHORTEST_SLICE_NS = 100_000


class LineUp:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._waiting = 0
        self._meetings = 0
        self._start = 0.0
        self._all_here = threading.Condition()
        self._random = random.Random()  # the body may have seeded the module's own

    def wait(self) -> None:
        with self._all_here:
            meeting = self._meetings
            self._waiting += 1
            self._release_if_complete()
            self._all_here.wait_for(lambda: self._meetings > meeting)
        delay = self._random.uniform(0, _LONGEST_DELAYS[meeting % len(_LONGEST_DELAYS)])
        libc.wake_punctually()
        # Since Linux 6.12, a thread that wakes interrupts one with a longer slice.
        libc.set_time_slice(_SHORTEST_SLICE_NS)
        sleep(max(0, self._start - monotonic()) + delay)  # on busy cores the moment may have passed
        libc.set_time_slice(0)

    def leave(self) -> None:
        """The others no longer wait for this thread."""
        with self._all_here:
            self._threads -= 1
            self._release_if_complete()

    def _release_if_complete(self) -> None:
        if self._waiting >= self._threads:
            self._start = monotonic() + self._threads * _TIME_TO_LIE_DOWN
            self._waiting = 0
            self._meetings += 1
            self._all_here.notify_all()

"""Tells hung from slow: counts only the time in which the processes could have made progress."""

from collections.abc import Iterable
from time import monotonic

from hip_regress._processes.threads import ThreadState, read_threads

# A longer gap between two looks means that we were not running either: a suspended machine, say.
_LONGEST_LOOK = 0.5


class StallClock:
    def __init__(self) -> None:
        self.seconds = 0.0
        self.busy_seconds = 0.0  # of those, while some thread was computing or spinning
        self.stopped_seconds = 0.0  # of those, while some process was suspended
        self._looked_at = monotonic()
        self._progress: object = None
        self._threads: dict[int, ThreadState] = {}

    def look(self, progress: object, pids: Iterable[int]) -> None:
        now = monotonic()
        elapsed, self._looked_at = min(now - self._looked_at, _LONGEST_LOOK), now
        if progress != self._progress:
            self._progress, self._threads = progress, {}
            self.seconds = self.busy_seconds = self.stopped_seconds = 0.0
            return
        before, self._threads = self._threads, {i: t for pid in pids for i, t in read_threads(pid).items()}
        pairs = [(before[i], thread) for i, thread in self._threads.items() if i in before]
        if any(new.disk_faults > old.disk_faults for old, new in pairs):
            return  # still paging its libraries in
        starved = max((new.starved_seconds - old.starved_seconds for old, new in pairs), default=0.0)
        # The kernel books a wait when it ends, so this may be negative: it repays earlier looks.
        fair = max(elapsed - starved, -self.seconds)
        self.seconds += fair
        if sum(new.cpu_seconds - old.cpu_seconds for old, new in pairs) > fair / 2:
            self.busy_seconds += fair
        if any(thread.state in "Tt" for thread in self._threads.values()):
            self.stopped_seconds += fair

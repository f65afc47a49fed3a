"""Tells that a program's processes all wait for each other, in no HIP call.

One that waits for a signal, for a lock or for the world outside may be idle on purpose, so it is left alone.
"""

from collections.abc import Collection
from time import monotonic, monotonic_ns

from hip_regress._diagnose.activity import Activity
from hip_regress._diagnose.frames import is_runtimes_own
from hip_regress._diagnose.sleepers import Channels, Sleepers
from hip_regress._processes.backtraces import ProcessView, look_into

_INTERVAL = 0.5
_MOST_PROCESSES = 16  # Each takes a reader of its own.


class Standstill:
    def __init__(self, activity: Activity, deadline: float) -> None:
        self.views: dict[int, ProcessView] = {}  # once it is certain
        self._sleepers, self._deadline, self._activity = Sleepers(activity.queues), deadline, activity
        self._since_ns, self._next_look = 0, monotonic() + _INTERVAL
        self._wakeful: set[int] = set()

    def look(self, pids: Collection[int]) -> None:
        if monotonic() < self._next_look:
            return
        self._next_look, channels = monotonic() + min(_INTERVAL, self._deadline / 2), Channels()
        # A process may wait on a pipe of its own for a signal.
        wait_for_others = (channels.waits_for(set(pids) - {pid}, pid, pid) for pid in pids)
        if not 1 < len(pids) <= _MOST_PROCESSES or not all(wait_for_others):
            self._since_ns = 0
            return
        wakeful = self._sleepers.find_wakeful(pids)
        rests = self._since_ns and self._activity.gpu_works(pids, self._since_ns) is False
        if not rests or wakeful & set(pids):
            self._since_ns, self._wakeful = monotonic_ns(), set()
            return
        self._wakeful |= wakeful
        if (monotonic_ns() - self._since_ns) / 1e9 < self._deadline:
            return
        views = look_into(sorted(pids))
        stacks = {id: thread.frames for view in views.values() for id, thread in view.threads.items()}
        if all(is_runtimes_own(stacks.get(thread, [])) for thread in self._wakeful):
            self.views = views
        # A thread of the program's is at work, and taking the stacks disturbs it.
        self._since_ns, self._deadline = 0, 2 * self._deadline

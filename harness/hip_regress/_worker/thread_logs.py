"""Gives each thread of a worker a part of the call log, for as long as the thread lives."""

import heapq
import os
import threading

from hip_regress._wire.call_log import MAX_THREADS, CallLog, ThreadLog


class ThreadLogs:
    """The thread that makes it gets number 0."""

    def __init__(self, log: CallLog) -> None:
        self._log = log
        self._free = list(range(MAX_THREADS))  # a heap
        self._held = threading.local()
        self.mine()

    def mine(self) -> ThreadLog:
        if not hasattr(self._held, "loan"):
            self.adopt(self.reserve())
        loan: _Loan = self._held.loan
        return loan.log

    def reserve(self) -> ThreadLog | None:
        """For a thread that is yet to start. None if all are taken."""
        try:
            return self._log.thread(heapq.heappop(self._free))
        except IndexError:
            return None

    def adopt(self, reserved: ThreadLog | None) -> None:
        # Past the limit a thread's calls still work, but nobody reads them.
        loan = _Loan(reserved, self._free) if reserved else _Loan(CallLog(-1).thread(0), [])
        loan.log.claim()
        self._held.loan = loan


class _Loan:
    """Python drops a thread's own variables when it ends, and so this."""

    def __init__(self, log: ThreadLog, free: list[int]) -> None:
        self.log = log
        self._free = free
        self._pid = os.getpid()

    def __del__(self) -> None:
        if os.getpid() == self._pid:  # a forked child drops those of threads that live on in its parent
            heapq.heappush(self._free, self.log.number)

"""Runs bodies on real threads, all at once."""

import itertools
import queue
import threading
from collections.abc import Callable, Iterator

from hip_regress._calls.api import Gpu
from hip_regress._calls.ledger import in_our_terms, noted, require_ran
from hip_regress._errors import HarnessError
from hip_regress._wire.call_log import ThreadLog
from hip_regress._worker.backends import Backend
from hip_regress._worker.line_up import LineUp
from hip_regress._worker.local import LocalGpu
from hip_regress._worker.thread_logs import ThreadLogs

Body = Callable[[Gpu, Iterator[int]], object]


class _RacingGpu(LocalGpu):
    def __init__(self, backend: Backend, log: ThreadLog, line_up: LineUp) -> None:
        super().__init__(backend, log)
        self._line_up = line_up

    def line_up(self) -> None:
        self._line_up.wait()

    def close(self, fd: int) -> None:
        """The supervisor notes the closes that it asks for, but cannot see this one."""
        self._log.leave_own(self._log.enter_own("close", [fd]), 0, [])
        super().close(fd)


class Race:
    """Under way once constructed. With `rounds` None it goes on until it is stopped."""

    def __init__(self, backend: Backend, logs: ThreadLogs, bodies: list[Body], rounds: int | None) -> None:
        self._backend = backend
        self._logs = logs
        self._rounds = rounds
        self._stopped = False
        self._has_looped = rounds in (None, 1)  # then a body needs no loop
        self._endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        self._start = threading.Barrier(len(bodies) + 1)
        self._line_up = LineUp(len(bodies))
        self._threads = [
            threading.Thread(
                target=self._run, args=(logs.reserve(), body), name=f"race-{number}", daemon=True
            )
            for number, body in enumerate(bodies, start=1)
        ]
        for thread in self._threads:
            thread.start()
        self._start.wait()

    def stop(self) -> None:
        self._stopped = True

    def join(self) -> None:
        """Raises the first failure at once: the other threads may never return."""
        for _ in self._threads:
            if (error := self._endings.get()) is not None:
                raise error
        for thread in self._threads:
            thread.join()
        if not self._has_looped:
            cure = "write `for _ in rounds:` in it"
            raise noted(HarnessError(f"the race's body ran none of its {self._rounds} rounds; {cure}"))

    def _run(self, log: ThreadLog | None, body: Body) -> None:
        try:
            self._logs.adopt(log)
            mine = self._logs.mine()
            gpu = _RacingGpu(self._backend, mine, self._line_up)
            self._start.wait()
            gpu._attach()
            before = mine.count
            require_ran(body(gpu, self._counted()), "the race's body")
            if mine.count - before >= (self._rounds or 0):  # it has a loop of its own
                self._has_looped = True
        except BaseException as error:
            self._endings.put(in_our_terms(error))
            self.stop()
        else:
            self._endings.put(None)
        finally:
            self._line_up.leave()

    def _counted(self) -> Iterator[int]:
        self._has_looped = True
        for number in itertools.count() if self._rounds is None else range(self._rounds):
            yield number
            if self._stopped:
                return

"""Runs bodies on real threads, all at once."""

import itertools
import queue
import threading
from collections.abc import Callable, Iterator

from hip_regress._calls.api import Gpu
from hip_regress._wire.call_log import ThreadLog
from hip_regress._worker.backends import Backend
from hip_regress._worker.local import LocalGpu
from hip_regress._worker.thread_logs import ThreadLogs

Body = Callable[[Gpu, Iterator[int]], object]


class Race:
    """Under way once constructed. With `rounds` None it goes on until it is stopped."""

    def __init__(self, backend: Backend, logs: ThreadLogs, bodies: list[Body], rounds: int | None) -> None:
        self._backend = backend
        self._logs = logs
        self._rounds = rounds
        self._stopped = False
        self._endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        self._start = threading.Barrier(len(bodies) + 1)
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

    def _run(self, log: ThreadLog | None, body: Body) -> None:
        try:
            self._logs.adopt(log)
            gpu = LocalGpu(self._backend, self._logs.mine())
            self._start.wait()
            gpu._attach()
            body(gpu, self._counted())
        except BaseException as error:
            self._endings.put(error)
            self.stop()
        else:
            self._endings.put(None)

    def _counted(self) -> Iterator[int]:
        for number in itertools.count() if self._rounds is None else range(self._rounds):
            yield number
            if self._stopped:
                return

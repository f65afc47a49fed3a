"""Performs a case's steps in this process, on one thread."""

import threading
from collections.abc import Callable
from typing import Any

from hip_regress._calls.api import Gpu
from hip_regress._calls.description import Operation
from hip_regress._wire.call_log import ThreadLog
from hip_regress._worker import host
from hip_regress._worker.backends import Backend
from hip_regress._worker.caller import caller
from hip_regress._worker.thread_logs import ThreadLogs


class LocalGpu(Gpu):
    def __init__(self, backend: Backend, log: ThreadLog) -> None:
        self._backend = backend
        self._log = log
        self._callers: dict[Operation, Callable[..., Any]] = {}

    def _attach(self) -> None:
        """CUDA's driver calls need a current context on each thread. HIP's do not."""
        if self._backend.is_cuda:
            self.hipSetDevice(0)

    def _host(self, step: str, *arguments: Any) -> Any:
        return getattr(host, step)(*arguments)

    def _bind(self, operation: Operation) -> Callable[..., Any]:
        if not operation.has_nullable:
            return self._caller(operation)

        def method(*given: Any, **named: Any) -> Any:
            resolved, inputs = operation.resolve(given, named)
            return self._caller(resolved)(*inputs)

        return method

    def _caller(self, operation: Operation) -> Callable[..., Any]:
        if operation not in self._callers:
            self._callers[operation] = caller(operation, self._backend, self._log)
        return self._callers[operation]


class AnyThreadGpu(LocalGpu, threading.local):
    """For a function that may hand it to threads of its own. Python initialises it anew in each."""

    def __init__(self, backend: Backend, logs: ThreadLogs) -> None:
        super().__init__(backend, logs.mine())

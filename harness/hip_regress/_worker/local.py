"""Performs a case's steps in this process, on one thread."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hip_regress._calls.api import Gpu
from hip_regress._calls.description import Operation
from hip_regress._errors import Reason, UnsupportedError
from hip_regress._units import format_bytes
from hip_regress._wire.call_log import ThreadLog
from hip_regress._worker import host
from hip_regress._worker.backends import Backend
from hip_regress._worker.caller import caller

_ALLOCATIONS = ("hipMalloc", "hipHostMalloc", "hipMallocAsync", "hipMallocFromPoolAsync", "hipMemCreate")


class LocalGpu(Gpu):
    def __init__(self, backend: Backend, log: ThreadLog) -> None:
        self._backend = backend
        self._log = log
        self._callers: dict[Operation, Callable[..., Any]] = {}
        log.claim()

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
            perform = caller(operation, self._backend, self._log)
            largest = self._backend.largest_allocation
            limited = largest is not None and operation.function in _ALLOCATIONS
            self._callers[operation] = partial(_within, largest, perform) if limited else perform
        return self._callers[operation]


def _within(largest: Any, allocate: Callable[..., Any], size: Any, *others: Any, **named: Any) -> Any:
    if isinstance(size, int) and size > largest:
        raise UnsupportedError(
            f"runs on an APU only with --allow-harmful: it takes {format_bytes(size)} of the host's RAM",
            Reason.HARMFUL,
        )
    return allocate(size, *others, **named)

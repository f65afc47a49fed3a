"""Performs a case's steps in this process, on one thread."""

import os
import struct
from collections.abc import Callable
from typing import Any

from hip_regress._gpu.api import Gpu
from hip_regress._gpu.description import Arguments, Operation
from hip_regress._symptoms import Error, Failure
from hip_regress._wire.call_log import ThreadLog, layouts
from hip_regress._worker import host
from hip_regress._worker.backends import Backend
from hip_regress._worker.marshalling import Marshalling


class LocalGpu(Gpu):
    def __init__(self, backend: Backend, log: ThreadLog) -> None:
        self._backend = backend
        self._log = log
        self._prepared: dict[Operation, Callable[[Arguments], Any]] = {}
        log.claim()

    def _attach(self) -> None:
        """CUDA's driver calls need a current context on each thread. HIP's do not."""
        if self._backend.is_cuda:
            self.hipSetDevice(0)

    def _host(self, step: str, *arguments: Any) -> Any:
        return getattr(host, step)(*arguments)

    def _bind(self, operation: Operation) -> Callable[..., Any]:
        perform = self._performer(operation)
        arity = len(operation.inputs)

        def method(*given: Any, **named: Any) -> Any:
            if named or len(given) != arity or None in given:
                resolved, inputs = operation.resolve(given, named)
                return self._performer(resolved)(inputs)
            return perform(given)

        return method

    def _performer(self, operation: Operation) -> Callable[[Arguments], Any]:
        return self._prepared.get(operation) or self._prepared.setdefault(operation, self._prepare(operation))

    def _prepare(self, operation: Operation) -> Callable[[Arguments], Any]:
        plan = Marshalling(operation, self._backend)
        function, builders, readers = plan.function, plan.builders, plan.readers
        passes_through, drops_files = plan.passes_through, operation.drops_files
        entering, leaving = layouts(operation)
        enter, leave, index = self._log.enter, self._log.leave, operation.index
        pid = os.getpid()

        def perform(inputs: Arguments) -> Any:
            try:
                built: Any = inputs if passes_through else [build(inputs) for build in builders]
                at = enter(entering, index, inputs)
            except (struct.error, TypeError, ValueError) as error:
                raise TypeError(f"{operation.signature()} cannot take {inputs!r}: {error}") from None
            code = function(*built)
            outputs = [read(built) for read in readers] if readers else ()
            leave(at, leaving, code, outputs)
            if drops_files:
                host.note_new_files(pid)
            if code:
                raise Failure(Error(operation.function, code))
            return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

        return perform

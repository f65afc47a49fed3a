"""Performs a case's steps in this process, on one thread."""

import os
import struct
from collections.abc import Callable
from typing import Any

from hip_regress._gpu.api import Gpu
from hip_regress._gpu.description import Arguments, Operation
from hip_regress._symptoms import Error, Failure
from hip_regress._wire.call_log import ThreadLog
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
        # For each way of calling that has proved valid, the defaults of the inputs not given by position.
        shapes: dict[tuple[object, ...], dict[str, Any]] = {}

        def method(*given: Any, **named: Any) -> Any:
            if not named and len(given) == arity and None not in given:
                return perform(given)
            shape = (len(given), *named)
            if (defaults := shapes.get(shape)) is not None:
                inputs = (*given, *(defaults | named).values())
                if None not in inputs:
                    return perform(inputs)
            resolved, inputs = operation.resolve(given, named)
            if resolved is operation:
                shapes[shape] = {each.name: each.default for each in operation.inputs[len(given) :]}
            return self._performer(resolved)(inputs)

        return method

    def _performer(self, operation: Operation) -> Callable[[Arguments], Any]:
        return self._prepared.get(operation) or self._prepared.setdefault(operation, self._prepare(operation))

    def _prepare(self, operation: Operation) -> Callable[[Arguments], Any]:
        plan = Marshalling(operation, self._backend)
        function, build, read = plan.function, plan.build, plan.read
        enter, leave = self._log.writers(operation)
        drops_files, has_one_output = operation.drops_files, len(operation.outputs) == 1
        pid = os.getpid()

        def perform(inputs: Arguments) -> Any:
            try:
                built = inputs if build is None else build(inputs)
                at = enter(inputs)
            except (struct.error, TypeError, ValueError) as error:
                raise TypeError(f"{operation.signature()} cannot take {inputs!r}: {error}") from None
            code = function(*built)
            outputs: Arguments = () if read is None else read(built)
            leave(at, code, outputs)
            if drops_files:
                host.note_new_files(pid)
            if code:
                raise Failure(Error(operation.function, code))
            return outputs[0] if has_one_output else outputs or None

        return perform

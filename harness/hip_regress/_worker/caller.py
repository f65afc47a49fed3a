"""Makes the function that performs one operation: it builds the C arguments, calls, and logs the call.

Its source is generated, as a dataclass's methods are. A race's threads queue for the GIL while one of them
is between calls, and a general `*args, **kwargs` wrapper holds it twice as long as hip-python does.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import repeat
from operator import itemgetter
from types import CodeType
from typing import Any

from hip_regress._calls import kinds
from hip_regress._calls.description import (
    Arguments,
    Array,
    Blob,
    Fixed,
    In,
    Kind,
    Operation,
    Out,
    Parameter,
    Struct,
)
from hip_regress._calls.symptoms import Error, Failure
from hip_regress._errors import Reason, UnsupportedError
from hip_regress._units import format_bytes
from hip_regress._wire import leftovers
from hip_regress._wire.call_log import ThreadLog
from hip_regress._worker.backends import Backend

_TEMPLATE = """
def {name}({signature}):
    try:
        {prepare}
        {beforehand}
        _at = _enter(({inputs}))
    except _MISFITS as _error:
        return _refit(({inputs}), _error)
    _code = _function({arguments})
    _outputs = {outputs}
    _leave(_at, _code, _outputs)
    {afterwards}
    if _code:
        _fail(_code)
    return {result}
"""


def caller(operation: Operation, backend: Backend, log: ThreadLog) -> Callable[..., Any]:
    """It takes the operation's inputs and returns its outputs. It serves the thread that owns `log`."""
    plan = Marshalling(operation, backend)
    enter, leave = log.writers(operation)

    def refit(inputs: Arguments, error: Exception) -> Any:
        if None not in inputs:
            raise TypeError(f"{operation.signature()} cannot take {inputs!r}: {error}") from None
        return perform(*[0 if value is None else value for value in inputs])

    def fail(code: int) -> None:
        raise Failure(Error(operation.function, code))

    names: dict[str, Any] = {
        "_MISFITS": (struct.error, TypeError, ValueError),
        "_enter": enter,
        "_leave": leave,
        "_refit": refit,
        "_fail": fail,
        "_shared_files": leftovers.shared_files,
        "_note_files": leftovers.note_created_files,
        **plan.names,
    }
    exec(_compiled(operation, plan.prepare, plan.arguments, plan.outputs), names)
    perform: Callable[..., Any] = names[operation.name]
    return perform


@cache
def _compiled(operation: Operation, prepare: str, arguments: str, outputs: str) -> CodeType:
    source = _TEMPLATE.format(
        name=operation.name,
        signature=", ".join(
            given.name if given.default is None else f"{given.name}={given.default:d}"
            for given in operation.inputs
        ),
        inputs=listed(operation.inputs),
        prepare=prepare,
        arguments=arguments,
        outputs=outputs,
        beforehand="_files = _shared_files()" if operation.drops_files else "",
        afterwards="_note_files(_files)" if operation.drops_files else "",
        result={0: "None", 1: "_outputs[0]"}.get(len(operation.outputs), "_outputs"),
    )
    return compile(source, f"<{operation.name}>", "exec")


Build = Callable[[Arguments], Any]
Read = Callable[[Sequence[Any]], Any]

# Larger than any struct or output, in either runtime and with room for them to grow.
_Storage = ctypes.c_uint64 * 32


def listed(inputs: Sequence[In]) -> str:
    """As source text: their names, each with its comma."""
    return "".join(f"{given.name}, " for given in inputs)


class Marshalling:
    """The parts of a call's source, which use the inputs by name, and `names`.

    The statement `prepare` comes first. `arguments` are `_function`'s, and `outputs` is a tuple.
    """

    def __init__(self, operation: Operation, backend: Backend) -> None:
        self._operation = operation
        self._backend = backend
        parameters, inputs = operation.parameters, listed(operation.inputs)
        function = backend.function(
            operation, [ctype for parameter in parameters for ctype in _types(parameter)]
        )
        self.names: dict[str, Any] = {"_function": function}
        # Most calls in a race take their inputs as they are, after one number to fill in at most.
        if self._passes_through(parameters):
            self.prepare, self.arguments, self.outputs = "", inputs, "()"
        elif (storage := _number_storage(parameters[0])) and self._passes_through(parameters[1:]):
            self.names["_storage"] = storage
            self.prepare = "_storage[0] = 0"  # a call that writes nothing must not repeat its last result
            self.arguments, self.outputs = f"_storage, {inputs}", "(_storage[0],)"
        else:
            builders: list[Build] = []
            readers: list[Read] = []
            for parameter in parameters:
                readers += _readers(parameter, len(builders))
                builders += (
                    self._array_builders(parameter)
                    if isinstance(parameter, Array)
                    else [self._builder(parameter)]
                )
            self.names["_build"] = lambda inputs: [build(inputs) for build in builders]
            self.names["_read"] = lambda built: tuple([read(built) for read in readers])
            self.prepare = f"_built = _build(({inputs}))"
            self.arguments, self.outputs = "*_built", "_read(_built)"
        if operation.allocates and backend.largest_allocation is not None:
            self.names["_limit"] = partial(_limit_allocation, backend.largest_allocation)
            size = "size" if "size" in (given.name for given in operation.inputs) else "width * height"
            self.prepare = f"_limit({size}); {self.prepare}"

    def _passes_through(self, parameters: tuple[Parameter, ...]) -> bool:
        inputs = self._operation.inputs
        return parameters == inputs and all(self._conversion(given.kind) is None for given in inputs)

    def _builder(self, parameter: Parameter) -> Build:
        if isinstance(parameter, Fixed):
            return lambda _: parameter.value
        if isinstance(parameter, Out):
            return lambda _: _Storage()
        if isinstance(parameter, Struct):
            return self._struct_builder(parameter)
        assert isinstance(parameter, In)
        pick = itemgetter(self._operation.inputs.index(parameter))
        convert = self._conversion(parameter.kind)
        return pick if convert is None else lambda inputs: convert(pick(inputs))

    def _conversion(self, kind: Kind) -> Callable[[Any], Any] | None:
        if kind.ctype is Blob:
            return Blob.from_buffer_copy
        if kind is kinds.FD_BY_VERSION and not self._backend.takes_fd_by_value:
            return lambda fd: (ctypes.c_int64 * 1)(fd)
        if self._backend.is_cuda:
            return partial(_for_cuda, kind) if kind.on_cuda else None
        return partial(_for_hip, kind, self._backend) if kind.since else None

    def _struct_builder(self, parameter: Struct) -> Build:
        filled = [
            (member.offset, member.content.kind.ctype * 1, self._builder(member.content))
            for member in parameter.members
            if not isinstance(member.content, Out)
        ]

        def build(inputs: Arguments) -> Any:
            storage = _Storage()
            for offset, cell, build_member in filled:
                cell.from_buffer(storage, offset)[0] = build_member(inputs)
            return storage

        return build

    def _array_builders(self, array: Array) -> list[Build]:
        pick = self._builder(array.listed)
        filled = [
            (member.offset, member.content.kind, self._builder(member.content)) for member in array.members
        ]

        def build(inputs: Arguments) -> Any:
            count = len(pick(inputs))
            storage = ctypes.create_string_buffer(count * array.stride)
            for offset, kind, build_member in filled:
                values = build_member(inputs) if kind.element else repeat(build_member(inputs), count)
                for index, value in enumerate(values):
                    (kind.element or kind).ctype.from_buffer(
                        storage, index * array.stride + offset
                    ).value = value
            return storage if count else None

        return [build, lambda inputs: len(pick(inputs))]


def _for_cuda(kind: Kind, value: int) -> int:
    for member in kind.names(value):
        if (twin := kind.on_cuda.get(member, member)) is None:
            raise UnsupportedError(f"CUDA has nothing like {member.name}")
        value += twin - member
    return value


def _for_hip(kind: Kind, backend: Backend, value: int) -> int:
    if value in kind.since and backend.version < kind.since[value]:
        raise UnsupportedError(f"this runtime has no {kind.show(value)}")
    return value


def _limit_allocation(largest: int, size: Any) -> None:
    if isinstance(size, int) and size > largest:
        raise UnsupportedError(
            f"runs on an APU only with --allow-harmful: it takes {format_bytes(size)} of the host's RAM",
            Reason.HARMFUL,
        )


def _number_storage(parameter: Parameter) -> Any:
    if not isinstance(parameter, Out) or parameter.kind.ctype is Blob:
        return None
    ctype = ctypes.c_uint64 if ctypes.sizeof(parameter.kind.ctype) == 8 else parameter.kind.ctype
    return (ctype * (ctypes.sizeof(_Storage) // ctypes.sizeof(ctype)))()


def _types(parameter: Parameter) -> list[Any]:
    """The types of the C arguments that the parameter stands for."""
    if isinstance(parameter, Array):
        return [ctypes.c_void_p, ctypes.c_size_t]
    return [parameter.kind.ctype if isinstance(parameter, In | Fixed) else ctypes.c_void_p]


def _readers(parameter: Parameter, position: int) -> list[Read]:
    if isinstance(parameter, Out):
        return [_reader(parameter.kind, position, 0)]
    if isinstance(parameter, Struct):
        outputs = (member for member in parameter.members if isinstance(member.content, Out))
        return [_reader(member.content.kind, position, member.offset) for member in outputs]
    return []


def _reader(kind: Kind, position: int, offset: int) -> Read:
    if kind.ctype is Blob:
        return lambda built: bytes(built[position])[: ctypes.sizeof(Blob)]
    if ctypes.sizeof(kind.ctype) == 8:
        return lambda built: built[position][offset // 8]
    unpack = struct.Struct(kind.ctype._type_).unpack_from
    return lambda built: unpack(built[position], offset)[0]

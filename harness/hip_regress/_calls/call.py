"""The one record of a call, whether a worker logged it, the follower saw it, or ROCm's log told of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any

from hip_regress._calls import kinds
from hip_regress._calls.constants import Code, describe_code
from hip_regress._calls.description import Blob, In, Operation, Out, Parameter, Struct
from hip_regress._calls.functions import function_named
from hip_regress._calls.origin import NOWHERE, Origin

BY_VALUE = "by_value"  # an argument of ours: whether a descriptor was passed itself, or by its address
_KERNELS_POINTERS = ("pointers", "read_only")
_LEAST_ADDRESS = 1 << 40  # smaller numbers are more likely sizes


@dataclass(slots=True)
class Call:
    """Its values have the names that its description gives them, and what is not known is left out.

    An output or a struct that was passed as null is an argument of 0. A value that fits no description stands
    under its place, counted from "1", or under its path in a struct. A followed launch has the `pointers`
    among its kernel's arguments, and those that are `read_only`.
    """

    function: str
    process: str = ""
    thread: int = 0
    arguments: Mapping[str, Any] = field(default_factory=dict)
    results: Mapping[str, Any] = field(default_factory=dict)
    code: int | None = 0  # None if it never returned
    start_ns: int = 0  # 0 if it was not timed
    end_ns: int = 0
    origin: Origin = field(default=NOWHERE, compare=False, repr=False)  # only a followed call has one
    serial: int = field(default=0, compare=False, repr=False)  # its place in a recording, counted from 1

    @property
    def has_failed(self) -> bool:
        return self.code not in (None, 0, Code.hipErrorNotReady)

    @property
    def is_waiting(self) -> bool:
        """Asking again and again whether work is done is a way to wait for it."""
        return self.code in (None, Code.hipErrorNotReady)

    @property
    def outcome(self) -> str:
        if self.code is None:
            return "never returned"
        if self.code and not self.results:
            return f"error {describe_code(self.code)}"
        return _show(self.results, function_named(self.function).outputs) or "ok"

    def __str__(self) -> str:
        function = function_named(self.function)
        shown = _show(self.arguments, function.inputs)
        return f"{self.function}({shown if shown or function.operations else '...'})"


def _show(values: Mapping[str, Any], described: Mapping[str, In | Out]) -> str:
    def show(name: str, value: Any) -> str:
        if name.isdecimal():
            return hex(value) if isinstance(value, int) and value >= _LEAST_ADDRESS else str(value)
        if name in described and (value != 0 or described[name].kind.ctype is not Blob):
            return f"{name}={described[name].kind.show(value)}"
        if name in _KERNELS_POINTERS:
            return f"{name}=[{', '.join(map(hex, value))}]"
        return f"{name}={value or ('NULL' if name.isidentifier() else 0)}"

    # A followed call has a list's first element under the singular name too.
    hidden = {
        BY_VALUE,
        *(f"{name}s" if len(values[f"{name}s"]) == 1 else name for name in values if f"{name}s" in values),
    }
    return ", ".join(show(name, value) for name, value in values.items() if name not in hidden)


def arguments_of(operation: Operation, inputs: Sequence[Any]) -> dict[str, Any]:
    """`inputs` has a value for each of the operation's inputs, in order."""
    named = {given.name: value for given, value in zip(operation.inputs, inputs, strict=True)}
    passing = {given.kind for given in operation.inputs} & {kinds.FD_BY_VALUE, kinds.FD_BY_VERSION}
    by_value = {BY_VALUE: kinds.FD_BY_VALUE in passing} if passing else {}
    return named | dict.fromkeys(operation.nulls, 0) | by_value


def named(parameters: Sequence[Parameter], values: Sequence[int | str]) -> dict[str, Any]:
    """Names each value after its parameter. A string is a constant's name, or only something to show."""
    found: dict[str, Any] = {}
    for place, (value, parameter) in enumerate(zip(values, chain(parameters, repeat(None)), strict=False), 1):
        if isinstance(parameter, In | Out) and parameter.kind.ctype is not Blob:
            constants = parameter.kind.enum.__members__ if parameter.kind.enum else {}
            if isinstance(value, int) or value in constants:
                found[parameter.name] = constants.get(str(value), value)
                continue
        is_null = value == 0 and isinstance(parameter, In | Out | Struct)
        found[parameter.name if is_null else str(place)] = value  # type: ignore[union-attr]
    return found

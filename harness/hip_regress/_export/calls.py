"""Writes any described operation as a HIP call."""

from ctypes import c_void_p
from enum import IntEnum
from typing import Any

from hip_regress._calls import kinds
from hip_regress._calls.constants import EventFlag, StreamFlag
from hip_regress._calls.description import Arguments, Blob, Fixed, In, Kind, Operation, Out, Parameter, Struct
from hip_regress._export.listing import Listing, Process, Statement
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.values import Value, address, number

# HIP's names for the numbers that the descriptions leave bare, by C type or by function and parameter.
_NAMES = {
    "hipMemAllocationType": {1: "hipMemAllocationTypePinned"},
    "hipMemAllocationGranularity_flags": {0: "hipMemAllocationGranularityMinimum"},
    "hipIpcOpenMemHandle flags": {1: "hipIpcMemLazyEnablePeerAccess"},
}
_FLAGS: dict[str, type[IntEnum]] = {
    "hipEventCreateWithFlags flags": EventFlag,
    "hipStreamCreateWithFlags flags": StreamFlag,
}


def write_call(listing: Listing, process: Process, operation: Operation, inputs: Arguments) -> list[Value]:
    """Returns its outputs."""
    writer = _CallWriter(listing, operation, inputs)
    call = f"{operation.function}({', '.join(map(writer.argument, operation.parameters))})"
    lines = [*writer.before, f"CHECK({call});", *writer.after]
    listing.add(
        Statement(process, lines, tuple(writer.defines), call=call, drops_files=operation.drops_files)
    )
    listing.retry_seconds = max(listing.retry_seconds, operation.patience)
    return writer.outputs


class _CallWriter:
    def __init__(self, listing: Listing, operation: Operation, inputs: Arguments) -> None:
        self._listing = listing
        self._function = operation.function
        self._inputs = dict(zip(operation.inputs, inputs, strict=True))
        self.before: list[str] = []
        self.after: list[str] = []
        self.outputs: list[Value] = []
        self.defines: list[Value] = []

    def argument(self, parameter: Parameter) -> str:
        if isinstance(parameter, Out):
            output = self._output(parameter)
            zero = " = nullptr" if output.is_address else " = 0" if "hip" not in output.c_type else "{}"
            self.before.append(f"{output.c_type} {output.code}{zero};")
            return f"&{output.code}"
        return self._struct(parameter) if isinstance(parameter, Struct) else self._input(parameter)

    def _output(self, out: Out) -> Value:
        output = self._listing.variable(out.name, out.kind.c_type, out.kind.ctype is c_void_p)
        self.outputs.append(output)
        self.defines.append(output)
        return output

    def _struct(self, struct: Struct) -> str:
        whole = self._listing.variable(struct.name, struct.c_type)
        self.defines.append(whole)
        lines = [f"{struct.c_type} {whole.code}{{}};"]
        for member in struct.members:
            field = f"{whole.code}.{member.path}" if member.path else whole.code
            if isinstance(member.content, Out):
                output = self._output(member.content)
                self.after.append(f"const auto {output.code} = {field};")
            elif member.path:
                lines.append(f"{field} = {self._input(member.content)};")
            else:
                lines = [f"{struct.c_type} {whole.code} = {self._input(member.content)};"]
        self.before += lines
        return f"&{whole.code}"

    def _input(self, parameter: In | Fixed) -> str:
        if isinstance(parameter, Fixed):
            return _as_kind(parameter.value, parameter.kind, "")
        return _as_kind(self._inputs[parameter], parameter.kind, f"{self._function} {parameter.name}")


def _as_kind(value: Any, kind: Kind, role: str) -> str:
    if kind is kinds.FD_BY_VERSION or kind is kinds.FD_BY_VALUE:
        return f"{'fd_by_value' if kind is kinds.FD_BY_VALUE else 'fd_for_this_hip'}({number(value)})"
    if kind.ctype is Blob:
        return _as_blob(value, kind)
    if kind.ctype is c_void_p:
        return address(value, kind.c_type)
    if isinstance(value, int):
        if name := _NAMES.get(role, _NAMES.get(kind.c_type, {})).get(value):
            return name
        if flags := flags_in(value, role):
            return " | ".join(flag.name for flag in flags)
        value = next((member for member in kind.enum or () if member == value), value)
    code = number(value)
    needs_cast = kind.c_type.startswith("hip") and not code.startswith("hip")
    return f"static_cast<{kind.c_type}>({code})" if needs_cast else code


def flags_in(value: int, role: str) -> list[IntEnum]:
    """The named flags that make up all of `value`, if `role` ("function parameter") takes flags."""
    flags = [flag for flag in _FLAGS.get(role, ()) if value & flag]
    return flags if sum(flags) == value else []


def _as_blob(value: Any, kind: Kind) -> str:
    if isinstance(value, bytes) and not any(value):
        return f"{kind.c_type}{{}}"
    if not isinstance(value, Value) or value.c_type != kind.c_type:
        raise NoCppFormError(f"it makes a {kind.c_type} of its own")
    return value.code

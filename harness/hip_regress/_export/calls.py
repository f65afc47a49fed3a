"""Writes any described operation as a call of HIP's or ROCr's."""

from ctypes import c_void_p
from typing import Any

from hip_regress._calls import kinds
from hip_regress._calls.description import (
    Arguments,
    Array,
    Blob,
    ByValue,
    Fixed,
    In,
    Kind,
    Member,
    Operation,
    Out,
    Parameter,
    Struct,
)
from hip_regress._export.listing import Listing, Process, Statement
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.values import ONE_WORD_STRUCTS, Value, address, number, string


def write_call(listing: Listing, process: Process, operation: Operation, inputs: Arguments) -> list[Value]:
    """Returns its outputs."""
    writer = _CallWriter(listing, dict(zip(operation.inputs, inputs, strict=True)))
    call = f"{operation.function}({', '.join(map(writer.argument, operation.parameters))})"
    lines = [*writer.before, f"CHECK({call});", *writer.after]
    listing.add(
        Statement(process, lines, tuple(writer.defines), call=call, drops_files=operation.drops_files)
    )
    listing.retry_seconds = max(listing.retry_seconds, operation.patience)
    return writer.outputs


class _CallWriter:
    def __init__(self, listing: Listing, inputs: dict[In, Any]) -> None:
        self._listing = listing
        self._inputs = inputs
        self.before: list[str] = []
        self.after: list[str] = []
        self.outputs: list[Value] = []
        self.defines: list[Value] = []

    def argument(self, parameter: Parameter) -> str:
        if isinstance(parameter, Out):
            output = self._output(parameter)
            zero = " = nullptr" if output.is_address else "{}" if _is_runtimes(output.c_type) else " = 0"
            self.before.append(f"{output.c_type} {output.code}{zero};")
            return f"&{output.code}"
        if isinstance(parameter, Array):
            return self._array(parameter)
        assert not isinstance(parameter, ByValue)
        return self._struct(parameter) if isinstance(parameter, Struct) else self._input(parameter)

    def _output(self, out: Out) -> Value:
        self.outputs.append(self._variable(out.name, out.kind.c_type, out.kind.ctype is c_void_p))
        return self.outputs[-1]

    def _variable(self, hint: str, c_type: str, is_address: bool = False) -> Value:
        self.defines.append(self._listing.variable(hint, c_type, is_address))
        return self.defines[-1]

    def _struct(self, struct: Struct) -> str:
        whole = self._variable(struct.name, struct.c_type).code
        lines = [f"{struct.c_type} {whole}{{}};"]
        for member in struct.members:
            if isinstance(member.content, Out):
                self.after.append(
                    f"const auto {self._output(member.content).code} = {_field(whole, member)};"
                )
            elif not member.path:
                lines = [f"{struct.c_type} {whole} = {self._input(member.content)};"]
            # An unused size is left as it is, since older headers lack some.
            elif (code := self._input(member.content)) != "0" or member.content.kind is not kinds.SIZE:
                lines.append(f"{_field(whole, member)} = {code};")
        self.before += lines
        return f"&{whole}"

    def _array(self, array: Array) -> str:
        values = self._inputs[array.listed]
        if not isinstance(values, tuple):
            raise NoCppFormError(f"its `{array.listed.name}` is no list")
        if not values:
            return "nullptr, 0"
        whole = self._variable(array.name, array.c_type).code
        self.before.append(f"{array.c_type} {whole}[{len(values)}] = {{}};")
        for at, value in enumerate(values):
            for member in array.members:
                assert not isinstance(member.content, Out)
                element = member.content.kind.element
                code = _as_kind(value, element) if element else self._input(member.content)
                self.before.append(f"{_field(f'{whole}[{at}]', member)} = {code};")
        return f"{whole}, {len(values)}"

    def _input(self, parameter: In | Fixed) -> str:
        kind = parameter.kind
        value = parameter.value if isinstance(parameter, Fixed) else self._inputs[parameter]
        if isinstance(value, int) and value in kind.since:
            major, minor = kind.since[value]
            reason = string(f"this runtime has no {kind.show(value)}")
            self.before.append(
                f"require(shared->hip_version >= {(100 * major + minor) * 100_000}, {reason});"
            )
        return _as_kind(value, kind)


def _field(whole: str, member: Member) -> str:
    return f"{whole}.{member.path}" if member.path else whole


def _is_runtimes(name: str) -> bool:
    """Whether HIP or ROCr declares it."""
    return name.lower().startswith(("hip", "hsa_"))


def _as_kind(value: Any, kind: Kind) -> str:
    if kind is kinds.FD_BY_VERSION or kind is kinds.FD_BY_VALUE:
        return f"{'fd_by_value' if kind is kinds.FD_BY_VALUE else 'fd_for_this_hip'}({number(value)})"
    if kind.ctype is Blob:
        return _as_blob(value, kind)
    if kind.ctype is c_void_p:
        return address(value, kind.c_type)
    if kind.c_type in ONE_WORD_STRUCTS:
        is_one = isinstance(value, Value) and value.c_type == kind.c_type
        return value.code if is_one else f"{kind.c_type}{{uint64_t({number(value)})}}"
    names = kind.names(value) if isinstance(value, int) else []
    code = " | ".join(map(number, names)) or number(value)
    needs_cast = _is_runtimes(kind.c_type) and not _is_runtimes(code)
    return f"static_cast<{kind.c_type}>({code})" if needs_cast else code


def _as_blob(value: Any, kind: Kind) -> str:
    if isinstance(value, bytes) and not any(value):
        return f"{kind.c_type}{{}}"
    if not isinstance(value, Value) or value.c_type != kind.c_type:
        raise NoCppFormError(f"it makes a {kind.c_type} of its own")
    return value.code

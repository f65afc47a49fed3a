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
    Operation,
    Out,
    Parameter,
    Struct,
)
from hip_regress._export.listing import Listing, Process, Statement
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.values import ONE_WORD_STRUCTS, Value, address, byte, number, string

_ONLY_READ = ("hipMemAccessDesc", "hipMemAllocationProp", "hipMemLocation", "hipMemPoolProps")
_ZEROS = ("0", "hipMemHandleTypeNone")


def write_call(listing: Listing, process: Process, operation: Operation, inputs: Arguments) -> list[Value]:
    """Returns its outputs."""
    writer = _CallWriter(listing, process, dict(zip(operation.inputs, inputs, strict=True)))
    call = f"{operation.function}({', '.join(map(writer.argument, operation.parameters))})"
    lines = [*writer.before, listing.check(call), *writer.after]
    listing.add(Statement(process, lines, tuple(writer.defines), drops_files=operation.drops_files))
    listing.retry_seconds = max(listing.retry_seconds, operation.patience)
    return writer.outputs


class _CallWriter:
    def __init__(self, listing: Listing, process: Process, inputs: dict[In, Any]) -> None:
        self._process = process
        self._listing = listing
        self._inputs = inputs
        self.before: list[str] = []
        self.after: list[str] = []
        self.outputs: list[Value] = []
        self.defines: list[Value] = []

    def argument(self, parameter: Parameter) -> str:
        if isinstance(parameter, Out):
            output = self._output(parameter)
            self.before.append(f"{output.c_type} {output.code}{{}};")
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
        whole = self._listing.variable(struct.name, struct.c_type)
        fields = {}
        for member in struct.members:
            if isinstance(member.content, Out):
                self.after.append(
                    f"const auto {self._output(member.content).code} = {whole.code}.{member.path};"
                )
            else:
                fields[member.path] = self._input(member.content)
        if value := _in_one_piece(struct.c_type, fields):
            lines = [f"{struct.c_type} {whole.code} = {value};"]
        else:
            lines = [f"{struct.c_type} {whole.code}{{}};", *_assignments(whole.code, fields)]
        if any(member.content.kind.ctype is Blob for member in struct.members):
            self.after.append(
                f"{whole.code} = {{}};  // The runtime must not need the caller's copy any more."
            )
        if struct.c_type in _ONLY_READ and not self.after:
            content = "".join(lines).replace(whole.code, "")
            if earlier := self._listing.in_scope(self._process, content):
                return f"&{earlier.code}"
            self._listing.keep(self._process, content, whole)
        self.defines.append(whole)
        self.before += lines
        return f"&{whole.code}"

    def _array(self, array: Array) -> str:
        values = self._inputs[array.listed]
        if not isinstance(values, tuple):
            raise NoCppFormError(f"its `{array.listed.name}` is no list")
        if not values:
            return "nullptr, 0"
        elements = []
        for value in values:
            fields = {}
            for member in array.members:
                assert not isinstance(member.content, Out)
                element = member.content.kind.element
                fields[member.path] = _as_kind(value, element) if element else self._input(member.content)
            elements.append(_in_one_piece(array.c_type, fields))
        whole = self._variable(array.name, array.c_type).code
        self.before.append(f"{array.c_type} {whole}[] = {{{', '.join(elements)}}};")
        return f"{whole}, {len(values)}"

    def _input(self, parameter: In | Fixed) -> str:
        kind = parameter.kind
        value = parameter.value if isinstance(parameter, Fixed) else self._inputs[parameter]
        if isinstance(value, int) and value in kind.since:
            major, minor = kind.since[value]
            reason = string(f"this runtime has no {kind.show(value)}")
            line = f"if (hip_version < {(100 * major + minor) * 100_000}) SKIP({reason});"
            if not self._listing.in_scope(self._process, line):
                self._listing.keep(self._process, line, Value("hip_version", "int"))
                self.before.append(line)
        is_byte = isinstance(parameter, In) and parameter.name == "byte" and value in range(10, 256)
        return byte(value) if is_byte else _as_kind(value, kind)


def _in_one_piece(c_type: str, fields: dict[str, str]) -> str:
    """The value of a scalar, or of a small struct whose members have one order in every release."""
    device = fields.get("location.id") or fields.get("id") or "0"
    device = device if device.isdecimal() else f"int({device})"
    if c_type == "hipMemAllocationProp" and fields.get("requestedHandleType") in _ZEROS:
        return f"{{{fields['type']}, {{}}, {{{fields['location.type']}, {device}}}, {{}}, {{}}}}"
    if c_type == "hipMemAccessDesc":
        return f"{{{{{fields['location.type']}, {device}}}, {fields['flags']}}}"
    return f"{{{fields['type']}, {device}}}" if c_type == "hipMemLocation" else fields.get("", "")


def _assignments(whole: str, fields: dict[str, str]) -> list[str]:
    """What is zero is left as it is, which also suits the older headers that lack some members."""
    return [f"{whole}.{path} = {code};" for path, code in fields.items() if code not in _ZEROS]


def _is_runtimes(name: str) -> bool:
    """Whether HIP or ROCr declares it."""
    return name.lower().startswith(("hip", "hsa_"))


def _as_kind(value: Any, kind: Kind) -> str:
    if kind is kinds.FD_BY_VERSION:
        return f"fd_for_this_hip({number(value)})"
    if kind is kinds.FD_BY_VALUE:
        return f"(void*)intptr_t({number(value)})"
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
    return f"{kind.c_type}({code})" if needs_cast else code


def _as_blob(value: Any, kind: Kind) -> str:
    if isinstance(value, bytes) and not any(value):
        return f"{kind.c_type}{{}}"
    if not isinstance(value, Value) or value.c_type != kind.c_type:
        raise NoCppFormError(f"it makes a {kind.c_type} of its own")
    return value.code

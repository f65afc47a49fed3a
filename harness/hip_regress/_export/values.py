"""Stand-ins for the values that only a run could give. Each knows the C++ that computes it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NoReturn

from hip_regress._calls.patterns import Ramp
from hip_regress._export.refusal import Refusal
from hip_regress._export.text import string_literal
from hip_regress._units import GiB, KiB, MiB, TiB

# Names are chosen last, so code holds a variable's number, between characters that no string literal has.
PLACEHOLDER = re.compile("\x01([0-9]+)\x02")
BLOBS = ("hipIpcMemHandle_t", "hipIpcEventHandle_t", "hipMemPoolPtrExportData")
_UNSIGNED = ("size_t", "uint64_t", "unsigned int", "bool")
_NOT_IN_HIP_6 = ("hipMemLocationTypeHost",)


def _operator(symbol: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda self, other: _combine(other, symbol, self) if reflected else _combine(self, symbol, other)


def _refuse(does: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise Refusal(f"it {does} a value that only the run can give")

    return refuse


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    code: str
    c_type: str
    is_address: bool = False
    is_compound: bool = False  # needs brackets as an operand

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("/"), _operator("/", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __and__, __rand__ = _operator("&"), _operator("&", reflected=True)
    __or__, __ror__ = _operator("|"), _operator("|", reflected=True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]
    __bool__ = _refuse("branches on")
    __index__ = __int__ = __float__ = _refuse("counts or indexes with")
    __hash__ = _refuse("looks up")
    __str__ = __repr__ = __format__ = _refuse("makes text of")

    def __neg__(self) -> Any:
        return _combine(0, "-", self)

    def hex(self) -> "Value":
        if self.c_type not in BLOBS:
            raise Refusal("it takes hex digits from something other than an IPC handle")
        return Value(f"hex_of({self.code}).c_str()", "const char*")


def number(value: Any) -> str:
    """An integer expression. A pointer counts as its address."""
    if isinstance(value, Value):
        if value.c_type in (*BLOBS, "const char*"):
            raise Refusal("it computes with, or compares, the bytes of a handle")
        return f"address_of({value.code})" if value.is_address else value.code
    if isinstance(value, IntEnum) and value.name not in _NOT_IN_HIP_6:
        return value.name
    if not isinstance(value, int) or not -(1 << 63) < value < 1 << 64:
        raise Refusal(f"it uses a {type(value).__name__} where C++ needs an integer of 64 bits")
    if value == (1 << 64) - 1:
        return "UINT64_MAX"
    for name, unit in (("TiB", TiB), ("GiB", GiB), ("MiB", MiB), ("KiB", KiB)):
        if value > 0 and value % unit == 0:
            return f"{value // unit} * {name}"
    return f"{int(value)}" + "u" * (value >= 1 << 63)


def count(value: Any) -> str:
    """A number of things, which would mislead in units of bytes."""
    return f"{value:d}" if isinstance(value, int) and abs(value) < 1 << 63 else number(value)


def address(value: Any, c_type: str = "void*") -> str:
    if isinstance(value, Value) and value.is_address:
        return value.code if c_type in ("void*", value.c_type) else f"({c_type}){value.code}"
    return "nullptr" if number(value) == "0" else f"({c_type})uintptr_t({number(value)})"


def filling(value: Any) -> str:
    if isinstance(value, Ramp):
        return f"ramp({count(value.period)}, {count(value.power)})"
    return f"0x{value % 256:02X}" if isinstance(value, int) else number(value)


def string(value: Any) -> str:
    if isinstance(value, Value) and value.c_type == "const char*":
        return value.code
    if not isinstance(value, str):
        raise Refusal(f"it uses a {type(value).__name__} where C++ needs text")
    return string_literal(value)


def _is_signed(value: Any) -> bool:
    if isinstance(value, Value):
        return not value.is_address and value.c_type not in _UNSIGNED
    return bool(value < 0)


def _operand(value: Any, cast: str = "") -> str:
    code = number(value)
    if cast and (value.c_type != cast if isinstance(value, Value) else not code.lstrip("-").isdigit()):
        return f"{cast}({code})"
    return f"({code})" if (value.is_compound if isinstance(value, Value) else " " in code) else code


def _is(value: Any, constant: int) -> bool:
    return isinstance(value, int) and value == constant


def _combine(left: Any, symbol: str, right: Any) -> Any:
    for one, other in ((left, right), (right, left)):
        if (symbol == "+" and _is(one, 0)) or (symbol == "*" and _is(one, 1)):
            return other
        if symbol == "*" and _is(one, 0):
            return 0
        if symbol == "+" and _is_pointer(one) and not _is_pointer(other):
            return Value(f"offset_by({one.code}, {number(other)})", "void*", is_address=True)
    # Python's integers do not wrap, so whatever may be negative is computed as signed.
    signed = symbol == "-" or _is_signed(left) or _is_signed(right)
    if signed and symbol in ("/", "%"):
        return Value(f"floor_{'div' if symbol == '/' else 'mod'}({number(left)}, {number(right)})", "int64_t")
    cast = "int64_t" if signed else ""
    c_type = "bool" if symbol[0] in "<>=!" else cast or "size_t"
    return Value(f"{_operand(left, cast)} {symbol} {_operand(right, cast)}", c_type, is_compound=True)


def _is_pointer(value: Any) -> bool:
    return isinstance(value, Value) and value.is_address and value.c_type == "void*"

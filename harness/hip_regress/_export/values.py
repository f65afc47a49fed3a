"""A program's values as C++ expressions."""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from hip_regress._calls import kinds
from hip_regress._calls.description import Blob, Kind
from hip_regress._calls.program import Operator
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.text import in_units, string_literal

# Names are chosen last, so code holds a variable's number, between characters that no string literal has.
PLACEHOLDER = re.compile("\x01([0-9]+)\x02")
ONE_WORD_STRUCTS = (kinds.AGENT.c_type, kinds.SIGNAL.c_type)
_BLOBS = [kind.c_type for kind in vars(kinds).values() if isinstance(kind, Kind) and kind.ctype is Blob]
_UNSIGNED = ("size_t", "uint64_t", "unsigned int", "unsigned long long", "bool", *ONE_WORD_STRUCTS)
_SHIFTS = (Operator.LSHIFT, Operator.RSHIFT)  # whose result has the left operand's type alone
_NOT_IN_HIP_6 = ("hipMemAllocationTypeUncached", "hipMemLocationTypeHost")


@dataclass(frozen=True)
class Value:
    code: str
    c_type: str
    is_address: bool = False
    is_compound: bool = False  # needs brackets as an operand


def number(value: Any) -> str:
    """An integer expression. A pointer counts as its address."""
    if isinstance(value, Value):
        if value.c_type in (*_BLOBS, "const char*"):
            raise NoCppFormError("it computes with, or compares, the bytes of a handle")
        if value.c_type in ONE_WORD_STRUCTS:
            return f"{value.code}.handle"
        return f"uintptr_t({value.code})" if value.is_address else value.code
    if isinstance(value, IntEnum) and value.name not in _NOT_IN_HIP_6:
        return value.name
    if not isinstance(value, int) or not -(1 << 63) < value < 1 << 64:
        raise NoCppFormError(f"it uses a {type(value).__name__} where C++ needs an integer of 64 bits")
    if value == (1 << 64) - 1:
        return "UINT64_MAX"
    if amount := in_units(value):
        return "{} * {}".format(*amount).removeprefix("1 * ")
    return f"{value:d}u" if value >= 1 << 63 else f"{value:d}"


def count(value: Any) -> str:
    """A number of things, which would mislead in units of bytes."""
    return f"{value:d}" if isinstance(value, int) and abs(value) < 1 << 63 else number(value)


def address(value: Any, c_type: str = "void*") -> str:
    if isinstance(value, Value) and value.is_address:
        return value.code if c_type in ("void*", value.c_type) else f"({c_type})({value.code})"
    return "nullptr" if number(value) == "0" else f"({c_type})uintptr_t({number(value)})"


def byte(value: Any) -> str:
    return f"0x{value % 256:02X}" if isinstance(value, int) else number(value)


def string(value: Any) -> str:
    if isinstance(value, Value) and value.c_type == "const char*":
        return value.code
    if not isinstance(value, str):
        raise NoCppFormError(f"it uses a {type(value).__name__} where C++ needs text")
    return string_literal(value)


def _is_signed(value: Any) -> bool:
    if isinstance(value, Value):
        return not value.is_address and value.c_type not in _UNSIGNED
    return bool(value < 0)


def operand(value: Any, cast: str = "") -> str:
    code = number(value)
    if cast and (value.c_type != cast if isinstance(value, Value) else not code.lstrip("-").isdigit()):
        return f"{cast}({code})"
    return f"({code})" if (value.is_compound if isinstance(value, Value) else " " in code) else code


def combine(left: Any, operator: Operator, right: Any) -> Value:
    for one, other in ((left, right), (right, left)):
        if operator is Operator.ADD and _is_pointer(one) and not _is_pointer(other):
            start = one.code if one.code.startswith("(char*)") else f"(char*){one.code}"
            offset = number(other) if re.fullmatch(r"[^-+&|^<>=]*", number(other)) else operand(other)
            return Value(f"{start} + {offset}", "void*", is_address=True)
    # Python's integers do not wrap, so whatever may be negative is computed as signed.
    signed = operator is Operator.SUB or _is_signed(left) or _is_signed(right)
    if signed and operator in (Operator.FLOORDIV, Operator.MOD):
        function = "floor_mod" if operator is Operator.MOD else "floor_div"
        return Value(f"{function}({number(left)}, {number(right)})", "int64_t")
    cast = "int64_t" if signed else ""
    c_type = "bool" if operator.compares else cast or "size_t"
    first = f"{c_type}({number(left)})" if operator in _SHIFTS else operand(left, cast)
    sign = "/" if operator is Operator.FLOORDIV else operator.value
    return Value(f"{first} {sign} {operand(right, cast)}", c_type, is_compound=True)


def _is_pointer(value: Any) -> bool:
    return isinstance(value, Value) and value.is_address and value.c_type == "void*"

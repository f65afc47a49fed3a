"""A program's values as C++ expressions."""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from hip_regress._calls import kinds
from hip_regress._calls.description import Blob, Kind
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.text import in_units, string_literal

# Names are chosen last, so code holds a variable's number, between characters that no string literal has.
PLACEHOLDER = re.compile("\x01([0-9]+)\x02")
ONE_WORD_STRUCTS = (kinds.AGENT.c_type, kinds.SIGNAL.c_type)
_BLOBS = [kind.c_type for kind in vars(kinds).values() if isinstance(kind, Kind) and kind.ctype is Blob]
_NOT_IN_HIP_6 = {"hipMemAllocationTypeUncached": "Uncached", "hipMemLocationTypeHost": "Host"}


class Binding(IntEnum):
    """How tightly an expression holds together. Compilers want brackets around all but sums and products."""

    LOOSE = 0
    SUM = 1
    PRODUCT = 2
    ATOM = 3


@dataclass(frozen=True)
class Value:
    code: str
    c_type: str
    is_address: bool = False
    binding: Binding = Binding.ATOM
    least: int | None = 0  # that it can be in Python, if its C type is unsigned
    opposite: str = ""  # of a comparison


def number(value: Any) -> str:
    """An integer expression. A pointer counts as its address."""
    if isinstance(value, Value):
        if value.c_type in (*_BLOBS, "const char*"):
            raise NoCppFormError("it computes with, or compares, the bytes of a handle")
        if value.c_type in ONE_WORD_STRUCTS:
            return f"{value.code}.handle"
        return f"uintptr_t({value.code})" if value.is_address else value.code
    if isinstance(value, IntEnum):
        return f"{value:#x} /*{_NOT_IN_HIP_6[value.name]}*/" if value.name in _NOT_IN_HIP_6 else value.name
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


def operand(value: Any, needed: Binding = Binding.ATOM) -> str:
    """In brackets, if it holds together less tightly than is needed."""
    code = number(value)
    if isinstance(value, Value):
        binding = Binding.ATOM if value.is_address else value.binding
    else:
        binding = Binding.PRODUCT if " * " in code else Binding.ATOM
    return f"({code})" if binding < needed else code

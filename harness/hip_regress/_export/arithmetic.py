"""Python's arithmetic in C++, with no cast that it does not need.

Python's integers do not wrap. In 64 bits, a sum, a product or a mask has the same bits whether it is signed
or not, so a value that may be negative is cast only where it is compared, divided or shifted.
"""

from dataclasses import replace
from typing import Any

from hip_regress._calls.program import Operator
from hip_regress._export.values import ONE_WORD_STRUCTS, Binding, Value, number, operand

OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">": "<=", "<=": ">", ">=": "<"}
_SIZES = ("size_t", "uint64_t", "unsigned long long", *ONE_WORD_STRUCTS)
_UNSIGNED = (*_SIZES, "unsigned int", "bool")
_SUMS = (Operator.ADD, Operator.SUB)
_DIVISIONS = (Operator.FLOORDIV, Operator.MOD)
_SHIFTS = (Operator.LSHIFT, Operator.RSHIFT)  # whose result has the left operand's type alone


def combine(left: Any, operator: Operator, right: Any) -> Any:
    if operator is Operator.SUB and right == 0:
        return left
    if operator.compares:
        return _comparison(left, operator.value, right)
    if operator is Operator.ADD and _is_pointer(right):
        left, right = right, left
    if operator in _SUMS and _is_pointer(left) and not _is_pointer(right):
        offset = operand(right, Binding.SUM if operator is Operator.ADD else Binding.PRODUCT)
        code = f"{_in_bytes(left)} {operator.value} {offset}"
        return Value(code, "char*", True, Binding.SUM, _least_of_sum(left, operator, right))
    if operator is Operator.SUB and _is_pointer(left):
        start = _in_bytes(right) if right.binding is Binding.ATOM else f"({right.code})"
        return Value(f"{_in_bytes(left)} - {start}", "int64_t", binding=Binding.LOOSE)
    return _of_integers(left, operator, right)


def with_sign(value: Any) -> str:
    """For a check, which must see a negative result as one."""
    is_computed = isinstance(value, Value) and (value.c_type == "int64_t" or _is_size(value))
    return f"int64_t({number(value)})" if is_computed and _may_be_negative(value) else number(value)


def _of_integers(left: Any, operator: Operator, right: Any) -> Value:
    is_signed = _may_be_negative(left) or _may_be_negative(right)
    if operator in _DIVISIONS and is_signed:
        if not _rounds_up(left, right):
            function = "floor_mod" if operator is Operator.MOD else "floor_div"
            return Value(f"{function}({number(left)}, {number(right)})", "int64_t")
        is_signed = False
    least = _least_of_sum(left, operator, right) if operator in _SUMS else None if is_signed else 0
    c_type = "int64_t" if is_signed else "size_t"
    if operator in _SHIFTS:
        left = _cast(left, c_type)
    elif _is_size(left) or _is_size(right):
        c_type = "size_t"
    elif isinstance(left, Value):
        left = _cast(left, c_type)
    else:
        right = _cast(right, c_type)
    if operator in _SUMS:
        binding, first, second = Binding.SUM, Binding.SUM, Binding.PRODUCT
    elif operator in (Operator.MUL, *_DIVISIONS):
        binding, first, second = Binding.PRODUCT, Binding.PRODUCT, Binding.ATOM
    else:
        binding, first, second = Binding.LOOSE, Binding.ATOM, Binding.ATOM
    sign = "/" if operator is Operator.FLOORDIV else operator.value
    return Value(f"{operand(left, first)} {sign} {operand(right, second)}", c_type, False, binding, least)


def _comparison(left: Any, sign: str, right: Any) -> Value:
    if sign in ("==", "!=") and _is_pointer(left) and _is_pointer(right):
        first, second = left.code, right.code
    else:
        is_as_written = isinstance(right, int) and right >= 0 and not (_is_size(left) or _is_size(right))
        if (_may_be_negative(left) or _may_be_negative(right)) and not is_as_written:
            left, right = _cast(left, "int64_t"), _cast(right, "int64_t")
        first, second = operand(left, Binding.SUM), operand(right, Binding.SUM)
    value = Value(f"{first} {sign} {second}", "bool", binding=Binding.LOOSE)
    return replace(value, opposite=f"{first} {OPPOSITES[sign]} {second}")


def _cast(value: Any, c_type: str) -> Any:
    is_one = isinstance(value, Value) and value.c_type == c_type
    return value if is_one else Value(f"{c_type}({number(value)})", c_type)


def _least(value: Any) -> int | None:
    if isinstance(value, Value):
        return value.least if value.is_address or value.c_type in _UNSIGNED else None
    return int(value)


def _least_of_sum(left: Any, operator: Operator, right: Any) -> int | None:
    first, second = _least(left), _least(right)
    if first is None or second is None or (operator is Operator.SUB and isinstance(right, Value)):
        return None
    return int(operator.function(first, second))


def _may_be_negative(value: Any) -> bool:
    least = _least(value)
    return least is None or least < 0


def _rounds_up(dividend: Any, divisor: Any) -> bool:
    """`size + granule - 1` is not negative, for a granule that it can be divided by."""
    least, unit = _least(dividend), _least(divisor)
    if not isinstance(dividend, Value) or least is None or unit is None or not 0 <= unit <= least + 1:
        return False
    return dividend.binding is Binding.SUM and dividend.code.endswith(f" + {number(divisor)} - 1")


def _is_size(value: Any) -> bool:
    """Whether C++ takes it as unsigned, in 64 bits."""
    if isinstance(value, Value):
        return value.is_address or value.c_type in _SIZES
    return number(value).endswith("iB") or bool(value >= 1 << 63)


def _is_pointer(value: Any) -> bool:
    return isinstance(value, Value) and value.is_address and value.c_type in ("void*", "char*")


def _in_bytes(pointer: Value) -> str:
    return pointer.code if pointer.c_type == "char*" else f"(char*){pointer.code}"

"""Reads a call's arguments and results out of its registers, by its description."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from hip_regress._calls import kinds
from hip_regress._calls.call import BY_VALUE
from hip_regress._calls.description import Array, Blob, ByValue, Fixed, In, Kind, Out, Parameter, Struct
from hip_regress._calls.functions import FUNCTIONS, is_gpu_call

REGISTERS, STACK_WORDS, _POINTED_BYTES = 6, 8, 128
_LISTED = 2  # of an array's elements
_LARGEST_DESCRIPTOR = 1 << 22  # anything above is the address of one
_Values = dict[str, Any]


class _Field(NamedTuple):
    name: str
    kind: Kind
    is_result: bool
    word: int  # the register, or the word of the stack after those
    offset: int | None = None  # from where that points; None if it is the value itself
    stride: int = 0  # of an array
    struct: str = ""


class Decoder:
    def __init__(self, signatures: Sequence[Sequence[Parameter]]) -> None:
        found = {field.name: field for signature in reversed(signatures) for field in _fields(signature)}
        self.pointed = [0] * REGISTERS  # the bytes to copy from where each register points
        self._fields: list[_Field] = []
        for field in sorted(found.values(), key=lambda field: (bool(field.stride), field.word)):
            wanted = list(self.pointed)
            if field.offset is not None or field.kind is kinds.FD_BY_VERSION:
                if field.word >= REGISTERS:
                    continue
                end = (field.offset or 0) + field.stride * (_LISTED - 1) + _size(field.kind)
                wanted[field.word] = max(wanted[field.word], end)
            if sum(wanted) <= _POINTED_BYTES:
                self.pointed = wanted
                self._fields.append(field)
        self._starts = [sum(self.pointed[:index]) for index in range(REGISTERS)]

    def word_of(self, name: str) -> int | None:
        """Where that argument is passed, if it is passed itself."""
        return next(
            (field.word for field in self._fields if field.name == name and field.offset is None), None
        )

    def values(self, words: Sequence[int], pointed: bytes, copied: int) -> tuple[_Values, _Values]:
        """The arguments and the results."""
        arguments: _Values = {}
        results: _Values = {}
        for name, kind, is_result, index, offset, stride, struct in self._fields:
            word = words[index]
            if kind is kinds.FD_BY_VERSION:
                arguments[BY_VALUE] = word <= _LARGEST_DESCRIPTOR
                offset = None if arguments[BY_VALUE] else 0
            if offset is None and kind.ctype is Blob:
                arguments[name] = b"".join(part.to_bytes(8, "little") for part in words[index:][:8])
            elif offset is None:
                arguments[name] = word if kind.ctype is ctypes.c_void_p else kind.ctype(word).value
            elif not word:
                if not stride:
                    arguments[struct or name] = 0
            elif copied >> index & 1:
                start = self._starts[index] + offset
                if stride:
                    numbers = range(min(words[index + 1], _LISTED))
                    arguments[name] = tuple(
                        _read(kind, pointed, start + number * stride) for number in numbers
                    )
                else:
                    (results if is_result else arguments)[name] = _read(kind, pointed, start)
        return arguments, results


def _fields(signature: Sequence[Parameter]) -> Iterator[_Field]:
    """By the calling convention of x86-64: a struct of more than two words goes on the stack."""
    register = stack = 0
    for parameter in signature:
        is_handle = isinstance(parameter, In) and parameter.kind.ctype is Blob
        words = 8 if is_handle else len(parameter.words) if isinstance(parameter, ByValue) else 1
        words += isinstance(parameter, Array)
        if words <= 2 and register + words <= REGISTERS:
            word, register = register, register + words
        else:
            word, stack = REGISTERS + stack, stack + words
        if isinstance(parameter, In | Out):
            is_result = isinstance(parameter, Out)
            yield _Field(parameter.name, parameter.kind, is_result, word, 0 if is_result else None)
        elif isinstance(parameter, ByValue):
            for place, given in enumerate(parameter.words, word):
                if isinstance(given, In):
                    yield _Field(given.name, given.kind, False, place)
        elif isinstance(parameter, Struct):
            for member in parameter.members:
                if not isinstance(content := member.content, Fixed):
                    stride = parameter.stride if isinstance(parameter, Array) and content.kind.element else 0
                    is_result = isinstance(content, Out)
                    yield _Field(
                        content.name, content.kind, is_result, word, member.offset, stride, parameter.name
                    )


@cache
def _size(kind: Kind) -> int:
    special = {kinds.ROCR_MEMORY_HANDLE: 32, kinds.FD_BY_VERSION: 4}
    return special.get(kind) or ctypes.sizeof((kind.element or kind).ctype)


def _read(kind: Kind, pointed: bytes, start: int) -> bytes | int:
    data = pointed[start : start + _size(kind)]
    return data if kind.ctype is Blob else int.from_bytes(data, "little", signed=kind.ctype is ctypes.c_int)


DECODERS = {
    name: Decoder([operation.parameters for operation in function.operations])
    for name, function in FUNCTIONS.items()
    if is_gpu_call(name)
}

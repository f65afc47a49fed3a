"""Reads a call's arguments and results out of what the follower has copied, by the call's description."""

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from hip_regress._calls import kinds
from hip_regress._calls.call import BY_VALUE
from hip_regress._calls.description import Array, Blob, ByValue, Fixed, In, Kind, Out, Parameter, Struct
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import FUNCTIONS, CFunction, is_gpu_call

_REGISTERS = 6
HAS_ARRAY, HAS_KERNEL_POINTERS = 64, 128  # among the bits of `copied`
_READ_ONLY = 1 << 63
_LARGEST_DESCRIPTOR = 1 << 22  # anything above is the address of one
_WORD = struct.Struct("Q").unpack_from
_Values = dict[str, Any]
_Read = Callable[[bytes, int], tuple[Any, ...]]


class _Field(NamedTuple):
    name: str
    content: In | Out | Fixed
    word: int  # the register, or the word of the stack after those
    offset: int | None = None  # from where that points; None if it is the value itself
    parent: Struct | None = None


class Pointed(NamedTuple):
    """What the follower copies from where an argument points, as in board.h."""

    word: int
    is_input: bool
    is_array: bool
    size_in_words: int
    size: int


class Decoder:
    """A value that the description takes as fixed is given only if the program has passed another."""

    def __init__(self, function: CFunction) -> None:
        self._fields = fields = _fields_of(function)
        behind = [field for field in fields if field.offset is not None or _is_either(field)]
        self.pointed = [
            _pointed([field for field in behind if field.word == word])
            for word in dict.fromkeys(field.word for field in behind)
        ]
        self.words = max((field.word + _words(field) for field in fields), default=0)
        self._passed = [
            (field.name, _reader(field.content.kind), 8 * field.word, _usual(field))
            for field in fields
            if field.offset is None
        ]
        self._behind: list[tuple[str, _Read, int, int | None, int, bool, int, str]] = []
        start = 8 * self.words
        for index, pointed in enumerate(self.pointed):
            for field in behind:
                if field.word == pointed.word and not field.content.kind.element:
                    is_either, is_result = _is_either(field), isinstance(field.content, Out)
                    read = _reader(kinds.INT if is_either else field.content.kind)
                    if_null = field.parent.name if field.parent else field.name
                    place = start + (field.offset or 0)
                    self._behind.append(
                        (
                            field.name,
                            read,
                            place,
                            _usual(field),
                            1 << index,
                            is_result,
                            8 * field.word,
                            if_null,
                        )
                    )
            start += 8 * pointed.size_in_words
        self._tail = start
        self._array = next((field for field in fields if isinstance(field.parent, Array)), None)
        self._has_either = any(map(_is_either, fields))

    def word_of(self, name: str) -> int | None:
        """Where that argument is passed, if it is passed itself."""
        return next(
            (field.word for field in self._fields if field.name == name and field.offset is None), None
        )

    def values(self, data: bytes, copied: int) -> tuple[_Values, _Values]:
        """The arguments and the results."""
        arguments: _Values = {}
        results: _Values = {}
        for name, read, place, usual in self._passed:
            if (value := read(data, place)[0]) != usual:
                arguments[name] = value
        if self._has_either:
            arguments[BY_VALUE] = arguments["fd"] <= _LARGEST_DESCRIPTOR
            if not arguments[BY_VALUE]:
                del arguments["fd"]
        for name, read, place, usual, bit, is_result, word, if_null in self._behind:
            if copied & bit:
                if (value := read(data, place)[0]) != usual:
                    (results if is_result else arguments)[name] = value
            elif not _WORD(data, word)[0]:
                arguments[if_null] = 0
        if self._array:
            arguments |= self._listed(self._array, data, copied)
        if copied & HAS_KERNEL_POINTERS:
            arguments |= _kernel_pointers(memoryview(data)[self._tail :].cast("Q").tolist())
        return arguments, results

    def _listed(self, array: _Field, data: bytes, copied: int) -> Iterator[tuple[str, tuple[Any, ...]]]:
        """What a case passes alike in each element is listed too if it differs, as `each_flags`."""
        assert isinstance(array.parent, Array)
        if not copied & HAS_ARRAY and _WORD(data, 8 * array.word + 8)[0]:
            return
        starts = range(self._tail, len(data), array.parent.stride)
        members = [field for field in self._fields if field.word == array.word]
        listed = {field.offset for field in members if field.content.kind.element}
        for field in members:
            kind = field.content.kind
            read = _reader(kind.element or kind)
            values = tuple(read(data, start + (field.offset or 0))[0] for start in starts)
            if kind.element:
                yield field.name, values
            elif field.offset not in listed and len(set(values)) > 1:
                yield f"each_{field.name}", values


def _kernel_pointers(marked: list[int]) -> _Values:
    pointers = tuple(pointer & ~_READ_ONLY for pointer in marked)
    read_only = tuple(pointer for pointer in dict.fromkeys(pointers) if pointer not in marked)
    return {"pointers": pointers, "read_only": read_only}


def _fields_of(function: CFunction) -> list[_Field]:
    """Of all its descriptions, in the order of the arguments."""
    signatures = [operation.parameters for operation in reversed(function.operations)]
    fields = {field.name: field for signature in signatures for field in _fields(signature)}.values()
    described = [field for field in fields if not isinstance(field.content, Fixed)]
    taken = {(field.word, offset) for field in described for offset in (field.offset, None)}
    taken |= {(field.word + 1, None) for field in described if isinstance(field.parent, Array)}
    fixed = [
        field
        for field in fields
        if (field.word, field.offset) not in taken and field.content.kind is not kinds.SKIPPED
    ]
    has_effect = function.verbs and Verb.TELLS not in function.verbs
    return sorted([*described, *(fixed if has_effect else ())], key=lambda field: field.word)


def _fields(signature: Sequence[Parameter]) -> Iterator[_Field]:
    """By the calling convention of x86-64: a struct of more than two words goes on the stack."""
    register = stack = 0
    place = 1
    for parameter in signature:
        is_handle = isinstance(parameter, In) and parameter.kind.ctype is Blob
        words = 8 if is_handle else len(parameter.words) if isinstance(parameter, ByValue) else 1
        words += isinstance(parameter, Array)
        if words <= 2 and register + words <= _REGISTERS:
            word, register = register, register + words
        else:
            word, stack = _REGISTERS + stack, stack + words
        if isinstance(parameter, Fixed):
            yield _Field(str(place), parameter, word)
        elif isinstance(parameter, In | Out):
            yield _Field(parameter.name, parameter, word, 0 if isinstance(parameter, Out) else None)
        elif isinstance(parameter, ByValue):
            for its_word, given in enumerate(parameter.words, word):
                if isinstance(given, In):
                    yield _Field(given.name, given, its_word)
        else:
            for member in parameter.members:
                name = member.path if isinstance(member.content, Fixed) else member.content.name
                yield _Field(name or parameter.name, member.content, word, member.offset, parameter)
        place += 1 + isinstance(parameter, Array)


def _pointed(fields: list[_Field]) -> Pointed:
    """`fields` are all that lie behind one argument."""
    array = next((field.parent for field in fields if isinstance(field.parent, Array)), None)
    sizes = (4 if _is_either(field) else field.offset + _size(field.content.kind) for field in fields)  # type: ignore[operator]
    size = array.stride if array else max(sizes)
    is_input = any(not isinstance(field.content, Out) for field in fields)
    return Pointed(fields[0].word, is_input, bool(array), -(-size // 8), size)


def _is_either(field: _Field) -> bool:
    """Whether it is a descriptor or the address of one."""
    return field.content.kind is kinds.FD_BY_VERSION


def _usual(field: _Field) -> int | None:
    return field.content.value if isinstance(field.content, Fixed) else None


def _words(field: _Field) -> int:
    if field.offset is None:
        return -(-_size(field.content.kind) // 8)
    return 2 if isinstance(field.parent, Array) else 1


def _size(kind: Kind) -> int:
    return 32 if kind is kinds.ROCR_MEMORY_HANDLE else ctypes.sizeof(kind.ctype)


def _reader(kind: Kind) -> _Read:
    return struct.Struct(f"{_size(kind)}s" if kind.ctype is Blob else kind.ctype._type_).unpack_from


DECODERS = {name: Decoder(function) for name, function in FUNCTIONS.items() if is_gpu_call(name)}

"""Reads a call's arguments and results out of its registers, by its description in `_calls/hip.py`."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from hip_regress._calls import kinds
from hip_regress._calls.constants import describe_code
from hip_regress._calls.description import OPERATIONS, Array, Blob, Fixed, In, Kind, Out, Parameter, Struct
from hip_regress._catalogue.sighting import SeenCall

_REGISTERS, STACK_WORDS, _POINTED_BYTES = 6, 8, 128
_LISTED = 2  # of an array's elements
_LARGEST_DESCRIPTOR = 1 << 22  # anything above is the address of one

# Calls that no case makes, each with the described call whose first parameters it shares, and how many.
_ALIKE = {
    "hipEventCreate": ("hipEventCreateWithFlags", 1),
    "hipStreamCreateWithPriority": ("hipStreamCreateWithFlags", 2),
    "hipStreamBeginCaptureToGraph": ("hipStreamBeginCapture", 1),
    "hipGraphInstantiate": ("hipGraphInstantiateWithFlags", 2),
    "hipMemcpyWithStream": ("hipMemcpyAsync", 5),
    "hipHostAlloc": ("hipHostMalloc", 3),
    "hipMallocHost": ("hipHostMalloc", 2),
    "hipFreeHost": ("hipHostFree", 1),
}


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
        found = {each.name: each for signature in reversed(signatures) for each in _fields(signature)}
        self.pointed = [0] * _REGISTERS  # the bytes to copy from where each register points
        self.fields: list[_Field] = []
        for each in sorted(found.values(), key=lambda each: (bool(each.stride), each.word)):
            wanted = list(self.pointed)
            if each.offset is not None or each.kind is kinds.FD_BY_VERSION:
                if each.word >= _REGISTERS:
                    continue
                end = (each.offset or 0) + each.stride * (_LISTED - 1) + _size(each.kind)
                wanted[each.word] = max(wanted[each.word], end)
            if sum(wanted) <= _POINTED_BYTES:
                self.pointed = wanted
                self.fields.append(each)
        self.kinds = {each.name: each.kind for each in self.fields}
        self._starts = [sum(self.pointed[:index]) for index in range(_REGISTERS)]

    def values(self, words: Sequence[int], pointed: bytes, copied: int) -> Iterator[tuple[bool, str, Any]]:
        """Each with whether it is a result, and its name."""
        for name, kind, is_result, index, offset, stride, struct in self.fields:
            word = words[index]
            if kind is kinds.FD_BY_VERSION and word > _LARGEST_DESCRIPTOR:
                offset = 0
            if offset is None and kind.ctype is Blob:
                yield False, name, b"".join(each.to_bytes(8, "little") for each in words[index:][:8])
            elif offset is None:
                yield False, name, word if kind.ctype is ctypes.c_void_p else kind.ctype(word).value
            elif not word:
                if not stride:
                    yield False, struct or name, 0
            elif copied >> index & 1:
                start = self._starts[index] + offset
                if stride:
                    numbers = range(min(words[index + 1], _LISTED))
                    yield False, name, tuple(_read(kind, pointed, start + each * stride) for each in numbers)
                else:
                    yield is_result, name, _read(kind, pointed, start)


@dataclass(slots=True)
class Call:
    function: str
    pid: int
    thread: int
    code: int | None  # None while it has not returned
    start_ns: int  # 0 if it was not timed
    end_ns: int
    device: int
    sequence: int  # of a thread's latest call: it changes with each call
    answers: int  # and this with each that returns anything but "not ready"
    words: Sequence[int]
    _pointed: bytes
    _copied: int
    _decoded: tuple[dict[str, Any], dict[str, Any]] | None = None

    def _decode(self) -> tuple[dict[str, Any], dict[str, Any]]:
        self._decoded = ({}, {})
        if decoder := DECODERS.get(self.function):
            for is_result, name, value in decoder.values(self.words, self._pointed, self._copied):
                self._decoded[is_result][name] = value
        return self._decoded

    @property
    def arguments(self) -> dict[str, Any]:
        return (self._decoded or self._decode())[0]

    @property
    def results(self) -> dict[str, Any]:
        return (self._decoded or self._decode())[1] if self.code == 0 else {}

    @property
    def text(self) -> str:
        """What an event has in place of a call's arguments."""
        data = b"".join(word.to_bytes(8, "little") for word in self.words)
        return data.partition(b"\0")[0].decode(errors="replace")

    def seen(self, process: str) -> SeenCall:
        return SeenCall(self.function, process, self.thread, self.arguments, self.results, self.code)

    def __str__(self) -> str:
        return f"{self.function}({self._show(self.arguments) if self.function in DECODERS else '...'})"

    @property
    def outcome(self) -> str:
        if self.code is None:
            return "never returned"
        return f"error {describe_code(self.code)}" if self.code else self._show(self.results) or "ok"

    def _show(self, values: dict[str, Any]) -> str:
        def show(name: str, value: Any) -> str:
            kind = DECODERS[self.function].kinds.get(name)
            if isinstance(value, bytes):
                return f"{value[:8].hex()}..."
            return kind.show(value) if kind and (value or kind.ctype is not Blob) else "NULL"

        return ", ".join(f"{name}={show(name, value)}" for name, value in values.items())


def decode(function: str, fields: Sequence[Any], is_over: bool) -> Call:
    """`fields` are those of a `Record` in board.h."""
    sequence, start, end, pid, thread, code, _, _, copied, device, answers = fields[:11]
    code = code if is_over else None
    return Call(
        function, pid, thread, code, start, end, device, sequence, answers, fields[11:-1], fields[-1], copied
    )


def _fields(signature: Sequence[Parameter]) -> Iterator[_Field]:
    """By the calling convention of x86-64, for calls that take no struct by value but a handle."""
    word = 0
    for each in signature:
        if isinstance(each, In) and each.kind.ctype is Blob:
            yield _Field(each.name, each.kind, False, _REGISTERS)
            continue
        if isinstance(each, In | Out):
            is_result = isinstance(each, Out)
            yield _Field(each.name, each.kind, is_result, word, 0 if is_result else None)
        for member in each.members if isinstance(each, Struct) else ():
            if not isinstance(content := member.content, Fixed):
                stride = each.stride if isinstance(each, Array) and content.kind.element else 0
                is_result = isinstance(content, Out)
                assert isinstance(each, Struct)
                yield _Field(content.name, content.kind, is_result, word, member.offset, stride, each.name)
        word += 2 if isinstance(each, Array) else 1


@cache
def _size(kind: Kind) -> int:
    special = {kinds.ROCR_MEMORY_HANDLE: 32, kinds.FD_BY_VERSION: 4}
    return special.get(kind) or ctypes.sizeof((kind.element or kind).ctype)


def _read(kind: Kind, pointed: bytes, start: int) -> bytes | int:
    data = pointed[start : start + _size(kind)]
    return data if kind.ctype is Blob else int.from_bytes(data, "little", signed=kind.ctype is ctypes.c_int)


def _decoders() -> dict[str, Decoder]:
    signatures: dict[str, list[Sequence[Parameter]]] = {}
    for operation in OPERATIONS:
        signatures.setdefault(operation.function, []).append(operation.parameters)
    signatures |= {name: [signatures[like][0][:count]] for name, (like, count) in _ALIKE.items()}
    decoders = {name: Decoder(each) for name, each in signatures.items()}
    # A program that is built for a default stream per thread calls these twins.
    on_streams = (
        name for name in decoders if name.startswith(("hipStream", "hipMemcpy", "hipMemset", "hipGraphL"))
    )
    return decoders | {f"{name}_spt": decoders[name] for name in (*on_streams, "hipEventRecord")}


DECODERS = _decoders()

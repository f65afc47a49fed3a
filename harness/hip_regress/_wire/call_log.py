"""Each thread's GPU calls, in memory shared with the supervisor.

The supervisor reads it without the worker's help, so it outlives a crash and names the call in a hang.
A thread keeps its first and its latest calls; those between are cut.
"""

import ctypes
import mmap
import os
import struct
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from time import monotonic_ns

from hip_regress._gpu.description import OPERATIONS, Arguments, Blob, In, Operation, Out

MAX_THREADS = 256
_HEAD, _TAIL = 128, 384
_RECORD = 128
_THREAD = struct.Struct("<QQQ")  # calls begun, kernel's thread ID, pthread ID
_ENTRY = "<qHxxxxxxq"  # end (0 while in the call), operation, start; then the inputs
_EXIT_AT = 96  # code; then the outputs
_RECORDS_AT = MAX_THREADS * _THREAD.size
_SIZE = _RECORDS_AT + MAX_THREADS * (_HEAD + _TAIL) * _RECORD
_PREFIX = struct.Struct(_ENTRY)

Enter = Callable[[Arguments], int]
Leave = Callable[[int, int, Arguments], None]


@dataclass(frozen=True)
class Call:
    operation: Operation
    inputs: Arguments
    start_ns: int
    end_ns: int | None  # None if it never returned
    code: int
    outputs: Arguments


def _format(values: tuple[In | Out, ...]) -> str:
    formats = {Blob: "16s", ctypes.c_int: "q"}
    return "".join(formats.get(value.kind.ctype, "Q") for value in values)


@cache
def _layouts(operation: Operation) -> tuple[struct.Struct, struct.Struct]:
    entering = struct.Struct(_ENTRY + _format(operation.inputs))
    leaving = struct.Struct("<q" + _format(operation.outputs))
    assert entering.size <= _EXIT_AT and leaving.size <= _RECORD - _EXIT_AT, operation.name
    return entering, leaving


def _slot(position: int) -> int:
    return position if position < _HEAD else _HEAD + (position - _HEAD) % _TAIL


class ThreadLog:
    """One thread's part of the log. That thread alone writes it."""

    kept_first = _HEAD

    def __init__(self, memory: mmap.mmap, number: int) -> None:
        self.number = number
        self._memory = memory
        self._header = number * _THREAD.size
        self._records = _RECORDS_AT + number * (_HEAD + _TAIL) * _RECORD

    def claim(self) -> None:
        ids = threading.get_native_id(), threading.get_ident()
        _THREAD.pack_into(self._memory, self._header, self.count, *ids)

    def writers(self, operation: Operation) -> tuple[Enter, Leave]:
        """`enter(inputs)` gives the record's place, for `leave(place, code, outputs)`.

        Every call of a race runs both, so they look nothing up.
        """
        pack_entry, pack_exit = (layout.pack_into for layout in _layouts(operation))
        memory, words = self._memory, memoryview(self._memory).cast("q")
        index, records, counter = operation.index, self._records, self._header // 8

        def enter(inputs: Arguments) -> int:
            begun = words[counter]
            at = records + _slot(begun) * _RECORD
            pack_entry(memory, at, 0, index, monotonic_ns(), *inputs)
            words[counter] = begun + 1
            return at

        def leave(at: int, code: int, outputs: Arguments) -> None:
            pack_exit(memory, at + _EXIT_AT, code, *outputs)
            words[at // 8] = monotonic_ns()

        return enter, leave

    @property
    def count(self) -> int:
        return int(_THREAD.unpack_from(self._memory, self._header)[0])

    @property
    def native_id(self) -> int:
        return int(_THREAD.unpack_from(self._memory, self._header)[1])

    @property
    def pthread_id(self) -> int:
        return int(_THREAD.unpack_from(self._memory, self._header)[2])

    @property
    def cut(self) -> int:
        return max(0, self.count - _HEAD - _TAIL)

    def last(self) -> Call | None:
        count = self.count
        return self._read(count - 1) if count else None

    def calls(self) -> Iterator[Call]:
        count = self.count
        for position in (*range(min(count, _HEAD)), *range(max(_HEAD, count - _TAIL), count)):
            yield self._read(position)

    def _read(self, position: int) -> Call:
        at = self._records + _slot(position) * _RECORD
        record = self._memory[at : at + _RECORD]
        end, index, start = _PREFIX.unpack_from(record)
        operation = OPERATIONS[index]
        entering, leaving = _layouts(operation)
        code, *outputs = leaving.unpack_from(record, _EXIT_AT) if end else (0,)
        return Call(operation, entering.unpack_from(record)[3:], start, end or None, code, tuple(outputs))


class CallLog:
    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, _SIZE)

    @staticmethod
    def new_descriptor() -> int:
        descriptor = os.memfd_create("hip-regress-calls")
        os.ftruncate(descriptor, _SIZE)
        return descriptor

    def thread(self, number: int) -> ThreadLog:
        return ThreadLog(self._memory, number)

    def threads(self) -> list[ThreadLog]:
        headers = _THREAD.iter_unpack(self._memory[:_RECORDS_AT])
        return [self.thread(number) for number, (_, native_id, _) in enumerate(headers) if native_id]

    def progress(self) -> bytes:
        """Changes whenever any thread begins a call."""
        return self._memory[:_RECORDS_AT]

    def close(self) -> None:
        self._memory.close()

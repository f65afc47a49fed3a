"""Each thread's GPU calls, in memory shared with the supervisor.

The supervisor reads it without the worker's help, so it outlives a crash and names the call in a hang.
A thread keeps its first and its latest calls; those between are cut.
"""

import ctypes
import marshal
import mmap
import os
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import repeat
from time import monotonic_ns
from typing import Any

from hip_regress._calls.call import Call, arguments_of, named
from hip_regress._calls.constants import Code
from hip_regress._calls.description import OPERATIONS, Arguments, Blob, In, Operation, Out
from hip_regress._calls.functions import function_named
from hip_regress._wire import libc, namespaces

MAX_THREADS = 256
_HEAD, _TAIL = 128, 384
_RECORD = 256
_THREAD = struct.Struct("<QQQQQ")  # calls begun, kernel's thread ID, pthread ID, polls, place
_POLLS_AT, _PLACE_AT = 24, 32
_PREFIX = struct.Struct("<qiiq")  # end (0 while in the call), code, operation, start; then the inputs
_CODE_AT, _OUTPUTS_AT = 8, 176
_LISTED = struct.Struct("<9q")  # a list's length, and its first values
# A user's own call, through hip-python, has no description. Its values are marshalled.
_OWN = -1
_OWN_ENTRY = struct.Struct(f"<12xiq{_OUTPUTS_AT - _PREFIX.size}s")
_OWN_RESULT = struct.Struct(f"{_RECORD - _OUTPUTS_AT}s")
_RECORDS_AT = MAX_THREADS * _THREAD.size
_SIZE = _RECORDS_AT + MAX_THREADS * (_HEAD + _TAIL) * _RECORD

Enter = Callable[[Arguments], int]
Leave = Callable[[int, int, Arguments], None]


Values = list[int | str]


def _fitted(values: Values, size: int) -> bytes:
    while len(data := marshal.dumps(values)) > size:
        values = values[:-1]
    return data


def _own_call(record: bytes) -> Call:
    """hip-python leaves the outputs out of the arguments, and returns them."""
    function, *given = marshal.loads(record[_PREFIX.size :])
    operations = function_named(function).operations
    inputs = [given for given in operations[0].parameters if not isinstance(given, Out)] if operations else []
    outputs = operations[0].outputs if operations else ()
    results = marshal.loads(record[_OUTPUTS_AT:]) if _PREFIX.unpack_from(record)[0] else []
    return Call(function, arguments=named(inputs, given), results=named(outputs, results))


def _described_call(record: bytes, operation: Operation, has_succeeded: bool) -> Call:
    entering, leaving = _layouts(operation)
    inputs = _with_lists(operation, _unpack_list, entering.unpack_from(record)[2:])
    outputs = zip(operation.outputs, leaving.unpack_from(record, _OUTPUTS_AT), strict=True)
    results = {result.name: value for result, value in outputs if has_succeeded}
    return Call(operation.function, arguments=arguments_of(operation, inputs), results=results)


def _format(values: tuple[In | Out, ...]) -> str:
    formats = {Blob: "64s", list: f"{_LISTED.size}s", ctypes.c_int: "q"}
    return "".join(formats.get(value.kind.ctype, "Q") for value in values)


@cache
def _layouts(operation: Operation) -> tuple[struct.Struct, struct.Struct]:
    entering = struct.Struct("<12xiq" + _format(operation.inputs))  # its padding clears the end and the code
    leaving = struct.Struct("<" + _format(operation.outputs))
    assert entering.size <= _OUTPUTS_AT and leaving.size <= _RECORD - _OUTPUTS_AT, operation.name
    return entering, leaving


def _pack_list(values: Sequence[int]) -> bytes:
    return _LISTED.pack(*[len(values), *values, *repeat(0, 8)][:9])


def _unpack_list(packed: bytes) -> Arguments:
    length, *values = _LISTED.unpack(packed)
    return (*values, ...) if length > len(values) else tuple(values[:length])


def _with_lists(operation: Operation, change: Callable[[Any], Any], inputs: Arguments) -> Arguments:
    pairs = zip(operation.inputs, inputs, strict=True)
    return tuple(change(value) if given.kind.element else value for given, value in pairs)


class ThreadLog:
    """One thread's part of the log. That thread alone writes it."""

    kept_first = _HEAD

    def __init__(self, memory: mmap.mmap, number: int) -> None:
        self.number = number
        self._memory = memory
        self._header = number * _THREAD.size
        self._head = _RECORDS_AT + number * (_HEAD + _TAIL) * _RECORD
        self._tail = self._head + _HEAD * _RECORD

    def claim(self) -> None:
        ids = namespaces.outer_thread_id(), threading.get_ident()
        _THREAD.pack_into(self._memory, self._header, self.count, *ids, self.polls, 0)

    def writers(self, operation: Operation) -> tuple[Enter, Leave]:
        """`enter(inputs)` gives the record's place, for `leave(place, code, outputs)`.

        Every call of a race runs both, so they look nothing up.
        """
        pack_entry, pack_outputs = (layout.pack_into for layout in _layouts(operation))
        memory, words = self._memory, memoryview(self._memory).cast("q")
        index, head, tail, counter = operation.index, self._head, self._tail, self._header // 8

        def enter(inputs: Arguments) -> int:
            begun = words[counter]
            at = head + begun * _RECORD if begun < _HEAD else tail + begun % _TAIL * _RECORD
            pack_entry(memory, at, index, monotonic_ns(), *inputs)
            words[counter] = begun + 1
            return at

        def leave(at: int, code: int, outputs: Arguments) -> None:
            if code:
                struct.pack_into("<i", memory, at + _CODE_AT, code)
            if outputs:
                pack_outputs(memory, at + _OUTPUTS_AT, *outputs)
            words[at // 8] = monotonic_ns()

        if any(given.kind.element for given in operation.inputs):
            return lambda inputs: enter(_with_lists(operation, _pack_list, inputs)), leave
        return enter, leave

    def enter_own(self, function: str, arguments: Values) -> int:
        begun = self.count
        at = self._place(begun)
        entry = _OWN_ENTRY.pack(
            _OWN, monotonic_ns(), _fitted([function, *arguments], _OUTPUTS_AT - _PREFIX.size)
        )
        self._memory[at : at + len(entry)] = entry
        self._store(self._header, begun + 1)
        return at

    def leave_own(self, at: int, code: int, results: Values) -> None:
        struct.pack_into("<i", self._memory, at + _CODE_AT, code)
        _OWN_RESULT.pack_into(self._memory, at + _OUTPUTS_AT, _fitted(results, _OWN_RESULT.size))
        if code == Code.hipErrorNotReady:
            self._store(self._header + _POLLS_AT, self.polls + 1)
        self._store(at, monotonic_ns())

    def _store(self, at: int, word: int) -> None:
        """In one step. `pack_into` first writes zeros, which the supervisor might read."""
        memoryview(self._memory).cast("q")[at // 8] = word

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
    def polls(self) -> int:
        return int(_THREAD.unpack_from(self._memory, self._header)[3])

    @property
    def place(self) -> int:
        """How many it has begun of the steps that it was sent together."""
        return int(_THREAD.unpack_from(self._memory, self._header)[4])

    @place.setter
    def place(self, place: int) -> None:
        self._store(self._header + _PLACE_AT, place)

    @property
    def cut(self) -> int:
        return max(0, self.count - _HEAD - _TAIL)

    def last(self) -> Call | None:
        count = self.count
        return self._read(count - 1) if count else None

    def last_function(self) -> str | None:
        """Quicker than `last`, for a call that has a description."""
        index = _PREFIX.unpack_from(self._memory, self._place(self.count - 1))[2] if self.count else _OWN
        return None if index == _OWN else OPERATIONS[index].function

    def calls(self, process: str) -> Iterator[Call]:
        count = self.count
        for position in (*range(min(count, _HEAD)), *range(max(_HEAD, count - _TAIL), count)):
            yield self._read(position, process)

    def _place(self, position: int) -> int:
        return (
            self._head + position * _RECORD if position < _HEAD else self._tail + position % _TAIL * _RECORD
        )

    def _read(self, position: int, process: str = "") -> Call:
        at = self._place(position)
        record = self._memory[at : at + _RECORD]
        end, code, index, start = _PREFIX.unpack_from(record)
        is_own = index == _OWN
        call = (
            _own_call(record)
            if is_own
            else _described_call(record, OPERATIONS[index], bool(end and not code))
        )
        call.process, call.thread, call.start_ns, call.end_ns = process, self.number, start, end
        call.code = code if end else None
        return call


class CallLog:
    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, _SIZE)
        self._reached = [0] * MAX_THREADS

    @staticmethod
    def new_descriptor() -> int:
        descriptor = libc.memfd_create("hip-regress-calls")
        os.ftruncate(descriptor, _SIZE)
        return descriptor

    def thread(self, number: int) -> ThreadLog:
        return ThreadLog(self._memory, number)

    def threads(self) -> list[ThreadLog]:
        headers = _THREAD.iter_unpack(self._memory[:_RECORDS_AT])
        return [self.thread(number) for number, (_, native_id, *_) in enumerate(headers) if native_id]

    def progress(self) -> int:
        """Grows whenever a thread begins a call, unless it only polls."""
        main = self.thread(0)
        last = main.last()
        # Threads that run meanwhile must not hide a main thread that is stuck in a call.
        for thread in [main] if last and last.code is None else self.threads():
            # A poll counts as a call until it returns, so the difference wavers. Its peak does not.
            self._reached[thread.number] = max(self._reached[thread.number], thread.count - thread.polls)
        return sum(self._reached)

    def close(self) -> None:
        self._memory.close()

"""Pairs the lines with which ROCm's log begins and ends each call."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hip_regress._calls.description import OPERATIONS, Array, Blob, In, Out, Parameter, Struct
from hip_regress._catalogue.sighting import SeenCall
from hip_regress._diagnose.trace import Trace

_MOST_OPEN = 4096
_MOST_FUNCTIONS = 2048  # HIP has a quarter as many
# They repeat another call's error, and the first two never log that they return.
_ECHOES = frozenset({"hipGetLastError", "hipExtGetLastError", "hipPeekAtLastError"})
_SIGNATURES = {each.function: each.parameters for each in reversed(OPERATIONS)}
_SIGNATURES["hipEventCreate"] = _SIGNATURES["hipEventCreateWithFlags"][:1]
_END_WITH_A_COUNT = {
    each.function for each in OPERATIONS if any(type(p) is Array for p in each.parameters[-1:])
}
_NUMBER = re.compile(r"(?:\w+:)?(0x[0-9a-f]{1,16}|[1-9][0-9]{0,19}|0)\b")


@dataclass(slots=True, eq=False)
class LoggedCall:
    function: str
    pid: str  # or whatever else tells the process, such as a launcher's prefix
    thread: int  # 0 if the log does not tell
    start_ns: int  # the line's number, since the clocks of several machines may be in one log
    microseconds: int
    given: str = ""
    returned: str = ""
    code: int | None = None

    @property
    def line(self) -> int:
        return self.start_ns

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self._arguments(self.given.split(", ")))

    def seen(self) -> SeenCall:
        made = [
            each.name for each in self._parameters if isinstance(each, Out) and each.kind.ctype is not Blob
        ]
        result = _NUMBER.match(self.returned) if len(made) == 1 and self.code == 0 else None
        results = {made[0]: int(result[1], 0)} if result else {}
        return SeenCall(self.function, self.pid, self.thread, self.arguments, results, self.code)

    def __str__(self) -> str:
        return f"{self.function}({self.given})"

    @property
    def _parameters(self) -> tuple[Parameter, ...]:
        return _SIGNATURES.get(self.function.removesuffix("_spt"), ())

    def _arguments(self, words: list[str]) -> Iterator[tuple[str, int]]:
        """The log shows only the address of a struct, an output or a handle."""
        if len(words) != len(self._parameters):
            return
        if self.function in _END_WITH_A_COUNT and (count := _NUMBER.fullmatch(words[-1])):
            yield "count", int(count[1], 0)
        for each, word in zip(self._parameters, words, strict=True):
            if word.endswith("<null>") and isinstance(each, In | Out | Struct):
                yield each.name, 0
            elif isinstance(each, In) and each.kind.ctype is not Blob:
                if number := _NUMBER.fullmatch(word):
                    yield each.name, int(number[1], 0)
                elif each.kind.enum and word in each.kind.enum.__members__:
                    yield each.name, each.kind.enum[word]


class LoggedCalls:
    def __init__(self) -> None:
        self.trace = Trace[LoggedCall]()
        # By process and thread. Where the log names no threads, by process and function, the latest last.
        self._open: dict[tuple[str, int | str], list[LoggedCall]] = {}
        self._opened = 0

    def begin(self, call: LoggedCall) -> None:
        """Where the log names no threads, calls that overlap are given threads of their own."""
        if call.function in _ECHOES:
            return
        key = call.pid, call.thread or call.function
        if call.thread and key in self._open:  # some paths of the runtime return without a word
            self._add(self._close(key), 0)
        elif self._opened == _MOST_OPEN:
            self._add(self._close(next(iter(self._open))), 0)
        call.thread = call.thread or -self._opened
        self._open.setdefault(key, []).append(call)
        self._opened += 1

    def end(self, pid: str, thread: int, function: str, code: int, returned: str, line: int) -> None:
        key = pid, thread or function
        if key in self._open and self._open[key][-1].function == function:
            call = self._close(key)
            call.returned = returned
            self._add(call, code)
        elif function not in _ECHOES:  # it began before the log did
            self._add(LoggedCall(function, pid, thread, line, 0, returned=returned), code)

    @property
    def unreturned(self) -> list[LoggedCall]:
        """In the order in which they began."""
        return sorted((call for calls in self._open.values() for call in calls), key=lambda call: call.line)

    def history(self) -> list[SeenCall]:
        return [each.seen() for each in sorted([*self.trace.calls, *self.unreturned], key=lambda c: c.line)]

    def _close(self, key: tuple[str, int | str]) -> LoggedCall:
        calls = self._open[key]
        if len(calls) == 1:
            del self._open[key]
        self._opened -= 1
        return calls.pop()

    def _add(self, call: LoggedCall, code: int) -> None:
        call.code = code
        if len(self.trace.counts) < _MOST_FUNCTIONS or call.function in self.trace.counts:
            self.trace.add(call)

"""Pairs the lines with which ROCm's log begins and ends each call.

A call's times are the numbers of its lines, since the clocks of several machines may be in one log.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from hip_regress._calls.call import Call, named
from hip_regress._calls.description import Array, Blob, In, Out, Struct
from hip_regress._calls.functions import function_named
from hip_regress._calls.trigger import When
from hip_regress._diagnose.trace import Trace
from hip_regress._matching.history import History

_MOST_OPEN = _MOST_PROCESSES = 4096
_MOST_FUNCTIONS = 2048  # HIP has a quarter as many
# They repeat another call's error, and the first two never log that they return.
_ECHOES = frozenset({"hipGetLastError", "hipExtGetLastError", "hipPeekAtLastError"})
_NUMBER = re.compile(r"(?:\w+:)?(0x[0-9a-f]{1,16}|[1-9][0-9]{0,19}|0)\b")
_OUTER_COMMA = re.compile(r", (?![^{]*})")


class Beginning(NamedTuple):
    function: str
    process: str  # or whatever else tells it, such as a launcher's prefix
    thread: int  # 0 if the log does not tell
    line: int
    microseconds: int = 0
    given: str = ""

    def call(self, code: int | None = None, returned: str = "", line: int = 0) -> Call:
        arguments, results = _values(self.function, self.given, returned if code == 0 else "")
        return Call(self.function, self.process, self.thread, arguments, results, code, self.line, line)


class LoggedCalls:
    def __init__(self, triggers: list[When]) -> None:
        self.trace = Trace()
        self.history = History(triggers)
        # By process and thread. Where the log names no threads, by process and function, the latest last.
        self._open: dict[tuple[str, int | str], list[Beginning]] = {}
        self._opened = 0

    def begin(self, beginning: Beginning) -> None:
        """Where the log names no threads, calls that overlap are given threads of their own."""
        if beginning.function in _ECHOES:
            return
        key = beginning.process, beginning.thread or beginning.function
        if beginning.thread and key in self._open:  # some paths of the runtime return without a word
            self._add(self._close(key).call(0))
        elif self._opened == _MOST_OPEN:
            self._add(self._close(next(iter(self._open))).call(0))
        self._open.setdefault(key, []).append(
            beginning if beginning.thread else beginning._replace(thread=-self._opened)
        )
        self._opened += 1

    def end(self, process: str, thread: int, function: str, code: int, returned: str, line: int) -> None:
        key = process, thread or function
        if key in self._open and self._open[key][-1].function == function:
            self._add(self._close(key).call(code, returned, line))
        elif function not in _ECHOES:  # it began before the log did
            self._add(Beginning(function, process, thread, line).call(code, returned, line))

    @property
    def is_in_call(self) -> bool:
        return self._opened > 0

    @property
    def unreturned(self) -> list[Beginning]:
        """The calls that have not returned, in the order in which they began."""
        return sorted((call for calls in self._open.values() for call in calls), key=lambda call: call.line)

    def _close(self, key: tuple[str, int | str]) -> Beginning:
        calls = self._open[key]
        if len(calls) == 1:
            del self._open[key]
        self._opened -= 1
        return calls.pop()

    def _add(self, call: Call) -> None:
        if len(self.trace.counts) < _MOST_FUNCTIONS or call.function in self.trace.counts:
            self.trace.add(call)
            processes = self.history.state.processes
            if len(processes) < _MOST_PROCESSES or call.process in processes:
                self.history.add(call)


@lru_cache(maxsize=4096)
def _values(function: str, given: str, returned: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The log shows only the address of a struct, an output or a handle, and at most one result."""
    words = [_value(word) for word in _OUTER_COMMA.split(given) if word]
    operations = function_named(function).operations
    parameters = operations[0].parameters if operations else ()
    has_count = bool(parameters) and isinstance(parameters[-1], Array)
    if len(words) != len(parameters) + has_count:
        return named((), words), {}
    pairs = zip(parameters, words, strict=False)
    kept = [
        (parameter, word)
        for parameter, word in pairs
        if isinstance(parameter, In) or (word == 0 and isinstance(parameter, Out | Struct))
    ]
    arguments = named([parameter for parameter, _ in kept], [word for _, word in kept])
    arguments |= {"count": words[-1]} if has_count and isinstance(words[-1], int) else {}
    made = [result for result in parameters if isinstance(result, Out) and result.kind.ctype is not Blob]
    result = _NUMBER.match(returned) if len(made) == 1 else None
    return arguments, {made[0].name: int(result[1], 0)} if result else {}


def _value(word: str) -> int | str:
    number = _NUMBER.fullmatch(word)
    return 0 if word.endswith("<null>") else int(number[1], 0) if number else word

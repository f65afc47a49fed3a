"""The calls of a whole program, of which a bounded number is kept, and those among them that failed."""

from collections import Counter, deque

from hip_regress._calls.call import Call
from hip_regress._calls.constants import Code

_FIRST, _LAST, _MOST_FAILURES = 5000, 5000, 8
_MOST_OF_A_FUNCTION = 16  # that are kept even from the middle

# Answers, not failures.
_HARMLESS = (
    *(Code.hipErrorNotReady, Code.hipErrorPeerAccessAlreadyEnabled, Code.hipErrorPeerAccessNotEnabled),
    Code.hipErrorHostMemoryAlreadyRegistered,
)
# Libraries call these to learn whether a pointer is the GPU's, or whether a module has a name.
_QUESTIONS = {
    "hipPointerGetAttributes": Code.hipErrorInvalidValue,
    "hipPointerGetAttribute": Code.hipErrorInvalidValue,
    "hipModuleGetFunction": Code.hipErrorNotFound,
    "hipModuleGetGlobal": Code.hipErrorNotFound,
    "hipGraphExecUpdate": Code.hipErrorGraphExecUpdateFailure,
    "hipEventElapsedTime": Code.hipErrorNotReady,
}
# Every later call repeats these.
STICKY = (Code.hipErrorIllegalAddress, Code.hipErrorLaunchFailure, Code.hipErrorAssert)


def is_answer(call: Call) -> bool:
    return call.code in _HARMLESS or _QUESTIONS.get(call.function) == call.code


class Trace:
    def __init__(self) -> None:
        self.counts = Counter[str]()
        self.harmless: dict[tuple[str, int], Call] = {}
        self._first: list[Call] = []
        self._last: deque[Call] = deque(maxlen=_LAST)
        self._failures: dict[tuple[str, int], Call] = {}
        self._out_of_memory: dict[tuple[str, str], Call] = {}

    def add(self, call: Call) -> None:
        self.counts[call.function] += 1
        is_new_failure = bool(call.code) and self._note_failure(call)
        if not call.code and self._out_of_memory:
            self._note_recovery(call)
        if len(self._first) < _FIRST or is_new_failure or self.counts[call.function] <= _MOST_OF_A_FUNCTION:
            self._first.append(call)
        else:
            self._last.append(call)

    @property
    def calls(self) -> list[Call]:
        return sorted([*self._first, *self._last], key=lambda call: call.start_ns)

    @property
    def failures(self) -> list[Call]:
        """The first with each function and code, in order. Of many, the earliest and the latest."""
        found = list(self._failures.values())
        del found[_MOST_FAILURES // 2 : -_MOST_FAILURES // 2]
        return found

    def _note_failure(self, call: Call) -> bool:
        assert call.code
        key = ("" if call.code in STICKY else call.function, call.code)
        if call.code == Code.hipErrorOutOfMemory:
            self._out_of_memory[call.process, call.function] = call
        return (self.harmless if is_answer(call) else self._failures).setdefault(key, call) is call

    def _note_recovery(self, call: Call) -> None:
        """A caching allocator, such as PyTorch's, empties its cache and asks again."""
        failed = self._out_of_memory.get((call.process, call.function))
        if failed and call.arguments.get("size", -1) >= failed.arguments.get("size", 0):
            del self._out_of_memory[call.process, call.function]
            if not any(function == call.function for _, function in self._out_of_memory):
                self._failures.pop((call.function, Code.hipErrorOutOfMemory), None)

"""The streams that wait for a value in memory. HIP has a kernel poll for it, so the GPU seems to work."""

import contextlib
import os
from collections import deque
from collections.abc import Mapping

from hip_regress._calls.call import Call
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import function_named
from hip_regress._state.order import Queue
from hip_regress._state.state import State, queue_of

_MOST_OF_A_STREAM = 64


class Flags:
    def __init__(self, state: State) -> None:
        self._state = state
        self._waits: dict[Queue, deque[tuple[int, Call]]] = {}  # each with its number in the stream's work

    def add(self, call: Call) -> None:
        """The state must have taken the call already."""
        if call.code or "pointer" not in call.arguments:
            return
        if Verb.AWAITS_OTHERS in function_named(call.function).verbs:
            self._forget_finished()
            queue = queue_of(self._state.stream_of(call))
            self._waits.setdefault(queue, deque(maxlen=_MOST_OF_A_STREAM)).append((queue.last, call))

    def count_held_streams(self, pids: Mapping[str, int]) -> int:
        """`pids` has the living processes by their names."""
        self._forget_finished()
        return sum(
            any(
                number > queue.done and call.process in pids and not _is_set(call, pids[call.process])
                for number, call in waits
            )
            for queue, waits in self._waits.items()
        )

    def _forget_finished(self) -> None:
        self._waits = {queue: waits for queue, waits in self._waits.items() if waits[-1][0] > queue.done}


def _is_set(wait: Call, pid: int) -> bool:
    """False if it cannot be read, as in device memory."""
    size = 8 if "64" in wait.function else 4
    with contextlib.suppress(OSError, LookupError, OverflowError), open(f"/proc/{pid}/mem", "rb") as memory:
        mask = wait.arguments["mask"] & (1 << 8 * size) - 1
        found = int.from_bytes(os.pread(memory.fileno(), size, wait.arguments["pointer"]), "little") & mask
        value = wait.arguments["value"] & (1 << 8 * size) - 1
        # These are hipStreamWaitValueGte, Eq, And and Nor.
        tests = found >= value, found == value, found & value, ~(found | value) & mask
        return bool(tests[wait.arguments["flags"]])
    return False

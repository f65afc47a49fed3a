"""`python -m hip_regress._processes.loop_reader THREAD`: exits with 0 if the thread only polls its memory.

It steps the thread through a few rounds of its loop. One that counts, computes or reads a clock never has
the same registers again. It is a process of its own for the same reasons as `backtrace_reader`.
"""

import ctypes
import os
import signal
import struct
import sys
from collections.abc import Iterator
from time import monotonic

from hip_regress._processes.backtrace_reader import (
    GETREGS,
    REGISTERS,
    RESULT,
    SYSTEM_CALL,
    WAIT_ALL,
    load_addresses,
    ptrace,
    stopped,
)

_SINGLESTEP, _GETFPREGS = 9, 14
_RDX, _RDI, _RIP = 12, 14, 16
_SYSCALL = b"\x0f\x05"
_YIELD, _NANOSLEEP, _CLOCK_NANOSLEEP, _RESTART = 24, 35, 230, 219
_ROUNDS = 3  # A counter that stays in memory shows in the parity flag within that many.
_MOST_STEPS, _MOST_SECONDS, _LONGEST_SLEEP = 4000, 6, 1


def only_polls(thread: int) -> bool:
    states: list[bytes] = []
    last_seen: dict[bytes, int] = {}
    period = repeated = 0
    with stopped([thread]) as signals:
        for state in _steps(thread, signals) if signals.get(thread) == 0 else ():
            if not (period and states[-period] == state):
                period, repeated = len(states) - last_seen.get(state, len(states)), 0
            repeated += 1
            if period and repeated > (_ROUNDS - 1) * period:
                return True
            last_seen[state] = len(states)
            states.append(state)
    return False


def _steps(thread: int, signals: dict[int, int]) -> Iterator[bytes]:
    """Its registers before each instruction. It ends before one that may block, or that tells the time."""
    registers, vectors = (ctypes.c_long * REGISTERS)(), ctypes.create_string_buffer(512)
    clocks = [span for name, span in load_addresses(thread).items() if name.startswith("[vdso")]
    give_up = monotonic() + _MOST_SECONDS
    with open(f"/proc/{thread}/mem", "rb") as memory:
        for step in range(_MOST_STEPS):
            ptrace(GETREGS, thread, ctypes.addressof(registers))
            ptrace(_GETFPREGS, thread, ctypes.addressof(vectors))
            calls = [registers[SYSTEM_CALL]] if not step and registers[SYSTEM_CALL] >= 0 else []
            if os.pread(memory.fileno(), len(_SYSCALL), registers[_RIP]) == _SYSCALL:
                calls.append(registers[RESULT])
            if monotonic() > give_up or any(start <= registers[_RIP] < end for start, end in clocks):
                return
            if not all(_is_brief_rest(call, registers[:], memory.fileno()) for call in calls):
                return
            yield bytes(registers) + vectors.raw
            ptrace(_SINGLESTEP, thread)
            _, status = os.waitpid(thread, WAIT_ALL)
            if not os.WIFSTOPPED(status) or os.WSTOPSIG(status) != signal.SIGTRAP:
                signals[thread] = os.WSTOPSIG(status) if os.WIFSTOPPED(status) and not status >> 16 else 0
                return


def _is_brief_rest(call: int, registers: list[int], memory: int) -> bool:
    if call not in (_NANOSLEEP, _CLOCK_NANOSLEEP, _RESTART):
        return call == _YIELD
    length = registers[_RDI if call == _NANOSLEEP else _RDX]
    return bool(struct.unpack("qq", os.pread(memory, 16, length)) <= (_LONGEST_SLEEP, 0))


if __name__ == "__main__":
    sys.exit(not only_polls(int(sys.argv[1])))

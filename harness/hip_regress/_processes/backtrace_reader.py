"""`python backtrace_reader.py SECONDS`: reads a process ID, and prints its threads' stacks in gdb's layout.

It is a process of its own because attaching can block for good, and because under Yama a worker lets only
the supervisor and its children attach. It sends no signal, so the threads go on however this process ends.
pystack reads the Python frames, and the elfutils that come with it read the native ones.
"""

import contextlib
import ctypes
import errno
import os
import re
import signal
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_long, c_uint64, c_void_p
from typing import Any

SIGNAL_FRAME = "<signal handler called>"

_MOST_FRAMES = 64
_SIGRETURN = bytes.fromhex("48c7c00f0000000f05")  # the code to which a handler returns
_PATIENCE = 1  # seconds for which a thread may stay in the kernel, where it cannot be stopped
GETREGS, _SETREGS, _DETACH, _SEIZE, _INTERRUPT, WAIT_ALL = 12, 13, 17, 0x4206, 0x4207, 0x40000000
RESULT, SYSTEM_CALL, REGISTERS = 10, 15, 27  # places in x86-64's user_regs_struct
_RESTART_UNLESS_HANDLED = -514
_STACK_POINTER = 7  # in DWARF's numbers
_SAVED_STACK_POINTER = 160  # its place in a ucontext_t, where the instruction pointer comes next
_GLUE = re.compile(r"libffi|_ctypes|\S+ (_PyEval_|_TAIL_CALL_)")
_ON_FRAME = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)

_libc = ctypes.CDLL(None, use_errno=True)


def main(seconds: int) -> None:
    signal.alarm(seconds)
    from pystack.engine import get_process_threads

    pid = int(input())
    unwinder = _Unwinder(pid)
    python: dict[int, list[str]] = {}
    with stopped(map(int, os.listdir(f"/proc/{pid}/task"))) as threads:
        native = {thread: unwinder.addresses(thread) for thread in sorted(threads)}
        if any("python" in os.path.basename(path) for path in load_addresses(pid)):
            with contextlib.suppress(Exception):  # an interpreter that is starting, or too new
                python = {
                    thread.tid: _python(thread) for thread in get_process_threads(pid, stop_process=False)
                }
    for thread, addresses in native.items():
        frames = []
        for frame in map(unwinder.describe, addresses):
            if python.get(thread) and _GLUE.match(frame):
                break  # the Python frames say the rest
            frames.append(f"(C)      {frame}")
        print(f"Thread (LWP {thread})")
        for number, frame in enumerate(frames + python.get(thread, [])):
            print(f"#{number:<2} {frame}")


@contextlib.contextmanager
def stopped(threads: Iterable[int]) -> Iterator[dict[int, int]]:
    """Gives those that could be stopped, each with the signal that it gets when it goes on."""
    asked, signals = set(), {}
    for thread in threads:
        if ptrace(_SEIZE, thread) and ptrace(_INTERRUPT, thread):
            asked.add(thread)
    if not asked:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    give_up = time.monotonic() + _PATIENCE
    while asked and time.monotonic() < give_up:
        thread, status = os.waitpid(-1, WAIT_ALL | os.WNOHANG)
        asked.discard(thread)
        if not thread:
            time.sleep(0.001)
        elif os.WIFSTOPPED(status):
            # Unless it stopped at our word, it was about to get a signal, and still must.
            signals[thread] = 0 if status >> 16 else os.WSTOPSIG(status)
            _undo_interruption(thread)
    try:
        yield signals
    finally:
        for thread, number in signals.items():
            ptrace(_DETACH, thread, number)


def _undo_interruption(thread: int) -> None:
    """Linux restarts most system calls after a stop, but fails a few, such as epoll_wait, with EINTR."""
    registers = (c_long * REGISTERS)()
    if os.uname().machine == "x86_64":
        ptrace(GETREGS, thread, ctypes.addressof(registers))
    if registers[SYSTEM_CALL] >= 0 and registers[RESULT] == -errno.EINTR:
        registers[RESULT] = _RESTART_UNLESS_HANDLED
        ptrace(_SETREGS, thread, ctypes.addressof(registers))


def ptrace(request: int, thread: int, data: int = 0) -> bool:
    return bool(_libc.ptrace(c_long(request), c_long(thread), None, c_void_p(data)) == 0)


class _Unwinder:
    def __init__(self, pid: int) -> None:
        self._dw = dw = ctypes.CDLL(
            next(address for address in load_addresses("self") if "/libdw" in address)
        )
        self._demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        for function in (dw.dwfl_begin, dw.dwfl_addrmodule, dw.dwfl_module_getsrc):
            function.restype = POINTER(c_int)
        for function in (dw.dwfl_module_info, dw.dwfl_module_addrname, dw.dwfl_lineinfo, self._demangle):
            function.restype = c_char_p
        finders = (dw.dwfl_linux_proc_find_elf, dw.dwfl_standard_find_debuginfo)
        self._callbacks = (c_void_p * 4)(*(ctypes.cast(finder, c_void_p) for finder in finders))
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        with open(f"/proc/{pid}/maps", errors="replace") as maps:
            spans = re.findall(r"^(\w+)-(\w+) ..x", maps.read(), re.MULTILINE)
        self._code = [range(int(start, 16), int(end, 16)) for start, end in spans]
        self._session = dw.dwfl_begin(self._callbacks)
        # Not dwfl_linux_proc_report, which would open each of the GPU's buffers and devices.
        for path, (start, end) in load_addresses(pid).items():
            name = f"/proc/{pid}/root{path}" if path.startswith("/") else path  # it may be in a container
            dw.dwfl_report_module(self._session, os.fsencode(name), c_uint64(start), c_uint64(end))
        dw.dwfl_report_end(self._session, None, None)
        dw.dwfl_linux_proc_attach(self._session, pid, c_bool(True))

    def addresses(self, thread: int) -> list[int]:
        found: list[int] = []

        def add(frame: int, _: int) -> bool:
            address, is_innermost = c_uint64(), c_bool()
            if self._dw.dwfl_frame_pc(c_void_p(frame), byref(address), byref(is_innermost)):
                found.append(address.value - (not is_innermost))  # within the call, not after it
                if self._is_signal_frame(found[-1]) and (last := self._wild_jump_under(frame)):
                    found.extend(last)
                    return True
            return len(found) >= _MOST_FRAMES

        self._dw.dwfl_getthread_frames(self._session, thread, _ON_FRAME(add), None)
        return found

    def _wild_jump_under(self, signal_frame: int) -> list[int]:
        """Where there is no code, no table tells how to unwind. A call leaves its way back on the stack."""
        context = c_uint64()
        self._dw.dwfl_frame_reg(c_void_p(signal_frame), _STACK_POINTER, byref(context))
        with contextlib.suppress(OSError, OverflowError, struct.error):
            top, target = struct.unpack(
                "QQ", os.pread(self._memory, 16, context.value + _SAVED_STACK_POINTER)
            )
            if not self._is_code(target):
                (caller,) = struct.unpack("Q", os.pread(self._memory, 8, top))
                return [target, caller - 1] if self._is_code(caller) else [target]
        return []

    def _is_signal_frame(self, address: int) -> bool:
        with contextlib.suppress(OSError, OverflowError):
            return _SIGRETURN in os.pread(self._memory, len(_SIGRETURN) + 1, address)
        return False

    def _is_code(self, address: int) -> bool:
        return any(address in span for span in self._code)

    def describe(self, address: int) -> str:
        """ROCm's libraries are stripped, so each frame has the offset that addr2line takes."""
        dw, at, start, line = self._dw, c_uint64(address), c_uint64(), c_int()
        if self._is_signal_frame(address):
            return SIGNAL_FRAME
        if not self._is_code(address) or not (module := dw.dwfl_addrmodule(self._session, at)):
            return hex(address)
        path = os.fsdecode(dw.dwfl_module_info(module, None, byref(start), *[None] * 5))
        symbol = dw.dwfl_module_addrname(module, at) or b""
        symbol = (symbol.startswith(b"_Z") and self._demangle(symbol, None, None, None)) or symbol
        text = f"{os.path.basename(path)}+{address - start.value:#x} {os.fsdecode(symbol)}".rstrip()
        place = dw.dwfl_module_getsrc(module, at)
        source = place and dw.dwfl_lineinfo(place, None, byref(line), None, None, None)
        return f"{text} ({os.fsdecode(source)}:{line.value})" if source and line.value else text


def load_addresses(pid: int | str) -> dict[str, tuple[int, int]]:
    """Where each file with code begins and ends."""
    found: dict[str, tuple[int, int]] = {}
    starts: dict[str, int] = {}
    with open(f"/proc/{pid}/maps", errors="surrogateescape") as maps:
        for line in maps:
            span, access, offset, _, _, *rest = line.rstrip("\n").split(maxsplit=5)
            path, (start, end) = "".join(rest), (int(bound, 16) for bound in span.split("-"))
            if not int(offset, 16):
                starts[path] = start
            if "x" in access and path.startswith("/") and path in starts:
                found.setdefault(path, (starts[path], end))
            if path in found and found[path][0] == starts[path]:
                found[path] = starts[path], end
            if path == "[vdso]":
                found[f"[vdso: {pid}]"] = start, end
    return found


def _python(thread: Any) -> list[str]:
    codes = [frame.code for frame in thread.frames]
    lines = [f"(Python) {code.filename}:{code.location.lineno} {code.scope}" for code in reversed(codes)]
    # A function that was sent to the worker keeps its line numbers, but cloudpickle drops its file's name.
    return [line.replace("<dynamic-code>", "<the case>") for line in lines]


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())}")

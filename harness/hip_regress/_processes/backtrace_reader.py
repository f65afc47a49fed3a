"""`python backtrace_reader.py SECONDS`: reads a process ID, and prints its threads' stacks in gdb's layout.

It is a process of its own because attaching can block for good, and because under Yama a worker lets only
the supervisor and its children attach.
"""

import os
import shutil
import signal
import sys
from typing import Any, NoReturn


def main(seconds: int) -> None:
    signal.alarm(seconds)
    from pystack.engine import NativeReportingMode, get_process_threads

    pid = int(input())
    bases = _load_addresses(pid)
    if not any("python" in os.path.basename(path) for path in bases):
        _become_gdb(pid)
    for thread in get_process_threads(pid, native_mode=NativeReportingMode.ALL):
        print(f"Thread (LWP {thread.tid})")
        for number, frame in enumerate(_native(thread, bases) + _python(thread)):
            print(f"#{number:<2} {frame}")


def _become_gdb(pid: int) -> NoReturn:
    """pystack reads only Python processes."""
    gdb = shutil.which("gdb") or shutil.which("rocgdb")
    if gdb is None:
        sys.exit("a program that is not Python needs gdb or rocgdb on PATH")
    settings = ("-iex=set auto-load off", "-iex=set print frame-arguments none")
    os.execv(gdb, [gdb, "-nx", "-batch", *settings, f"--pid={pid}", "-ex=thread apply all bt 64"])


def _load_addresses(pid: int) -> dict[str, int]:
    bases: dict[str, int] = {}
    with open(f"/proc/{pid}/maps", errors="replace") as maps:
        for line in maps:
            if "/" in line:
                bases.setdefault(line[line.index("/") : -1], int(line.partition("-")[0], 16))
    return bases


def _native(thread: Any, bases: dict[str, int]) -> list[str]:
    """ROCm's libraries are stripped, so each frame has the offset that addr2line takes."""
    lines = []
    for frame in reversed(thread.native_frames):
        in_glue = os.path.basename(frame.library).startswith(("libffi", "_ctypes"))
        if thread.frame is not None and (in_glue or frame.symbol.startswith(("_PyEval_", "_TAIL_CALL_"))):
            break  # the Python frames say the rest
        base = bases.get(frame.library)
        place = f"{os.path.basename(frame.library)}+{frame.address - base:#x}" if base else hex(frame.address)
        source = f" ({frame.path}:{frame.linenumber})" if frame.linenumber else ""
        lines.append(f"(C)      {place} {frame.symbol.strip('?')}".rstrip() + source)
    return lines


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

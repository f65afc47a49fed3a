"""`python stack_reader.py SECONDS`: reads a process ID, and prints its threads' stacks as JSON.

It is a process of its own because attaching can block for good, and because under Yama a worker lets only
the supervisor and its children attach.
"""

import json
import os
import signal
import sys
from typing import Any


def main(seconds: int) -> None:
    signal.alarm(seconds)
    from pystack.engine import NativeReportingMode, get_process_threads

    pid = int(input())
    bases = _load_addresses(pid)
    threads = get_process_threads(pid, native_mode=NativeReportingMode.ALL)
    json.dump({thread.tid: _native(thread, bases) + _python(thread) for thread in threads}, sys.stdout)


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
    return [f"(Python) {code.filename}:{code.location.lineno} {code.scope}" for code in reversed(codes)]


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())}")

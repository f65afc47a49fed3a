"""Names the HIP call that a native stack is in, for a process whose calls nobody has followed.

An exported function only jumps to the one that does the work, and that has no name in a stripped library.
But it passes its own name to ROCm's log, so we look for that name among the strings which its code points to.
"""

import os
import re
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hip_regress._diagnose.frames import outermost_in_rocm

_PT_GNU_EH_FRAME = 0x6474E550
_TABLE_OF_INT32 = b"\x01\x1b\x03\x3b"  # the layout of .eh_frame_hdr that every linker writes
_LOADS_ADDRESS = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.DOTALL)  # lea
_NAME = re.compile(rb"(hip[A-Z][A-Za-z0-9_]+)\0")
_SYMBOL = re.compile(r"(?:hip::|rocr::\w+::)?(hip[A-Z]\w+|hsa_\w+)")
_LONGEST_FUNCTION = 1 << 17


def call_in(pid: int, frames: Sequence[str]) -> str | None:
    """None if the program has not called ROCm here, and empty if the call has no name that can be found."""
    if not (found := outermost_in_rocm(frames)):
        return None
    library, offset, symbol = found
    if named := _SYMBOL.match(symbol):
        return named[1]
    try:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            return _name_at(memory.fileno(), _base_of(pid, library), offset)
    except (OSError, StopIteration, struct.error):
        return ""


def _base_of(pid: int, library: str) -> int:
    lines = Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines()
    return next(int(line.partition("-")[0], 16) for line in lines if line.endswith(f"/{library}"))


def _name_at(memory: int, base: int, offset: int) -> str:
    starts = _function_starts(memory, base)
    place = bisect_right(starts, offset)
    if not 0 < place < len(starts):
        return ""
    start = base + starts[place - 1]
    code = os.pread(memory, min(starts[place] - starts[place - 1], _LONGEST_FUNCTION), start)
    names = Counter[str]()
    for load in _LOADS_ADDRESS.finditer(code):
        target = start + load.end() + int.from_bytes(load[1], "little", signed=True)
        try:
            name = _NAME.match(os.pread(memory, 80, target))
        except (OSError, OverflowError):  # those bytes were no such instruction
            continue
        if name and not name[1].startswith((b"hipError", b"hipSuccess")):
            names[name[1].decode()] += 1
    return names.most_common(1)[0][0] if names else ""


def _function_starts(memory: int, base: int) -> list[int]:
    """They are read from the table by which C++ unwinds the stack."""
    place, size, count = struct.unpack_from("32xQ14xHH", os.pread(memory, 64, base))
    headers = os.pread(memory, size * count, base + place)
    segments = (struct.unpack_from("I12xQ16xQ", headers, size * index) for index in range(count))
    address, length = next((at, length) for kind, at, length in segments if kind == _PT_GNU_EH_FRAME)
    table = os.pread(memory, length, base + address)
    if not table.startswith(_TABLE_OF_INT32):
        return []
    entries = table[12 : 12 + 8 * int.from_bytes(table[8:12], "little")]
    return [address + start for start, _ in struct.iter_unpack("ii", entries)]

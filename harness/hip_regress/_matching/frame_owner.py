"""Whose code a frame of a stack is in, whether we took the stack or it was pasted."""

import re
from collections.abc import Sequence
from enum import Enum, auto

_ROCM = r"lib(amdhip64|hsa-runtime|hsakmt|amd_comgr|hiprtc|drm)"
_SYSTEM = r"(lib(c|m|pthread|stdc\+\+|gcc_s)[.-]|libhip-regress|ld-linux|(linux-|\[)?vdso|follower\.so)"
_OUR_FRAME = re.compile(r"#\d+ +\(C\) +(\S+)")
_START = r"(?<![\w.-])"
_IN_ROCM = re.compile(
    rf"{_START}({_ROCM}|(?<!::)(amd|roc|rocr|hip)::|hsaKmt|ihip[A-Z]\w+ ?\()|/(hipamd|rocclr|hsa-runtime)/"
)
_IN_SYSTEM = re.compile(rf"{_START}({_SYSTEM}|<signal)")
_BARE_ADDRESS = re.compile(r"0x[0-9a-f]+")


class Owner(Enum):
    ROCM = auto()
    SYSTEM = auto()  # the C and C++ libraries, the loader, and what we put into a process
    PROGRAM = auto()
    UNKNOWN = auto()  # It is in no library.


def owner_of(frame: str) -> Owner:
    """Our own frames begin with their file, which decides. In another's, ROCm's names tell too."""
    if "(Python)" in frame:
        return Owner.PROGRAM
    place = ours[1] if (ours := _OUR_FRAME.match(frame)) else frame
    if _BARE_ADDRESS.fullmatch(place):
        return Owner.UNKNOWN
    return (
        Owner.SYSTEM if _IN_SYSTEM.search(place) else Owner.ROCM if _IN_ROCM.search(place) else Owner.PROGRAM
    )


def innermost_owner(frames: Sequence[str]) -> Owner:
    """Of the first frame that is ROCm's or the program's. Either may have called the other."""
    known = (owner for owner in map(owner_of, frames) if owner in (Owner.ROCM, Owner.PROGRAM))
    return next(known, Owner.UNKNOWN)

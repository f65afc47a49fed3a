"""What a thread's native stack says of whose code it is in. Frames are listed from the innermost."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from hip_regress._matching.frame_owner import Owner, owner_of
from hip_regress._processes.backtrace_reader import SIGNAL_FRAME

_NATIVE = r"#\d+ +\(C\) +"
_FOLLOWER = re.compile(_NATIVE + r"follower\.so")
_IN_EXIT = re.compile(_NATIVE + r"libc[.-]\S+ (__GI_)?(exit|__run_exit_handlers)\b")
_COMPILER = re.compile(_NATIVE + r"lib(amd_comgr|hiprtc|LLVM|clang)")


def is_in_rocm(frames: Sequence[str]) -> bool:
    return Owner.ROCM in map(owner_of, frames)


def is_exiting(frames: Sequence[str]) -> bool:
    return any(map(_IN_EXIT.match, frames))


def compiles(frames: Sequence[str]) -> bool:
    return any(map(_COMPILER.match, frames))


def waits_for_gpu(frames: Sequence[str]) -> bool:
    """HIP does that in ROCr. Without a stack it may."""
    return not frames or any("libhsa-runtime" in frame for frame in frames)


def is_runtimes_own(frames: Sequence[str]) -> bool:
    return set(map(owner_of, frames)) - {Owner.SYSTEM} == {Owner.ROCM}


def runs_callback(frames: Sequence[str]) -> bool:
    """ROCm has called code that is neither its own nor the system's."""
    rest = list(dropwhile(lambda frame: owner_of(frame) in (Owner.ROCM, Owner.SYSTEM), frames))
    return is_in_rocm(rest)


def without_ours(frames: Sequence[str], crashed: bool) -> list[str]:
    """A crashed thread waits in our handler, to which one of the program's may have passed the signal."""
    if crashed:
        handled = [place + 1 for place, frame in enumerate(frames) if frame.endswith(SIGNAL_FRAME)]
        frames = frames[max(handled, default=0) :]
    kept = (frame.split(maxsplit=1)[1] for frame in frames if not _FOLLOWER.match(frame))
    return [f"#{number:<2} {text}" for number, text in enumerate(kept)]


def outermost_in_rocm(frames: Sequence[str]) -> tuple[str, int, str] | None:
    """The library, offset and symbol at which the program has entered ROCm, if it has."""
    places = [place for place, frame in enumerate(frames) if owner_of(frame) is Owner.ROCM]
    if not places or all(owner_of(frame) is Owner.SYSTEM for frame in frames[places[-1] + 1 :]):
        return None
    parts = re.match(_NATIVE + r"(.+?)\+(0x[0-9a-f]+) ?(.*)", frames[places[-1]])
    return (parts[1], int(parts[2], 16), parts[3]) if parts else None

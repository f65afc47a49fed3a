"""Linux calls that `os` lacks, always or where Python was built for an old system, as conda-forge's is."""

import contextlib
import ctypes
import mmap
import os
import struct
from collections.abc import Iterator

_libc = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1
_MAP_NORESERVE, _MAP_FIXED_NOREPLACE = 0x4000, 0x100000
_SYS_PIDFD_OPEN = 434  # on every architecture; glibc has had a function for it only since 2.36
_SYS_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}.get(os.uname().machine)
_SCHEDULING = struct.Struct("IIQiIQQQ")  # size, policy, flags, nice, priority, slice, deadline, period
_PR_SET_TIMERSLACK, _PR_SET_CHILD_SUBREAPER = 29, 36


def memfd_create(name: str) -> int:
    return _checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    return _checked(_libc.syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0))))


def unshare(flags: int) -> None:
    _checked(_libc.unshare(flags))


@contextlib.contextmanager
def adopting_orphans() -> Iterator[None]:
    _checked(_libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    try:
        yield
    finally:
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (0, 0, 0, 0)))


def block_addresses(start: int, size: int) -> None:
    """Any access to them crashes, and nothing else is put there. Those that are in use are left alone."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE | _MAP_FIXED_NOREPLACE
    _libc.mmap(*map(ctypes.c_long, (start, size, 0, flags, -1, 0)))


def wake_punctually() -> None:
    """Otherwise this thread's sleeps may end up to 50 microseconds late, together with others."""
    _libc.prctl(_PR_SET_TIMERSLACK, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def set_time_slice(nanoseconds: int) -> None:
    """Of this thread; 0 is the default. It is a wish, which a kernel may ignore or refuse."""
    if _SYS_SCHED_SETATTR and os.sched_getscheduler(0) == os.SCHED_OTHER:
        nice = os.getpriority(os.PRIO_PROCESS, 0)
        wish = _SCHEDULING.pack(_SCHEDULING.size, os.SCHED_OTHER, 0, nice, 0, nanoseconds, 0, 0)
        _libc.syscall(_SYS_SCHED_SETATTR, 0, wish, 0)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result

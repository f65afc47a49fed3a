"""Linux calls that `os` lacks where Python was built for an old system, as conda-forge's is."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1
_SYS_PIDFD_OPEN = 434  # on every architecture; glibc has had a function for it only since 2.36


def memfd_create(name: str) -> int:
    return _checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    return _checked(_libc.syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0))))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result

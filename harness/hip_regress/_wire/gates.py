"""Gates that the supervisor can open while their worker is stuck in a call: semaphores in shared files."""

import ctypes
import mmap
import os

_PREFIX = "hip-regress-gate-"
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)


def create(folder: str) -> tuple[int, str]:
    """A shut gate's address in this process, and its file."""
    import tempfile  # slow to import, and every worker loads this module

    descriptor, path = tempfile.mkstemp(prefix=_PREFIX, dir=folder)
    try:
        os.posix_fallocate(descriptor, 0, mmap.PAGESIZE)
        # Python's own mmap would keep a descriptor, which a case may be counting.
        access = mmap.PROT_READ | mmap.PROT_WRITE
        address = _libc.mmap(None, mmap.PAGESIZE, access, mmap.MAP_SHARED, descriptor, 0)
    finally:
        os.close(descriptor)
    if address == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    _libc.sem_init(ctypes.c_void_p(address), 1, 0)
    return address, path


def is_gate(path: str) -> bool:
    return os.path.basename(path).startswith(_PREFIX)


def open_from_outside(path: str) -> None:
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        _libc.sem_post(ctypes.byref(ctypes.c_char.from_buffer(memory)))

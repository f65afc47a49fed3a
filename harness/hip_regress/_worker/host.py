"""The steps of a case that are not GPU calls."""

import contextlib
import ctypes
import mmap
import os
import resource
import threading

from hip_regress._calls.ledger import noted
from hip_regress._calls.patterns import Pattern, render
from hip_regress._calls.symptoms import Failure, Wrong
from hip_regress._errors import HarnessError
from hip_regress._wire import gates, leftovers
from hip_regress._worker.backends import ROCR

_libc = ctypes.CDLL(None)
_libc.malloc.restype = ctypes.c_void_p
if _take_requests := getattr(_libc, "vgpu_take_requests", None):
    _take_requests.restype = ctypes.c_uint64
_SEMAPHORE_SIZE = 64
_closed_gates: set[int] = set()
_ballast = contextlib.ExitStack()


def allocate(size: int) -> int:
    address: int | None = _libc.malloc(ctypes.c_size_t(max(size, 1)))
    if address is None:
        raise MemoryError(f"no {size} bytes of host memory")
    return address


def free(address: int) -> None:
    _libc.free(ctypes.c_void_p(address))


def store(data: bytes) -> int:
    address = allocate(len(data))
    ctypes.memmove(address, data, len(data))
    return address


def pointer_table(cells: bytes) -> int:
    """A pointer to each 8-byte cell, then the cells: how a kernel launch takes its arguments."""
    table = store(cells + cells)
    pointers = (ctypes.c_uint64 * (len(cells) // 8)).from_address(table)
    pointers[:] = list(range(table + len(cells), table + 2 * len(cells), 8))
    return table


def fill(address: int, size: int, pattern: Pattern) -> None:
    if isinstance(pattern, int):
        ctypes.memset(address, pattern % 256, size)
    else:
        ctypes.memmove(address, render(pattern, size), size)


def compare(address: int, size: int, pattern: Pattern, what: str) -> None:
    got, expected = bytes((ctypes.c_char * size).from_address(address)), render(pattern, size)
    if got != expected:
        page = next(at for at in range(0, size, 4096) if got[at : at + 4096] != expected[at : at + 4096])
        at = next(at for at in range(page, size) if got[at] != expected[at])
        raise Failure(Wrong(what, expected=f"{expected[at]:#04x}", got=f"{got[at]:#04x} at offset {at}"))


def new_gate() -> tuple[int | None, int]:
    """A host function that blocks, and its argument."""
    gate = allocate(_SEMAPHORE_SIZE)
    _libc.sem_init(ctypes.c_void_p(gate), 0, 0)
    _closed_gates.add(gate)
    return ctypes.cast(_libc.sem_wait, ctypes.c_void_p).value, gate


def new_shared_gate() -> tuple[int | None, int, str]:
    """Likewise, and the file through which the supervisor can open it."""
    gate, path = gates.create(os.environ[leftovers.OWNER_VARIABLE])
    _closed_gates.add(gate)
    return ctypes.cast(_libc.sem_wait, ctypes.c_void_p).value, gate, path


def open_gate(gate: int) -> None:
    _closed_gates.discard(gate)
    _libc.sem_post(ctypes.c_void_p(gate))


def open_all_gates() -> None:
    for gate in list(_closed_gates):
        open_gate(gate)


def line_up() -> None:
    """A race's threads have another."""
    raise noted(HarnessError("line_up() is for the threads of race() and meanwhile(); call it in their body"))


def close(fd: int) -> None:
    try:
        os.close(fd)
    except OSError as error:
        raise Failure(Wrong("close", expected="success", got=error.strerror)) from None


def limit_descriptors(spare: int) -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/proc/self/fd")))
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, highest + spare), hard))


def handle_from_environment(variable: str) -> bytes:
    return bytes.fromhex(os.environ[variable])


def export_into(file: str, pointer: int, size: int) -> None:
    """Has the loaded ROCr write a buffer's IPC handle straight into a file, however far it gets."""
    try:
        export = ctypes.CDLL(ROCR, os.RTLD_NOLOAD).hsa_amd_ipc_memory_create
    except (OSError, AttributeError):
        return
    with open(file, "r+b") as opened, mmap.mmap(opened.fileno(), 0) as handle:
        address = ctypes.addressof(ctypes.c_char.from_buffer(handle))
        export(ctypes.c_void_p(pointer), ctypes.c_size_t(size), ctypes.c_void_p(address))


def take_requests() -> int:
    """A bit for each kind of request that this thread has made of the virtual GPU since it last asked."""
    kinds: int = _take_requests() if _take_requests else 0
    return kinds


def trim_heap() -> None:
    """Freed memory that malloc has kept would pass for a leak, or make room for one unseen."""
    _libc.malloc_trim(0)


def take_ballast(size: int, shared: bool) -> None:
    """Holds a descriptor, a thread and `size` resident bytes, for a probe to be calibrated against."""
    memory = _ballast.enter_context(
        mmap.mmap(-1, size, flags=mmap.MAP_SHARED if shared else mmap.MAP_PRIVATE)
    )
    memory[:: mmap.PAGESIZE] = b"\1" * (size // mmap.PAGESIZE)
    _ballast.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    done = threading.Event()
    thread = threading.Thread(target=done.wait, daemon=True)
    thread.start()
    _ballast.callback(thread.join)
    _ballast.callback(done.set)


def drop_ballast() -> None:
    _ballast.close()

"""Bugs that none of our runtimes has are planted in 6.3.3, which poses as a release that has them."""

import pytest

from hip_regress._runtimes import resolve

NEVER_RELEASES = "def hipMemRelease(real, handle): return 0"

HIDES_FAILED_FREE = """
sizes = set()
def hipMemMap(real, address, size, *rest):
    sizes.add(size)
    return real(address, size, *rest)
def hipMemUnmap(real, address, size):
    return real(address, size) if size in sizes else 0
def hipMemAddressFree(real, address, size): return 0
"""

IMPORTS_ANYTHING = "def hipMemImportFromShareableHandle(real, *arguments): return 0"

REFUSES_ALIGNMENT = """
def hipMemAddressReserve(real, address, size, alignment, *rest):
    return 2 if alignment else real(address, size, alignment, *rest)
"""

KEEPS_A_DESCRIPTOR_A_HANDLE = """
import os
def hipMemCreate(real, *arguments):
    try:
        os.close(os.dup(os.open(os.devnull, os.O_RDONLY)))
    except OSError:
        return 2
    return real(*arguments)
"""

SHARES_THE_CALLERS_DESCRIPTORS = """
import os
exported, imported = {}, []
def hipMemExportToShareableHandle(real, fd, handle, *rest):
    if handle not in exported:
        real(fd, handle, *rest)
    fd[0] = exported.setdefault(handle, fd[0])
    return 0
def hipMemImportFromShareableHandle(real, handle, fd, kind):
    imported.append(fd[0])
    return real(handle, fd, kind)
def hipMemSetAccess(real, *arguments):
    return real(*arguments) if all(os.path.lexists(f"/proc/self/fd/{fd}") for fd in imported) else 1
"""

# 6.3.3 has no host access at all, so the creator gets a page of the bytes that it wrote.
HOST_ACCESS_FOR_THE_CREATOR_ONLY = """
import ctypes, mmap
def hipRuntimeGetVersion(real, version):
    version[0] = 71500000
    return 0
def hipMemSetAccess(real, address, size, access, count):
    if access[0] & 0xFFFFFFFF != 2:
        return real(address, size, access, count)
    if WORKER == "consumer":
        return 1
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), size, mmap.PROT_READ | mmap.PROT_WRITE)
    ctypes.memset(address, 0xA1, size)
    return 0
"""

LOSES_ONE_KERNELS_STORES = """
import itertools
launches = itertools.count()
def hipModuleLaunchKernel(real, *arguments):
    return 0 if next(launches) == 6 else real(*arguments)
"""

SUCCEEDS_WITH_NULL = """
def hipMallocAsync(real, *arguments):
    real(*arguments)
    return 0
"""

FAILURE_ABORTS_THE_EXIT = """
import ctypes
def hipMallocAsync(real, *arguments):
    code = real(*arguments)
    if code:
        libc = ctypes.CDLL(None)
        libc.on_exit(libc.abort, None)
    return code
"""

FREE_MEMORY_NEVER_RISES = """
taken = []
def hipMallocAsync(real, pointer, size, stream):
    taken.append(size)
    return real(pointer, size, stream)
def hipMemGetInfo(real, free, total):
    code = real(free, total)
    free[0] -= sum(taken)
    return code
"""

TAKES_TWO_LOCKS_IN_EITHER_ORDER = """
import threading
device, pool, growing, releasing = threading.Lock(), threading.Lock(), threading.Event(), threading.Event()
def hipEventSynchronize(real, event):
    with device:
        if growing.is_set():
            releasing.set()
            pool.acquire()
    return real(event)
def hipMallocAsync(real, *arguments):
    with pool:
        growing.set()
        releasing.wait()
        with device:
            return real(*arguments)
"""

ZEROES_A_BUFFER_AFTER_A_FOREIGN_FREE = """
import ctypes
last = {"frees": 0}
def hipMallocAsync(real, pointer, size, stream):
    last["stream"] = stream
    return real(pointer, size, stream)
def hipFreeAsync(real, pointer, stream):
    last["frees"] += stream != last["stream"]
    return real(pointer, stream)
def hipMemcpyAsync(real, destination, source, size, kind, stream):
    if last["frees"] == 5 and stream == last["stream"]:
        ctypes.memset(source, 0, size)
    return real(destination, source, size, kind, stream)
"""


# The kind of symptom in each variant; None where it must still pass.
PLANTED = [
    ("VMM-002", "6.2.2", HIDES_FAILED_FREE, ["wrong", None]),
    ("VMM-003", "7.14", IMPORTS_ANYTHING, ["wrong"]),
    ("VMM-008", "6.4.0", NEVER_RELEASES, ["leak"]),
    ("VMM-013", "7.2", REFUSES_ALIGNMENT, ["error"]),
    ("VMM-017", "7.14", KEEPS_A_DESCRIPTOR_A_HANDLE, ["error"]),
    ("VMM-018", "7.14", SHARES_THE_CALLERS_DESCRIPTORS, ["wrong", "error"]),
    ("VMM-019", "10.0", HOST_ACCESS_FOR_THE_CREATOR_ONLY, ["error", None]),
    ("POOL-009", "5.4.3", SUCCEEDS_WITH_NULL, ["wrong", None]),
    ("POOL-010", "7.2.4", FAILURE_ABORTS_THE_EXIT, ["crash"]),
    ("POOL-012", "7.14", TAKES_TWO_LOCKS_IN_EITHER_ORDER, ["hang"]),
]


@pytest.mark.parametrize(("id", "release", "plant", "kinds"), PLANTED, ids=[row[0] for row in PLANTED])
def test_planted_symptom_is_the_known_bug(hip_regress, id, release, plant, kinds):
    stack = "--device=virtual", "--runtime", resolve("6.3.3").root, "--rocm-version", release
    run = hip_regress("run", id, *stack, plant=plant)
    assert run.outcomes == {id: "known-bug"}, run.stdout
    assert [
        variant["symptom"] and variant["symptom"]["kind"] for variant in run.results[id]["variants"]
    ] == kinds


# Two bugs of cards that the virtual GPU is not, and a check that no release is known to fail.
UNKNOWN_HERE = [
    ("VMM-020", LOSES_ONE_KERNELS_STORES, "words lost"),
    ("POOL-013", ZEROES_A_BUFFER_AFTER_A_FOREIGN_FREE, "bytes"),
    ("POOL-011", FREE_MEMORY_NEVER_RISES, "free memory"),
]


@pytest.mark.parametrize(("id", "plant", "what"), UNKNOWN_HERE, ids=[row[0] for row in UNKNOWN_HERE])
def test_planted_symptom_that_is_not_known_here_is_a_regression(hip_regress, id, plant, what):
    result = hip_regress("run", id, "--device=virtual", plant=plant).results[id]
    assert (result["outcome"], result["symptom"]["what"]) == ("regression", what)

"""Faults of mapped memory that none of our runtimes has are planted in 7.2.4, posing as another release."""

import pytest

from hip_regress._runtimes import resolve

# The second call for a mapping is for the peer if the owner came first.
LOSES_STORES_AFTER_A_PEER_GETS_ACCESS = """
devices = []
def hipMemSetAccess(real, address, size, access, count):
    devices.append(access[0] >> 32)
    return real(address, size, access, count)
def hipModuleLaunchKernel(real, *arguments):
    if devices == [0, 1]:
        devices.clear()
        return 0
    return real(*arguments)
"""

KERNEL_STOPS_AT_THE_LAST_CHUNK = """
def hipModuleLaunchKernel(real, kernel, blocks, *rest):
    return real(kernel, blocks // 3 * 2, *rest)
"""

REFUSES_THE_HOST = """
def hipMemSetAccess(real, address, size, access, count):
    return 1 if access[0] & 0xFFFFFFFF == 2 else real(address, size, access, count)
"""

FORGETS_THE_TYPE = """
def hipMemGetAllocationPropertiesFromHandle(real, properties, handle):
    code = real(properties, handle)
    properties[0] = 1
    return code
"""

CPU_KEEPS_THE_OLD_PAGE_AFTER_A_FAILURE = """
import ctypes, mmap
MAP_FIXED = 0x10
codes, libc = [], ctypes.CDLL(None)
def hipMemCreate(real, *arguments):
    codes.append(real(*arguments))
    return codes[-1]
def hipMemcpy(real, destination, source, size, kind):
    code = real(destination, source, size, kind)
    if any(codes):
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED
        libc.mmap(ctypes.c_void_p(source), size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
        ctypes.memset(source, 0xA1, size)
    return code
"""

# The kind of symptom in each variant; None where it must still pass.
PLANTED = [
    ("VMM-025", "7.14", LOSES_STORES_AFTER_A_PEER_GETS_ACCESS, "known-bug", ["wrong", None]),
    ("VMM-026", "6.3.1", KERNEL_STOPS_AT_THE_LAST_CHUNK, "known-bug", ["wrong"]),
    ("VMM-027", "7.1", REFUSES_THE_HOST, "known-bug", ["error"]),
    ("VMM-031", "7.2.4", FORGETS_THE_TYPE, "regression", ["wrong"]),
    ("VMM-033", "7.14", CPU_KEEPS_THE_OLD_PAGE_AFTER_A_FAILURE, "known-bug", ["wrong", None]),
]


@pytest.mark.parametrize(
    ("id", "release", "plant", "outcome", "kinds"), PLANTED, ids=[row[0] for row in PLANTED]
)
def test_planted_symptom_is_caught(hip_regress, id, release, plant, outcome, kinds):
    stack = "--device=virtual", "--runtime", resolve("7.2.4").root, "--rocm-version", release
    run = hip_regress("run", id, *stack, plant=plant)
    assert run.outcomes == {id: outcome}, run.stdout
    assert [
        variant["symptom"] and variant["symptom"]["kind"] for variant in run.results[id]["variants"]
    ] == kinds

"""Bugs of graphs and of host memory that none of our runtimes has are planted in 6.3.3."""

import pytest

from hip_regress._runtimes import resolve

DESTROY_FREES_CAPTURED_MEMORY = """
import ctypes
captured = []
def hipMallocAsync(real, pointer, *rest):
    code = real(pointer, *rest)
    captured.append(pointer[0])
    return code
def hipGraphExecDestroy(real, executable):
    for pointer in captured:
        ctypes.CDLL("libamdhip64.so").hipFree(ctypes.c_void_p(pointer))
    return real(executable)
"""

KEEPS_SHARED_PAGES = """
import mmap, os
kept = []
def hipHostMalloc(real, pointer, size, flags):
    if "HSA_RESERVE_SVM" in os.environ:
        kept.append(mmap.mmap(-1, size, flags=mmap.MAP_SHARED | mmap.MAP_POPULATE))
    return real(pointer, size, flags)
"""

RESET_CRASHES_THE_EXIT_AFTER_A_MALLOC = """
import ctypes
names = []
def hipModuleGetFunction(real, function, module, name):
    names.append(ctypes.string_at(name))
    return real(function, module, name)
def hipDeviceReset(real):
    if b"store_through_heap" in names:
        libc = ctypes.CDLL(None)
        libc.on_exit(libc.strlen, None)  # it takes the exit status, 0, for an address
    return real()
"""

# The kind of symptom in each variant; None where it must still pass.
PLANTED = [
    ("GRAPH-001", "7.14", DESTROY_FREES_CAPTURED_MEMORY, "regression", ["crash", None]),
    ("HOST-003", "7.14", KEEPS_SHARED_PAGES, "known-bug", [None, "leak"]),
    ("HOST-004", "7.1", RESET_CRASHES_THE_EXIT_AFTER_A_MALLOC, "known-bug", ["crash", None, None]),
]


@pytest.mark.parametrize(
    ("id", "release", "plant", "outcome", "kinds"), PLANTED, ids=[row[0] for row in PLANTED]
)
def test_planted_symptom_is_caught(hip_regress, id, release, plant, outcome, kinds):
    stack = "--device=virtual", "--runtime", resolve("6.3.3").root, "--rocm-version", release
    run = hip_regress("run", id, *stack, plant=plant)
    assert run.outcomes == {id: outcome}, run.stdout
    assert [
        variant["symptom"] and variant["symptom"]["kind"] for variant in run.results[id]["variants"]
    ] == kinds

"""On request, a new buffer does not get the address of one that was just freed."""

import sys

import pytest

pytestmark = pytest.mark.slow

CHURNS = """
import sys
from ctypes import *
hip, buffer, suffix = CDLL("libamdhip64.so"), c_void_p(), sys.argv[1]
for _ in range(100):
    assert getattr(hip, "hipMalloc" + suffix)(byref(buffer), c_size_t(1 << 20), c_void_p()) == 0
    print(buffer.value)
    assert hip.hipMemset(buffer, 0, c_size_t(1 << 20)) == 0
    assert getattr(hip, "hipFree" + suffix)(buffer, c_void_p()) == 0
assert hip.hipDeviceSynchronize() == hip.hipGetLastError() == 0
"""


@pytest.mark.parametrize("suffix", ["", "Async"])
@pytest.mark.parametrize("avoids_reuse", [False, True])
def test_only_what_the_program_gets_is_in_the_journal(follow, suffix, avoids_reuse):
    seen = follow(sys.executable, "-c", CHURNS, suffix, avoids_reuse=avoids_reuse)
    assert seen.status == 0, seen.output
    got = list(map(int, seen.output.split()))
    assert [call.results["pointer"] for call in seen.named(f"hipMalloc{suffix}")] == got
    assert [call.arguments["pointer"] for call in seen.named(f"hipFree{suffix}")] == got
    assert any(map(int.__eq__, got, got[1:])) != avoids_reuse

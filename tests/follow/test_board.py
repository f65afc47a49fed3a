"""Every call that has an effect reaches the state, however long a program runs."""

import json
import sys

from hip_regress import MiB

CHURNS = """
from ctypes import *
hip, buffer, kept = CDLL("libamdhip64.so"), c_void_p(), c_void_p()
for round in range(20_000):
    hip.hipMalloc(byref(buffer), c_size_t(4096))
    hip.hipFree(buffer)
    if round == 15_000:
        hip.hipMalloc(byref(kept), c_size_t(3 << 20))
"""


def test_what_a_long_program_holds_is_exact(hip_regress, tmp_path):
    command = [
        "diagnose",
        "--device",
        "virtual",
        "--out",
        tmp_path / "out",
        "--",
        sys.executable,
        "-c",
        CHURNS,
    ]
    assert hip_regress(*command).status == 0
    assert list(json.loads((tmp_path / "out/diagnosis.json").read_text())["held"].values()) == [3 * MiB]

"""Runs the C++ scenarios of native/ under the sanitizers."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from hip_regress._package import VIRTUAL_GPU_SOURCE
from tests.support.native_builds import built

NATIVE = Path(__file__).with_name("native")
SCENARIOS = re.findall(r"SCENARIO\((\w+)\),", (NATIVE / "scenarios.cpp").read_text())
# These have private names that clash with the others'.
APART = ("scenarios.cpp", "fuzz_packets.cpp")


@pytest.fixture(scope="module", params=["address,undefined", "thread"])
def program(request):
    parts = [NATIVE, *(VIRTUAL_GPU_SOURCE / part for part in ("base", "memory", "queue", "driver"))]
    sources = [source for part in parts for source in sorted(part.glob("*.cpp"))]
    units = [[path for path in sources if (path.name in APART) == apart] for apart in (True, False)]
    return built("scenarios", units, ["-g1", f"-fsanitize={request.param}", "-fno-sanitize-recover=all"])


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(program, gpu, scenario):
    environment = os.environ | {"TSAN_OPTIONS": "halt_on_error=1"}
    command = [program, gpu.folder, scenario]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    assert gpu.faults() == []

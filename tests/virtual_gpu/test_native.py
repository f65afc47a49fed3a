"""Runs the C++ scenarios of native/ under the sanitizers."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hip_regress._package import VIRTUAL_GPU_SOURCE

NATIVE = Path(__file__).with_name("native")
SCENARIOS = re.findall(r"SCENARIO\((\w+)\),", (NATIVE / "scenarios.cpp").read_text())
# Compiling many files as one is far quicker. These have private names that clash with the others'.
APART = ("scenarios.cpp", "fuzz_packets.cpp")


@pytest.fixture(scope="module", params=["address,undefined", "thread"])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    parts = [NATIVE, *(VIRTUAL_GPU_SOURCE / part for part in ("base", "memory", "queue", "driver"))]
    sources = [source for part in parts for source in sorted(part.glob("*.cpp"))]
    compiler = [
        "g++",
        "-std=c++20",
        "-g1",
        "-pthread",
        f"-fsanitize={request.param}",
        "-fno-sanitize-recover=all",
    ]

    def compile_together(apart):
        unit = folder / f"{apart}.cpp"
        unit.write_text("".join(f'#include "{path}"\n' for path in sources if (path.name in APART) == apart))
        subprocess.run([*compiler, f"-I{VIRTUAL_GPU_SOURCE}", "-c", unit], cwd=folder, check=True)
        return unit.with_suffix(".o")

    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(compile_together, [True, False]))
    subprocess.run([*compiler, *objects, "-o", folder / "scenarios"], check=True)
    return folder / "scenarios"


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(program, gpu, scenario):
    environment = os.environ | {"TSAN_OPTIONS": "halt_on_error=1"}
    command = [program, gpu.folder, scenario]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    assert gpu.faults() == []

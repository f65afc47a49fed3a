"""What `diagnose` costs a program that does little but call HIP."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import COMMAND, Figure, side_by_side

_LOOPS = {
    "query": "hipGetDevice",
    "work": "hipMemsetAsync and a synchronize",
    "buffers": "hipMalloc and hipFree",
    "pool": "hipMallocAsync and hipFreeAsync",
}


def call_heavy_program() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "loops")
        source = Path(__file__).with_name("following.cpp")
        subprocess.run(["g++", "-O2", source, "-o", program, "-ldl"], check=True)

        def microseconds(command: str, loop: str) -> float:
            flags = ["--device=virtual"] if command == "diagnose" else []
            words = [*COMMAND, command, *flags, "--", str(program), loop]
            output = subprocess.run(words, capture_output=True, text=True, check=True).stdout
            return float(re.findall(r"^(\S+) us a round", output)[0])

        for loop, name in _LOOPS.items():
            ours, bare = side_by_side(
                *(partial(microseconds, command, loop) for command in ("diagnose", "exec")), 3
            )
            yield Figure(f"{name}, followed / bare", ours / bare, f"{ours:.3f} us, {bare:.3f} us a round")

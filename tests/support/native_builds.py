"""Builds the tests' C++ programs once, for all of xdist's nodes and until a source changes."""

import hashlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from hip_regress._cache import cached
from hip_regress._package import VIRTUAL_GPU_SOURCE


def built(name, units, flags):
    """The program made of `units`. Each is a list of sources to compile as one, to read headers once."""
    compiler = [os.environ.get("CXX", "g++"), "-std=c++20", "-pthread", *flags]
    folders = {VIRTUAL_GPU_SOURCE, *(source.parent for unit in units for source in unit)}
    files = sorted({path for folder in folders for kind in ("*.cpp", "*.h") for path in folder.rglob(kind)})
    version = subprocess.check_output([compiler[0], "--version"])
    key = hashlib.sha256(repr([compiler, version, units, *(path.read_bytes() for path in files)]).encode())

    def build(folder):
        def compile_unit(number):
            (folder / f"{number}.cpp").write_text("".join(f'#include "{path}"\n' for path in units[number]))
            command = [*compiler, f"-I{VIRTUAL_GPU_SOURCE}", "-c", f"{number}.cpp"]
            subprocess.run(command, cwd=folder, check=True)
            return folder / f"{number}.o"

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_unit, range(len(units))))
        subprocess.run([*compiler, *objects, "-o", folder / name], check=True)
        for path in objects:
            path.unlink()

    return cached(f"tests/{name}-{key.hexdigest()[:16]}", build) / name

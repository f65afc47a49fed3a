"""Compiles the virtual GPU's library into the cache on first use."""

import hashlib
import os
import platform
import re
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from hip_regress._cache import cached
from hip_regress._compiler import Compiler
from hip_regress._package import VIRTUAL_GPU_SOURCE

_LIBRARY = "libhip-regress-virtual-gpu.so"
_COMPILE = ("-std=c++20", "-O2", "-fPIC", "-pthread", "-fvisibility=hidden", "-fno-strict-aliasing")
# The C++ library is linked in and hidden: ROCm 6.3 cannot load once the system's older one has.
_LINK = (
    "-shared",
    "-pthread",
    "-static-libstdc++",
    "-static-libgcc",
    "-Wl,--exclude-libs,ALL,-z,defs",
    "-ldl",
)
# Templates from the standard headers ignore -fvisibility, and would replace ROCm's own instances.
_HIDE_CXX_SYMBOLS = "{ local: _Z*; };"
_INCLUDE = re.compile(rb'^#include "(.+)"', re.MULTILINE)


@cache
def library() -> Path:
    compiler = Compiler("the virtual GPU")
    toolchain = _digest([compiler.run(["--version"]), platform.machine(), *platform.libc_ver(), *_COMPILE])
    sources = sorted(VIRTUAL_GPU_SOURCE.rglob("*.cpp"))
    # Every command comes this way, and most headers serve many sources, so each file is read once.
    read, included = cache(Path.read_bytes), cache(_included)
    keys = {source: _digest([toolchain, *map(read, _with_headers(source, included))]) for source in sources}

    def compile_one(source: Path) -> Path:
        return cached(f"virtual-gpu/objects/{keys[source]}", partial(_compile, compiler, source)) / "unit.o"

    def link(folder: Path) -> None:
        print("hip-regress: building the virtual GPU (once, under a minute)", file=sys.stderr, flush=True)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = list(pool.map(compile_one, sources))
        (folder / "symbols").write_text(_HIDE_CXX_SYMBOLS)
        hide = ("-Xlinker", f"--version-script={folder / 'symbols'}")
        compiler.run([*map(str, objects), *_LINK, *hide, "-o", str(folder / _LIBRARY)], folder)

    return cached(f"virtual-gpu/{_digest([*keys.values(), *_LINK, _HIDE_CXX_SYMBOLS])}", link) / _LIBRARY


def _compile(compiler: Compiler, source: Path, folder: Path) -> None:
    output = ("-o", str(folder / "unit.o"))
    compiler.run([*_COMPILE, f"-I{VIRTUAL_GPU_SOURCE}", "-c", str(source), *output], folder)


def _with_headers(source: Path, included: Callable[[Path], list[Path]]) -> list[Path]:
    found, seen = [source], {source}
    for file in found:
        found += [header for header in included(file) if header not in seen]
        seen.update(included(file))
    return found


def _included(file: Path) -> list[Path]:
    names = dict.fromkeys(map(os.fsdecode, _INCLUDE.findall(file.read_bytes())))
    places = ((os.path.join(top, name) for top in (file.parent, VIRTUAL_GPU_SOURCE)) for name in names)
    found = (next(filter(os.path.exists, each), None) for each in places)
    return [Path(os.path.normpath(header)) for header in found if header]


def _digest(parts: Iterable[str | bytes]) -> str:
    return hashlib.sha256(b"\0".join(map(os.fsencode, parts))).hexdigest()[:24]

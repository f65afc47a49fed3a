"""Compiles the virtual GPU's library into the cache on first use."""

import hashlib
import os
import platform
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from hip_regress._cache import cached, is_cached
from hip_regress._compiler import Compiler
from hip_regress._package import VIRTUAL_GPU_SOURCE
from hip_regress._progress import counting, notice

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
_STANDARD_INCLUDE = re.compile(rb"#include <\w+>\n")
_WORTH_PRECOMPILING = 4  # sources


@cache
def library() -> Path:
    compiler = Compiler("the virtual GPU")
    sources = sorted(VIRTUAL_GPU_SOURCE.rglob("*.cpp"))
    # Every command comes this way, and most headers serve many sources, so each file is read once.
    read, included = cache(Path.read_bytes), cache(_included)
    texts = {source: [*map(read, _with_headers(source, included))] for source in sources}
    standard = _standard_includes({text for group in texts.values() for text in group})
    host = compiler.run(["--version"]), platform.machine(), *platform.libc_ver()
    toolchain = _digest([*host, *_COMPILE, standard])
    keys = {source: _digest([toolchain, *texts[source]]) for source in sources}
    names = {source: f"virtual-gpu/objects/{key}" for source, key in keys.items()}

    def link(folder: Path) -> None:
        notice("building the virtual GPU (once, under a minute)")
        header, precompiled = folder / "standard.h", folder / "standard.h.gch"
        header.write_bytes(standard)
        if sum(not is_cached(name) for name in names.values()) >= _WORTH_PRECOMPILING:
            compiler.run([*_COMPILE, "-x", "c++-header", str(header), "-o", str(precompiled)], folder)

        def compile_one(source: Path) -> Path:
            return cached(names[source], partial(_compile, compiler, header, source)) / "unit.o"

        objects = []
        cores = len(os.sched_getaffinity(0))
        with ThreadPoolExecutor(cores) as pool, counting("sources", len(sources)) as progress:
            for compiled in pool.map(compile_one, sources):
                objects.append(compiled)
                progress.advance()
        precompiled.unlink(missing_ok=True)
        (folder / "symbols").write_text(_HIDE_CXX_SYMBOLS)
        hide = ("-Xlinker", f"--version-script={folder / 'symbols'}")
        compiler.run([*map(str, objects), *_LINK, *hide, "-o", str(folder / _LIBRARY)], folder)

    return cached(f"virtual-gpu/{_digest([*keys.values(), *_LINK, _HIDE_CXX_SYMBOLS])}", link) / _LIBRARY


def _standard_includes(texts: Iterable[bytes]) -> bytes:
    """Of the C++ library. Reading them anew for each source would take half of the build."""
    return b"".join(sorted({line for text in texts for line in _STANDARD_INCLUDE.findall(text)}))


def _compile(compiler: Compiler, header: Path, source: Path, folder: Path) -> None:
    headers = (f"-I{VIRTUAL_GPU_SOURCE}", "-include", str(header))
    compiler.run([*_COMPILE, *headers, "-c", str(source), "-o", str(folder / "unit.o")], folder)


def _with_headers(source: Path, included: Callable[[Path], list[Path]]) -> list[Path]:
    found, seen = [source], {source}
    for file in found:
        found += [header for header in included(file) if header not in seen]
        seen.update(included(file))
    return found


def _included(file: Path) -> list[Path]:
    names = dict.fromkeys(map(os.fsdecode, _INCLUDE.findall(file.read_bytes())))
    places = ((os.path.join(top, name) for top in (file.parent, VIRTUAL_GPU_SOURCE)) for name in names)
    found = (next(filter(os.path.exists, place), None) for place in places)
    return [Path(os.path.normpath(header)) for header in found if header]


def _digest(parts: Iterable[str | bytes]) -> str:
    return hashlib.sha256(b"\0".join(map(os.fsencode, parts))).hexdigest()[:24]

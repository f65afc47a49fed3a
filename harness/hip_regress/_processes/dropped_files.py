"""The library that sees which files the runtime creates in a process, and which HIP that has loaded."""

import contextlib
import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path

from hip_regress._cache import cache_root, cached
from hip_regress._compiler import Compiler
from hip_regress._errors import HarnessError
from hip_regress._runtimes.loader import preloadable

_SOURCES = [Path(__file__).with_name(name) for name in ("dropped_files.cpp", "loaded_hip.cpp")]
_LIBRARY = "dropped_files.so"
# It must bring no C++ library with it, since ROCm may need a newer one.
_BUILD = ("-O1", "-shared", "-fPIC", "-fno-exceptions", "-Wl,--as-needed")
# Before glibc 2.34, shm_open is in librt.
_LINK = ("-ldl", "-Wl,--no-as-needed", "-lrt", "-Wl,--as-needed")
_OPEN_FOR_GOOD = contextlib.ExitStack()


def watched(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment with the library added. A real GPU needs no compiler, so there may be none to add."""
    library, preloads = _library(cache_root()), environment.get("LD_PRELOAD", "")
    if library is None or library in preloads:
        return dict(environment)
    return {**environment, "LD_PRELOAD": f"{preloads}:{library}".lstrip(":")}


@functools.cache
def _library(_cache: Path) -> str | None:
    def build(folder: Path) -> None:
        arguments = [*_BUILD, *map(str, _SOURCES), "-o", str(folder / _LIBRARY), *_LINK]
        Compiler("the watch on the runtime's files").run(arguments, folder)

    key = hashlib.sha256(repr((_BUILD, _LINK, *map(Path.read_bytes, _SOURCES))).encode()).hexdigest()[:16]
    try:
        return preloadable(cached(f"dropped-files/{key}", build) / _LIBRARY, _OPEN_FOR_GOOD)
    except (HarnessError, OSError):
        return None

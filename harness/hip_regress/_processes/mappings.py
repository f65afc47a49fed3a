"""The shared libraries that a process has loaded."""

import functools
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from hip_regress._runtimes.loader import LOADER_VARIABLES

_LOAD = (
    "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps', errors='replace').read())"
)


def libraries_of(pid: int) -> list[str]:
    try:
        return _libraries_in(Path(f"/proc/{pid}/maps").read_text(errors="replace"))
    except OSError:
        return []


def libraries_with(library: str, environment: Mapping[str, str]) -> list[str]:
    """What a fresh process maps when it loads `library`. It makes no GPU call.

    A crashed process has no map left to read, and reading every worker's in advance would tax each pass.
    """
    loader = tuple((name, environment[name]) for name in LOADER_VARIABLES if name in environment)
    return list(_load_afresh(library, loader))


@functools.lru_cache(maxsize=4)
def _load_afresh(library: str, loader: tuple[tuple[str, str], ...]) -> list[str]:
    command = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _LOAD, library]
    try:
        listing = subprocess.run(command, env=dict(loader), capture_output=True, timeout=10, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return _libraries_in(listing.stdout.decode(errors="replace"))


def _libraries_in(maps: str) -> list[str]:
    return sorted(set(re.findall(r"/(?:.*/)?lib[^/\n]*\.so[^/\n]*$", maps, re.MULTILINE)))

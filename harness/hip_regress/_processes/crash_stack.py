"""The native stack that a worker prints as it crashes."""

import hashlib
import re
from pathlib import Path

from hip_regress._cache import cached
from hip_regress._compiler import Compiler
from hip_regress._errors import HarnessError

HEADING = "\nNative stack:\n"

_SOURCE = Path(__file__).with_suffix(".cpp")
_LIBRARY = "crash_stack.so"
# It must bring no C++ library with it, since ROCm may need a newer one.
_BUILD = ("-O1", "-shared", "-fPIC", "-fno-exceptions", "-static-libgcc", "-Wl,--as-needed")


def environment() -> dict[str, str]:
    """For workers. It is empty if the library cannot be built, since a real GPU needs no compiler."""

    def build(folder: Path) -> None:
        Compiler("crash stacks").run([*_BUILD, str(_SOURCE), "-o", str(folder / _LIBRARY), "-ldl"], folder)

    key = hashlib.sha256(repr(_BUILD).encode() + _SOURCE.read_bytes()).hexdigest()[:16]
    try:
        return {"HIP_REGRESS_CRASH_STACK": str(cached(f"crash-stack/{key}", build) / _LIBRARY)}
    except (HarnessError, OSError):
        return {}


def stacks_in(output: str) -> str:
    """The native one and then Python's, out of all that a worker has printed."""
    native = re.findall(rf"{HEADING}((?:#.*\n)+)", output)[-1:]
    _, found, rest = output.rpartition("Fatal Python error")
    python = [(found + rest).partition(HEADING)[0].partition("\nExtension modules:")[0]] if found else []
    return "\n".join([*(f"The thread that crashed:\n{frames}" for frames in native), *python])

"""Whether a runtime was built with assertions on, which turns some of ROCr's errors into aborts."""

import mmap
from collections.abc import Iterable
from pathlib import Path

from hip_regress._runtimes.libraries import ROCR

# An assertion holds its function's signature. The call alone may come from a library that was linked in.
_SIGNS = (b"__assert_fail", b"hsa_status_t rocr::core::Runtime::")


def build_of(loaded: Iterable[str]) -> str | None:
    """ "assertions" or "release", by the ROCr among a process's libraries. None if that cannot be read."""
    try:
        rocr = next(path for path in map(Path, loaded) if path.name.startswith(ROCR))
        with rocr.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return "assertions" if all(data.find(sign) >= 0 for sign in _SIGNS) else "release"
    except (StopIteration, OSError):
        return None

"""Shared libraries on disk: which belong to ROCm, and what they load."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from hip_regress._errors import HarnessError

HIP = "libamdhip64"
ROCR = "libhsa-runtime64"
ROCM_LIBRARIES = (HIP, ROCR, "libhiprtc", "libhiprtc-builtins", "libamd_comgr", "libhsakmt")


def names_of(library: str, folder: Path) -> list[Path]:
    """The library's file and its links, the plainest name first."""
    return sorted((path for path in folder.glob(f"{library}.so*") if os.path.isfile(path)), key=_plainness)


def _plainness(path: Path) -> tuple[int, list[int]]:
    # Of two sonames side by side, the newer.
    return path.name.count("."), [-int(number) for number in re.findall("[0-9]+", path.name)]


def loaded_with(libraries: Iterable[Path]) -> list[Path]:
    """Every file that the dynamic loader would bring in, by the name that it would open."""
    try:
        listing = subprocess.run(["ldd", *libraries], capture_output=True, timeout=60, check=False).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HarnessError(f"cannot list a runtime's libraries: {error}; install glibc's `ldd`") from error
    found = re.findall(r"=> (/.*) \(0x[0-9a-f]+\)$", os.fsdecode(listing), re.MULTILINE)
    return sorted({Path(os.path.normpath(path)) for path in found})

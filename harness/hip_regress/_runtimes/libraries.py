"""Shared libraries on disk: which belong to ROCm, what they load, and how they were built."""

import mmap
import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from hip_regress._errors import HarnessError

HIP = "libamdhip64"
ROCR = "libhsa-runtime64"
ROCM_LIBRARIES = (HIP, ROCR, "libhiprtc", "libhiprtc-builtins", "libamd_comgr", "libhsakmt")


def names_of(library: str, folder: Path) -> list[Path]:
    """The library's file and its links, the plainest name first."""
    return sorted((path for path in folder.glob(f"{library}.so*") if os.path.isfile(path)), key=_plainness)


def _plainness(path: Path) -> tuple[int, list[int]]:
    # Where two sonames lie side by side, the newer one wins.
    return path.name.count("."), [-int(number) for number in re.findall("[0-9]+", path.name)]


def loaded_with(libraries: Iterable[Path]) -> list[Path]:
    """Every file that the dynamic loader would bring in, by the name that it would open."""
    try:
        listing = subprocess.run(["ldd", *libraries], capture_output=True, timeout=60, check=False).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HarnessError(f"cannot list a runtime's libraries: {error}; install glibc's `ldd`") from error
    found = re.findall(r"=> (/.*) \(0x[0-9a-f]+\)$", os.fsdecode(listing), re.MULTILINE)
    return sorted({Path(os.path.normpath(path)) for path in found})


class Linking(NamedTuple):
    files: dict[str, Path | None]  # by the name that is asked for
    lacks: list[str]  # ROCr's functions


def linking_of(file: Path, environment: Mapping[str, str]) -> Linking:
    """What the dynamic loader would make of a file. Nothing, if it cannot say."""
    try:
        done = subprocess.run(
            ["ldd", "-r", file.absolute()],
            env={**environment, "LC_ALL": "C"},
            capture_output=True,
            timeout=60,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return Linking({}, [])
    listing = os.fsdecode(done.stdout + done.stderr)
    found = re.findall(r"^\t(\S+) => (?:not found|(.*) \(0x[0-9a-f]+\))$", listing, re.MULTILINE)
    files = {name: Path(path).resolve() if path else None for name, path in found}
    return Linking(files, re.findall(r"undefined symbol: (hsa_\w+)", listing))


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

"""Which ROCm release a HIP library belongs to. HIP's own version number does not say."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from hip_regress._release import Release

_NUMBER = r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})(?![0-9])"


def release_of(root: Path, library: Path) -> Release | None:
    """The release down to the patch, or None. A guess would turn known bugs into regressions."""
    for text in _claims(root, library):
        if match := re.match(rf"\s*(?:[0-9]+:)?{_NUMBER}", text):
            return Release(*map(int, match.groups()))
    return None


def _claims(root: Path, library: Path) -> Iterator[str]:
    """Version strings, beginning with those that describe the library rather than the tree around it."""
    # AMD's packages spell the release in the last number: libamdhip64.so.6.2.60204 is from 6.2.4.
    if match := re.search(r"\.so\.([0-9]+)\.([0-9]+)\.\1([0-9]{2})([0-9]{2})$", library.name):
        major, minor, release_minor, patch = map(int, match.groups())
        if minor == release_minor:
            yield f"{major}.{minor}.{patch}"
    for record in root.glob("conda-meta/hip-runtime-amd-*.json"):
        yield record.name.removeprefix("hip-runtime-amd-")
    if root.name.startswith("_rocm_sdk_"):
        for record in root.parent.glob("rocm_sdk_core-*.dist-info"):
            yield record.name.removeprefix("rocm_sdk_core-")
    yield _text(root / ".info/version")
    for header in ("include/rocm-core/rocm_version.h", "include/rocm_version.h"):
        numbers = dict(re.findall(r"#define\s+ROCM_VERSION_([A-Z]+)\s+([0-9]+)", _text(root / header)))
        yield ".".join(numbers.get(part, "") for part in ("MAJOR", "MINOR", "PATCH"))
    if owner := _ask("dpkg-query", "--search", str(library)):
        yield _ask("dpkg-query", "--show", "--showformat=${Version}", owner.partition(": ")[0])
    yield _ask("rpm", "--query", "--file", "--queryformat=%{VERSION}", str(library))
    yield _ask("pacman", "--query", "--owns", str(library)).rpartition(" ")[2]


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def _ask(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(done.stdout).strip()

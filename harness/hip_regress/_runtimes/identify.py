"""Tells which ROCm release an installed HIP library belongs to."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from hip_regress._release import Release
from hip_regress._runtimes import debian

LIBRARY_FOLDERS = ("lib", "lib64", f"lib/{os.uname().machine}-linux-gnu")
# TheRock, AMD's build system, names the package's version in this file from ROCm 7.14 on.
_MANIFEST = "share/therock/therock_manifest.json"
# Before that, only its commit of rocm-systems tells a release from a nightly. These are the tags' commits.
_RELEASED_COMMITS = ("8e91bc5512", "318d13870f", "769135f77f", "79e85e1468")


def root_of(folder: Path) -> Path:
    """The tree whose library folder this is."""
    name = next((name for name in LIBRARY_FOLDERS if folder.match(name)), None)
    root = folder.parents[name.count("/")] if name else folder
    # Debian's releases keep their libraries under usr/, and what tells their release beside it.
    return root.parent if root.name == "usr" and debian.is_tree(root.parent) else root


def release_of_library(library: Path) -> Release | None:
    """Of a libamdhip64 that a process has loaded. PyTorch's wheels may give only a series, such as 6.4.x."""
    library = Path(os.path.realpath(library))
    root = root_of(library.parent)
    if root.name != "torch":
        return release_of(root, library)
    for record in root.parent.glob("torch-*.dist-info"):
        if match := re.search(r"[+.]rocm([0-9]{1,3}\.[0-9]{1,3})\b(.*)", record.stem):
            return Release.at_start_of(match[1] + match[2]) or Release.parse(f"{match[1]}.x")
    return None


def release_of(root: Path, library: Path) -> Release | None:
    """The release down to the patch, or None. A guess would turn known bugs into regressions."""
    return next(filter(None, map(Release.at_start_of, _claims(root, library))), None)


def _claims(root: Path, library: Path) -> Iterator[str]:
    """Version strings, beginning with those that describe the library rather than the tree around it."""
    if root.name.startswith("_rocm_sdk_"):
        for record in root.parent.glob("rocm_sdk_core-*.dist-info"):
            yield record.stem.removeprefix("rocm_sdk_core-")
    if manifest := _text(root / _MANIFEST):
        # The claims after these would drop a pre-release's suffix.
        yield from _from_package_managers(library)
        yield _from_manifest(manifest, _text(root / ".info/version"))
    # AMD's packages spell the release in the last number: libamdhip64.so.6.2.60204 is from 6.2.4.
    if match := re.search(r"\.so\.([0-9]+)\.([0-9]+)\.\1([0-9]{2})([0-9]{2})$", library.name):
        major, minor, release_minor, patch = map(int, match.groups())
        if minor == release_minor:
            yield f"{major}.{minor}.{patch}"
    for record in root.glob("conda-meta/hip-runtime-amd-*.json"):
        yield record.name.removeprefix("hip-runtime-amd-")
    yield _text(root / ".info/version")
    for header in ("include/rocm-core/rocm_version.h", "include/rocm_version.h"):
        numbers = dict(re.findall(r"#define\s+ROCM_VERSION_([A-Z]+)\s+([0-9]+)", _text(root / header)))
        yield ".".join(numbers.get(part, "") for part in ("MAJOR", "MINOR", "PATCH"))
    yield from _from_package_managers(library)


def _from_manifest(text: str, stated: str) -> str:
    """A build that is not shown to be the finished release gets the version of a development build."""
    try:
        manifest = json.loads(text)
        if Release.at_start_of(version := manifest.get("rocm_package_version", "")):
            return str(version)
        if any(str(module["pin_sha"]).startswith(_RELEASED_COMMITS) for module in manifest["submodules"]):
            return stated
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    release = Release.at_start_of(stated)
    return f"{release}.dev0" if release and not release.suffix else stated


def _from_package_managers(library: Path) -> Iterator[str]:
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

"""Installs the packages that the lock files pin. Nothing is solved, and no script of theirs runs."""

import functools
import hashlib
import importlib.util
import json
import os
from pathlib import Path
from types import ModuleType

from hip_regress._cache import cache_root, cached, is_cached
from hip_regress._errors import HarnessError
from hip_regress._progress import notice
from hip_regress._runtimes import conda, debian
from hip_regress._runtimes.pin import Pin
from hip_regress._units import format_bytes

PINNED: tuple[str, ...] = ("6.0.2", "6.1.0", "6.3.3", "6.4.3", "7.2.4")
DEFAULT = "6.3.3"
LATEST = "latest"
GLIBC = "glibc"  # the entry that Debian's others need where the machine's own is older
LOCK_FILES = {
    conda: Path(__file__).with_name("conda.lock.json"),
    debian: Path(__file__).with_name("debian.lock.json"),
}


def is_installed(version: str) -> bool:
    return version in _lock() and is_cached(_folder_name(version))


def installed_at(version: str) -> Path | None:
    return cache_root() / _folder_name(version) if is_installed(version) else None


def install(entry: str) -> Path:
    """The prefix of one entry of a lock file."""
    return cached(_folder_name(entry), lambda prefix: _fill(prefix, entry))


def install_tool(name: str) -> Path:
    """The executable of a tool from conda-forge. It is a Python script: run it with our own interpreter."""
    return install(name) / "bin" / name


def origin_of(entry: str) -> str:
    return str(_lock()[entry][0].ORIGIN)


def packages_of(entry: str) -> list[Pin]:
    return _lock()[entry][1]


@functools.cache
def _lock() -> dict[str, tuple[ModuleType, list[Pin]]]:
    return {
        entry: (source, [source.Package(**fields) for fields in packages])
        for source, path in LOCK_FILES.items()
        for entry, packages in json.loads(path.read_bytes()).items()
    }


def _folder_name(entry: str) -> str:
    digest = hashlib.sha256("".join(package.sha256 for package in packages_of(entry)).encode())
    return f"runtimes/{entry}-{digest.hexdigest()[:8]}"


def _fill(prefix: Path, entry: str) -> None:
    source, packages = _lock()[entry]
    title = f"ROCm {entry}" if entry in PINNED else entry
    if os.uname().machine != "x86_64":
        raise HarnessError(f"{title} is pinned for x86-64 only; name your own with --runtime PATH")
    for module, distribution in (source.INSTALLER, ("requests", "requests")):
        if importlib.util.find_spec(module) is None:
            raise HarnessError(
                f"installing {title} needs {distribution}; run: pip install 'hip-regress[virtual]'"
            )
    from hip_regress._runtimes.download import download

    size = format_bytes(sum(package.size for package in packages))
    notice(f"installing {title} from {source.ORIGIN} ({size}, once)")
    archives = download(packages, source.MIRROR_VARIABLE)
    notice(f"unpacking into {prefix}")
    source.unpack(packages, archives, prefix)

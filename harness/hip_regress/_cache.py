"""The user's cache of runtimes, builds and compiled kernels. We load code from it, so it is private."""

import json
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from hip_regress._errors import HarnessError
from hip_regress._units import MiB

_CURE = "set HIP_REGRESS_CACHE to a folder of your own"


def cache_root() -> Path:
    if chosen := os.environ.get("HIP_REGRESS_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hip-regress"


def is_cached(name: str) -> bool:
    return _marker(cache_root() / name).exists()


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The folder `name`, filled once by `fill`, however many processes ask or are interrupted.

    It is filled in place because conda packages embed their prefix. A marker says that it is whole, and lists
    its files. If one has changed since, it is filled again: a library that is cut short kills its loader.
    """
    root = cache_root()
    folder = root / name
    try:
        if root.exists():
            _refuse_shared(root)
        if is_cached(name) and not _damage(folder):
            return folder
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        _refuse_shared(root)
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if is_cached(name):
                if not (damaged := _damage(folder)):
                    return folder
                print(f"hip-regress: {damaged} is damaged, so it is made again", file=sys.stderr, flush=True)
                _marker(folder).unlink()
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o700)
            fill(folder)
            _mark(folder)
    except OSError as error:
        damaged = _damage(folder) if is_cached(name) else None
        why = f"{damaged} is damaged, and we " if damaged else ""
        raise HarnessError(
            f"{why}cannot write to the cache {root}: {error.strerror or error}; {_CURE}"
        ) from error
    return folder


def _marker(folder: Path) -> Path:
    return folder / ".complete"


def _mark(folder: Path) -> None:
    files = {}
    for path in folder.rglob("*"):
        # Python rewrites bytecode as it sees fit.
        if path.suffix != ".pyc" and not stat.S_ISDIR((status := path.lstat()).st_mode):
            files[str(path.relative_to(folder))] = status.st_size, status.st_mtime_ns, _checksum(path)
    draft = folder / ".completing"
    draft.write_text(json.dumps(files))
    draft.rename(_marker(folder))


def _damage(folder: Path) -> str | None:
    """The first file that is not as it was made. Only one whose time has changed is read."""
    path = str(_marker(folder))
    try:
        for name, (size, time, checksum) in json.loads(_marker(folder).read_bytes()).items():
            path = os.path.join(folder, name)
            status = os.lstat(path)
            if status.st_size != size or (status.st_mtime_ns != time and _checksum(Path(path)) != checksum):
                return path
    except (OSError, ValueError, TypeError, AttributeError):
        return path
    return None


def _checksum(path: Path) -> int:
    if path.is_symlink():
        return zlib.crc32(os.fsencode(path.readlink()))
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(MiB):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _refuse_shared(root: Path) -> None:
    status = root.stat()
    if status.st_uid not in (os.geteuid(), 0) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise HarnessError(
            f"another user could plant code in the cache {root}; run `chmod go-w` on it, or {_CURE}"
        )

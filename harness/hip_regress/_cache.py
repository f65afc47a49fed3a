"""The user's cache of runtimes, builds and compiled kernels. We load code from it, so it is private."""

import contextlib
import fcntl
import functools
import json
import os
import shutil
import stat
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock

from hip_regress._errors import HarnessError
from hip_regress._progress import notice
from hip_regress._units import MiB

_CURE = "set HIP_REGRESS_CACHE to a folder of your own"
_IN_USE = ".in-use"  # Each process that uses the cache has a shared lock on this file.


def cache_root() -> Path:
    if chosen := os.environ.get("HIP_REGRESS_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hip-regress"


def is_cached(name: str) -> bool:
    return marker_of(cache_root() / name).exists()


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
            _keep_from_clearing(root)
        if is_cached(name) and not _damage(folder):
            return folder
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        _refuse_shared(root)
        _keep_from_clearing(root)
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(lock_of(folder)):
            if is_cached(name):
                if not (damaged := _damage(folder)):
                    return folder
                notice(f"{damaged} is damaged, so it is made again")
                marker_of(folder).unlink()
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


@functools.cache
def _keep_from_clearing(root: Path) -> None:
    """For as long as this process lives. Nobody clears a cache in which not even the file can be made."""
    with contextlib.suppress(OSError):
        fcntl.flock(os.open(root / _IN_USE, os.O_RDONLY | os.O_CREAT, 0o644), fcntl.LOCK_SH)


@contextlib.contextmanager
def unused_cache() -> Iterator[None]:
    """Raises if any process uses the cache. One that begins to meanwhile waits for the end of the block."""
    root = cache_root()
    try:
        _refuse_shared(root)
        with (root / _IN_USE).open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
    except BlockingIOError:
        raise HarnessError(
            f"another run is using the cache {root}, so nothing was removed; try again when it has ended"
        ) from None
    except OSError as error:
        raise HarnessError(
            f"cannot clear the cache {root}: {error.strerror or error}; do it as the user who owns it"
        ) from error


def lock_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.lock")


def marker_of(folder: Path) -> Path:
    return folder / ".complete"


def _mark(folder: Path) -> None:
    files = {}
    for path in folder.rglob("*"):
        # Python rewrites bytecode as it sees fit.
        if path.suffix != ".pyc" and not stat.S_ISDIR((status := path.lstat()).st_mode):
            files[str(path.relative_to(folder))] = status.st_size, status.st_mtime_ns, _checksum(path)
    draft = folder / ".completing"
    draft.write_text(json.dumps(files))
    draft.rename(marker_of(folder))


def _damage(folder: Path) -> str | None:
    """The first file that is not as it was made. Only one whose time has changed is read."""
    path = str(marker_of(folder))
    try:
        for name, (size, time, checksum) in json.loads(marker_of(folder).read_bytes()).items():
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

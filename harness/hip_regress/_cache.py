"""The user's cache of runtimes, builds and compiled kernels. We load code from it, so it is private."""

import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from hip_regress._errors import HarnessError

_CURE = "set HIP_REGRESS_CACHE to a folder of your own"


def cache_root() -> Path:
    if chosen := os.environ.get("HIP_REGRESS_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hip-regress"


def is_cached(name: str) -> bool:
    return _marker(cache_root() / name).exists()


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The folder `name`, filled once by `fill`, however many processes ask or are interrupted.

    It is filled in place because conda packages embed their prefix; a marker says that it is whole.
    """
    root = cache_root()
    folder = root / name
    try:
        if root.exists():
            _refuse_shared(root)
        if is_cached(name):
            return folder
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        _refuse_shared(root)
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if not is_cached(name):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(mode=0o700)
                fill(folder)
                _marker(folder).touch()
    except OSError as error:
        raise HarnessError(f"cannot write to the cache {root}: {error.strerror or error}; {_CURE}") from error
    return folder


def _marker(folder: Path) -> Path:
    return folder / ".complete"


def _refuse_shared(root: Path) -> None:
    status = root.stat()
    if status.st_uid not in (os.geteuid(), 0) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise HarnessError(
            f"another user could plant code in the cache {root}; run `chmod go-w` on it, or {_CURE}"
        )

"""This process's private temporary folder, and the janitor that clears it if we are killed."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hip_regress._errors import HarnessError
from hip_regress._units import GiB
from hip_regress._wire import leftovers

_PREFIX = "hip-regress-work-"
_CLAIMED = "claimed"


class Workspace:
    def __init__(self) -> None:
        base = _base()
        try:
            _clear_abandoned(base)
            self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=base))
            self._janitor = self._start_janitor()
        except OSError as error:
            raise _unwritable(base, error) from error

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def new_scratch(self) -> Path:
        try:
            return Path(tempfile.mkdtemp(prefix="case-", dir=self.path))
        except OSError as error:
            raise _unwritable(self.path.parent, error) from error

    def close(self) -> None:
        assert self._janitor.stdin is not None
        self._janitor.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._janitor.wait(10)

    def _start_janitor(self) -> "subprocess.Popen[bytes]":
        # The janitor holds the lock, so an unlocked folder is one that nobody will clear.
        lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (self.path / _CLAIMED).touch()
            return subprocess.Popen(
                [sys.executable, "-I", "-S", leftovers.__file__, self.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock],
                start_new_session=True,
                env={
                    k: v for k, v in os.environ.items() if k not in (leftovers.OWNER_VARIABLE, "LD_PRELOAD")
                },
            )
        finally:
            os.close(lock)


def _base() -> Path:
    """The virtual GPU's buffers are files, and far quicker in memory than on a disk."""
    with contextlib.suppress(OSError):
        roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free >= 4 * GiB
        if roomy and not os.environ.get("TMPDIR"):
            return Path("/dev/shm")
    try:
        return Path(tempfile.gettempdir())
    except OSError as error:
        raise _unwritable(Path(os.environ.get("TMPDIR", "/tmp")), error) from error


def _clear_abandoned(base: Path) -> None:
    for folder in base.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, lock)
            if os.fstat(lock).st_uid == os.geteuid() and (folder / _CLAIMED).exists():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                leftovers.clear(str(folder))


def _unwritable(base: Path, error: OSError) -> HarnessError:
    return HarnessError(
        f"cannot make a temporary folder in {base}: {error.strerror}; free some space or set TMPDIR"
    )

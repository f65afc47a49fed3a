"""This process's private temporary folder, and the janitor that clears it if we are killed."""

import contextlib
import itertools
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hip_regress._errors import HarnessError
from hip_regress._processes.child import OUR_PROCESSES
from hip_regress._units import GiB
from hip_regress._wire import leftovers

_PREFIX = "hip-regress-work-"
_CLAIMED = "claimed"


class Workspace:
    def __init__(self) -> None:
        base = _base()
        self.path = base / f"{_PREFIX}{secrets.token_hex(8)}"
        try:
            _clear_abandoned(base)
            with contextlib.ExitStack() as stack:
                # The janitor comes first, so that there is no moment at which a kill leaves the folder.
                stack.enter_context(_janitor(self.path))
                self.path.mkdir(mode=0o700)
                stack.enter_context(leftovers.locked(str(self.path)))
                (self.path / _CLAIMED).touch()
                self._cleanup = stack.pop_all()
        except OSError as error:
            raise _unwritable(base, error) from error

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def new_scratch(self) -> Path:
        """Names recur. ROCm's compiler cache, which saves each process 0.3 s, misses under a new TMPDIR."""
        for number in itertools.count():
            scratch = self.path / f"case-{number}"
            try:
                scratch.mkdir(mode=0o700)
                break
            except FileExistsError:
                continue
            except OSError as error:
                raise _unwritable(self.path.parent, error) from error
        return scratch

    @contextlib.contextmanager
    def owning(self) -> Iterator[None]:
        """The janitor will end any process that is started in the block, and its descendants."""
        outer = os.environ.get(leftovers.OWNER_VARIABLE)
        os.environ[leftovers.OWNER_VARIABLE] = str(self.path)
        try:
            yield
        finally:
            del os.environ[leftovers.OWNER_VARIABLE]
            if outer is not None:
                os.environ[leftovers.OWNER_VARIABLE] = outer

    def close(self) -> None:
        self._cleanup.close()


@contextlib.contextmanager
def _janitor(folder: Path) -> Iterator[None]:
    with leftovers.marking(None):  # If we run under `exec`, its janitor must leave ours to finish.
        janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", leftovers.__file__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            env={k: v for k, v in os.environ.items() if k not in (leftovers.OWNER_VARIABLE, "LD_PRELOAD")},
        )
    OUR_PROCESSES[janitor.pid] = janitor
    assert janitor.stdin is not None
    try:
        # As an argument, other users would see the name and could make the folder before us.
        janitor.stdin.write(os.fsencode(folder))
        yield
    finally:
        janitor.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            janitor.wait(10)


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
        with contextlib.suppress(OSError):
            if (folder / _CLAIMED).exists():  # until then, its owner may not have locked it yet
                with leftovers.locked(str(folder), wait=False):
                    leftovers.clear(str(folder))


def _unwritable(base: Path, error: OSError) -> HarnessError:
    return HarnessError(
        f"cannot make a temporary folder in {base}: {error.strerror}; free some space or set TMPDIR"
    )

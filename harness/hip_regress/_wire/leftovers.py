"""Finds and removes what a case leaves behind: processes, files that the runtime drops, and its folder.

Run as a script, this is the janitor: it waits for its standard input to close, as it does however the
harness ends, and then clears the folder that was named there. So it imports nothing of the package.
"""

import contextlib
import errno
import fcntl
import os
import re
import signal
import sys
import time
from collections.abc import Iterator

OWNER_VARIABLE = "HIP_REGRESS_OWNER"  # a process's scratch folder; its descendants inherit it
_LEDGER = "dropped-files"
# HIP's events, its exported pools (named after their address), and CUDA's events.
_DROPPED = re.compile(r"/dev/shm/(?:hip_\w+|0x[0-9a-f]+|cuda\.shm\.[\w.]+)")


def owned_processes(folder: str) -> list[int]:
    """The living processes started for `folder` or a folder in it, wherever they were re-parented."""
    mark = re.compile(b"(?:^|\0)" + re.escape(os.fsencode(f"{OWNER_VARIABLE}={folder}")) + b"[/\0]")
    found = []
    for name in os.listdir("/proc"):
        if name.isdigit():
            with contextlib.suppress(OSError), open(f"/proc/{name}/environ", "rb", buffering=0) as file:
                if mark.search(file.read()):
                    found.append(int(name))
    return found


def note_dropped_files(pid: int, folder: str) -> None:
    """Writes down the runtime's files that `pid` has mapped, which is how we know that they are ours."""
    with contextlib.suppress(OSError):
        with open(f"/proc/{pid}/maps", errors="replace") as maps:
            paths = set(_DROPPED.findall(maps.read()))
        # HIP names an event's shared memory after a temporary file that it never removes.
        paths |= {path.replace("/dev/shm/hip_", "/tmp/") for path in paths if "/hip_event" in path}
        if paths:
            with open(os.path.join(folder, _LEDGER), "a") as ledger:
                ledger.writelines(f"{_identity(path)} {path}\n" for path in paths)


def dropped_files(folder: str) -> list[str]:
    """Those of the noted files that still exist."""
    try:
        with open(os.path.join(folder, _LEDGER)) as ledger:
            noted = {tuple(line.split()) for line in ledger}
    except OSError:
        return []
    return sorted(entry[1] for entry in noted if len(entry) == 2 and _identity(entry[1]) == entry[0] != "-")


def kill_owned(folder: str, patience: float) -> list[int]:
    """Returns the processes that outlived `patience` seconds of SIGKILL."""
    give_up = time.monotonic() + patience
    while (pids := owned_processes(folder)) and time.monotonic() < give_up:
        for pid in pids:
            note_dropped_files(pid, folder)
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
    return pids


def clear(folder: str, patience: float = 2.0) -> list[int]:
    """Removes all of it, and returns the processes that could not be killed."""
    survivors = kill_owned(folder, patience)
    with contextlib.suppress(OSError):
        for each in (folder, *(entry.path for entry in os.scandir(folder))):
            for path in dropped_files(each):
                with contextlib.suppress(OSError):
                    os.unlink(path)
    import shutil  # slow to import, and every worker loads this module

    shutil.rmtree(folder, ignore_errors=True)
    return survivors


@contextlib.contextmanager
def locked(folder: str, wait: bool = True) -> Iterator[None]:
    """Held by whoever uses or clears a workspace. Raises OSError unless it is this user's."""
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(lock).st_uid != os.geteuid():
            raise PermissionError(errno.EPERM, "another user owns it", folder)
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(lock)


def _identity(path: str) -> str:
    try:
        status = os.lstat(path)
    except OSError:
        return "-"
    return str(status.st_ino) if status.st_uid == os.geteuid() else "-"


if __name__ == "__main__":
    workspace = os.fsdecode(sys.stdin.buffer.read())
    with locked(workspace):
        clear(workspace)

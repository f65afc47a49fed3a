"""Finds and removes what a case leaves behind: processes, files that the runtime drops, and its folder.

Run as a script, this is the janitor: it waits for its standard input to close, as it does however the
harness ends, and then clears the folder that was named there. So it imports nothing of the package.
"""

import contextlib
import errno
import fcntl
import os
import re
import resource
import signal
import sys
import threading
import time
from collections.abc import Iterator

OWNER_VARIABLE = "HIP_REGRESS_OWNER"  # a process's scratch folder; its descendants inherit it
_LEDGER = "created-files"  # dropped_files.cpp writes to it too
# HIP's events before and from 7.2, its exported pools (named after their address), and CUDA's events.
_RUNTIMES_NAMES = re.compile(r"hip_(event\w{6})|hip_[0-9]+_[0-9]+|0x[0-9a-f]{6,}|cuda\.shm\.[\w.]+")
# Linux has ignored this limit since 2.4, but children inherit it even if their environment is cleared.
_RLIMIT_LOCKS = 10
_CLOCK_OF_FILES = 5  # CLOCK_REALTIME_COARSE
_LARGE_PRIME = (1 << 61) - 31
_marking = threading.Lock()


@contextlib.contextmanager
def marking(folder: str | None) -> Iterator[None]:
    """A process that is started in the block is the folder's, or nobody's, and so are all its descendants."""
    with _marking:
        before = resource.getrlimit(_RLIMIT_LOCKS)
        mark(folder)
        try:
            yield
        finally:
            resource.setrlimit(_RLIMIT_LOCKS, before)


def mark(folder: str | None) -> None:
    """Makes this process the folder's."""
    if (hard := resource.getrlimit(_RLIMIT_LOCKS)[1]) == resource.RLIM_INFINITY:
        resource.setrlimit(_RLIMIT_LOCKS, (_mark_of(folder) if folder else hard, hard))


def _mark_of(folder: str) -> int:
    return (1 << 62) + int.from_bytes(os.fsencode(folder), "big") % _LARGE_PRIME


def owned_processes(folder: str) -> list[int]:
    """The living processes started for `folder` or a folder in it, wherever they were re-parented."""
    marks = {_mark_of(subfolder) for subfolder in _with_subfolders(folder)}
    variable = re.compile(b"(?:^|\0)" + re.escape(os.fsencode(f"{OWNER_VARIABLE}={folder}")) + b"[/\0]")
    found = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):
            if resource.prlimit(pid, _RLIMIT_LOCKS)[0] in marks:
                found += [pid] if pid != os.getpid() and is_alive(pid) else []
                continue
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
            found += [pid] if variable.search(file.read()) else []
    return found


def is_alive(pid: int) -> bool:
    """A process whose first thread has ended looks like a zombie while the others run."""
    try:
        fields = stat_of(pid)
        return fields[0] not in b"ZX" or int(fields[17]) > 1
    except (OSError, IndexError):
        return False


def stat_of(pid: int | str) -> list[bytes]:
    """The fields of /proc/PID/stat that follow its name."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def shared_files() -> tuple[set[str], int]:
    """What is in /dev/shm, and the time."""
    with contextlib.suppress(OSError):
        return set(os.listdir("/dev/shm")), time.clock_gettime_ns(_CLOCK_OF_FILES)
    return set(), 0


def note_created_files(before: tuple[set[str], int]) -> None:
    """A worker calls this after a call of the runtime's, so that its files are known without a compiler too.

    They are those that have appeared during the call, have a name of the runtime's, and are mapped here.
    """
    earlier, start_ns = before
    for name in filter(None, map(_RUNTIMES_NAMES.fullmatch, shared_files()[0] - earlier)):
        with contextlib.suppress(OSError), open("/proc/self/maps", errors="replace") as maps:
            if f" /dev/shm/{name[0]}\n" not in maps.read():
                continue
            # HIP names an event's shared memory after a temporary file that it never removes.
            for path in (f"/dev/shm/{name[0]}", *([f"/tmp/{name[1]}"] if name[1] else [])):
                if (status := os.lstat(path)).st_ctime_ns >= start_ns:
                    with open(os.path.join(os.environ[OWNER_VARIABLE], _LEDGER), "a") as ledger:
                        ledger.write(f"{status.st_ino} {path}\n")


def dropped_files(folder: str) -> list[str]:
    """The files that the runtime was seen to create, and that still exist."""
    try:
        with open(os.path.join(folder, _LEDGER), errors="surrogateescape") as ledger:
            noted = {line.rstrip("\n").partition(" ") for line in ledger}
    except OSError:
        return []
    return sorted(path for inode, _, path in noted if _identity(path) == inode)


def kill_owned(folder: str, patience: float) -> list[int]:
    """Returns the processes that outlived `patience` seconds of SIGKILL."""
    give_up = time.monotonic() + patience
    while (pids := owned_processes(folder)) and time.monotonic() < give_up:
        for pid in pids:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
    return pids


def clear(folder: str, patience: float = 2.0) -> list[int]:
    """Removes all of it, and returns the processes that could not be killed."""
    survivors = kill_owned(folder, patience)
    for path in (path for subfolder in _with_subfolders(folder) for path in dropped_files(subfolder)):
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


def _with_subfolders(folder: str) -> list[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return [folder, *(entry.path for entry in entries if entry.is_dir(follow_symlinks=False))]
    return [folder]


def _identity(path: str) -> str | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return str(status.st_ino) if status.st_uid == os.geteuid() else None


if __name__ == "__main__":
    workspace = os.fsdecode(sys.stdin.buffer.read())
    with locked(workspace):
        clear(workspace)

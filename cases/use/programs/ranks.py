"""Starts a program's processes where they can reach only each other, and keeps them in step.

The programs beside this file run under the software's own Python, so they import nothing of hip-regress.
After each step they print "hip-regress: reached: STEP" and wait for a line of input, or for its end.
"""

import ctypes
import fcntl
import os
import pickle
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_FOLDER_VARIABLE, _RANK_VARIABLES = "RANKS_FOLDER", ("RANKS_NUMBER", "OMPI_COMM_WORLD_RANK")
_POLL_SECONDS = 0.01


class Rank:
    def __init__(self, number: int, count: int, folder: Path) -> None:
        self.number, self.count, self.folder = number, count, folder
        self._exchanges = 0

    def exchange(self, value: Any = None) -> list[Any]:
        """Waits for every rank, and gives what each has brought."""
        self._exchanges += 1
        files = [self.folder / f"{self._exchanges}-{number}" for number in range(self.count)]
        draft = files[self.number].with_suffix(".draft")
        draft.write_bytes(pickle.dumps(value))
        draft.rename(files[self.number])
        while not all(file.exists() for file in files):
            time.sleep(_POLL_SECONDS)
        return [pickle.loads(file.read_bytes()) for file in files]

    def reached(self, step: str) -> None:
        self.exchange()
        if self.number == 0:
            say("reached", step)
            sys.stdin.readline()
        self.exchange()


def say(topic: str, text: object) -> None:
    os.write(1, f"\nhip-regress: {topic}: {text}\n".encode())


def stop(topic: str, text: str) -> NoReturn:
    """The topic is "wrong data", "absent" for a feature that is missing, or else "skipped"."""
    say(topic, text)
    os._exit(1)


def expect(got: bytes, expected: bytes) -> None:
    if got != expected:
        at = next(at for at, (one, other) in enumerate(zip(got, expected, strict=True)) if one != other)
        stop("wrong data", f"{got[at]:#04x} at offset {at}, expected {expected[at]:#04x}")


def is_a_rank() -> bool:
    """The process that starts the ranks must load nothing that starts a thread."""
    return _FOLDER_VARIABLE in os.environ


def run(main: Callable[[Rank], None], count: int, *, is_bound: bool, launcher: Sequence[str] = ()) -> None:
    """`is_bound` says that the software has been told to listen on loopback alone."""
    if is_a_rank():
        number = next(int(os.environ[name]) for name in _RANK_VARIABLES if name in os.environ)
        Path("/proc/self/comm").write_text(f"rank{number}")
        return main(Rank(number, count, Path(os.environ[_FOLDER_VARIABLE])))
    if not _leave_the_network() and not is_bound:
        stop(
            "skipped",
            "it would listen on every interface, and this machine allows no network namespace to prevent "
            "that; allow user namespaces, or give the container CAP_SYS_ADMIN",
        )
    with tempfile.TemporaryDirectory() as folder:
        os.environ[_FOLDER_VARIABLE] = folder
        command = [*launcher, sys.executable, *sys.argv]
        numbered = [{**os.environ, _RANK_VARIABLES[0]: str(number)} for number in range(count)]
        environments = [dict(os.environ)] if launcher else numbered
        sys.exit(_first_failure([subprocess.Popen(command, env=variables) for variables in environments]))


def _leave_the_network() -> bool:
    """Moves this process into a network namespace that has only loopback."""
    unshare, user, group = ctypes.CDLL(None).unshare, os.getuid(), os.getgid()
    if unshare(_CLONE_NEWNET):
        if unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
            return False
        identity = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in identity.items():
            Path("/proc/self", name).write_text(text)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))
    return True


def _first_failure(processes: list["subprocess.Popen[bytes]"]) -> int:
    """The others would wait for ever for one that has failed."""
    while not any(statuses := [process.poll() for process in processes]) and None in statuses:
        time.sleep(5 * _POLL_SECONDS)
    for process in processes:
        process.kill()
        process.wait()
    return int(any(statuses))

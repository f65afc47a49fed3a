"""Forks a worker into PID and network namespaces of its own, as if into another container.

A user namespace around them makes that possible without privileges. The mounts stay the machine's, so
/proc still shows every process under the number by which the supervisor knows it.
"""

import os
import pickle
import signal
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from hip_regress._errors import HarnessError
from hip_regress._wire import libc

VARIABLE = "HIP_REGRESS_UNSHARE"  # the kinds of namespace that a worker gets, between commas
_USER = 0x10000000
_FLAGS = {"pid": 0x20000000, "net": 0x40000000}
_unreaped_inits: list[int] = []


class RefusedError(OSError):
    """The machine does not let this user make those namespaces."""


def checked(kinds: str | Iterable[str]) -> tuple[str, ...]:
    kinds = (kinds,) if isinstance(kinds, str) else tuple(kinds)
    if unknown := [kind for kind in kinds if kind not in _FLAGS]:
        raise HarnessError(f"a worker cannot unshare {unknown[0]!r}; choose from {', '.join(_FLAGS)}")
    return tuple(kind for kind in _FLAGS if kind in kinds)


def outer_pid() -> int:
    return int(os.readlink("/proc/self"))


def outer_thread_id() -> int:
    return int(os.path.basename(os.readlink("/proc/thread-self")))


def fork(kinds: str | None) -> int:
    """As `os.fork`. Only a descendant can be in a new PID namespace, so a helper forks, and we adopt."""
    if not kinds:
        return os.fork()
    _unreaped_inits[:] = [pid for pid in _unreaped_inits if not os.waitpid(pid, os.WNOHANG)[0]]
    # ROCm names files in /dev/shm after its PID. The supervisor's is one that no other run's workers have.
    inner_pid = max(2, os.getppid())
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs, libc.adopting_orphans():
        if not (helper := os.fork()):
            ours.close()
            _fork_inside(kinds.split(","), inner_pid, theirs)
            theirs.recv(1)  # The worker may tie its life to its parent's only once the helper has gone.
            return 0
        theirs.close()
        os.waitpid(helper, 0)
        inits, worker = pickle.loads(ours.recv(1 << 16))
    _unreaped_inits.extend(inits)
    if isinstance(worker, OSError):
        raise worker
    return int(worker)


def _fork_inside(kinds: list[str], inner_pid: int, report: socket.socket) -> None:
    """The helper's life. It returns only in the worker."""
    inits: list[int] = []
    worker: int | OSError
    try:
        _unshare(kinds)
        if "pid" in kinds:
            _start_init(inner_pid, inits)
        if not (worker := os.fork()):
            return
    except OSError as error:
        worker = error
    report.send(pickle.dumps((inits, worker)))
    os._exit(0)


def _unshare(kinds: list[str]) -> None:
    user, group = os.geteuid(), os.getegid()
    identity = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    try:
        libc.unshare(_USER + sum(_FLAGS[kind] for kind in kinds))
        for name, text in identity.items():
            Path("/proc/self", name).write_text(text)
    except OSError as error:
        raise RefusedError(f"it allows no user namespace ({error.strerror})") from error


def _start_init(inner_pid: int, inits: list[int]) -> None:
    """Linux ignores the signals that a namespace's first process sends itself, so that is not the worker."""
    ours, theirs = socket.socketpair()
    if not (init := os.fork()):
        _be_init(inner_pid, theirs.fileno())
    inits.append(init)
    theirs.close()
    if not ours.recv(1):
        raise RefusedError("it does not let a PID be chosen, as /proc/sys/kernel/ns_last_pid is not writable")
    ours.detach()  # The worker keeps it, and the namespace ends when it closes.


def _be_init(inner_pid: int, lifeline: int) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {lifeline}:
            os.closerange(descriptor, descriptor + 1)
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(inner_pid - 1))
        os.write(lifeline, b"\0")
        os.read(lifeline, 1)
    finally:
        os._exit(0)

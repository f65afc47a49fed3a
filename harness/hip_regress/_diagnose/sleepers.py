"""Which threads of a program may go on by themselves, and which sleep until another of them wakes them.

Whatever cannot be read, or is not known, may go on. psutil tells neither a thread's system call nor a peer.
"""

import contextlib
import os
import re
import socket
import stat
import struct
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from hip_regress._devices.base import Queues
from hip_regress._processes.threads import read_threads

FUTEX, IOCTL = "202", "16"
FOR_A_SIGNAL, FOR_A_CHILD = ("34", "130"), ("61", "247")  # pause, sigsuspend; wait4, waitid
SLEEPS = ("35", "230")  # nanosleep, clock_nanosleep
_READS, _POLL, _PPOLL = ("0", "19", "45", "47"), "7", "271"  # read, readv, recvfrom, recvmsg
_POLLED = struct.Struct("ihh")
_MOST_POLLED = 256
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _UDIAG_SHOW_PEER, _UNIX_DIAG_PEER = 4, 20, 4, 2


class Sleepers:
    def __init__(self, queues: Queues | None) -> None:
        self._queues = queues
        self._switches: dict[int, int] = {}

    def find_wakeful(self, pids: Collection[int]) -> set[int]:
        """Threads that wake each other may all be found asleep, so any that has just run counts too."""
        earlier, self._switches, found = self._switches, {}, set()
        channels = Channels()
        for pid in pids:
            states = read_threads(pid)
            for thread in states.keys() - (self._queues.threads(pid) if self._queues else set()):
                number, *arguments = system_call(pid, thread)
                self._switches[thread] = sum(switches_of(pid, thread))
                is_still = states[thread].state == "S" and self._switches[thread] == earlier.get(thread)
                is_endless = number in FOR_A_SIGNAL or (number == FUTEX and arguments[3] == "0x0")
                if not (is_still and (is_endless or channels.waits_for(pids, pid, thread))):
                    found.add(thread)
        return found


class Channels:
    """The pipes and Unix sockets that join the processes of a program to each other."""

    def __init__(self) -> None:
        self._ends = cache(lambda pid: set(_writable(pid)))

    def waits_for(self, peers: Collection[int], pid: int, thread: int) -> bool:
        """It waits without a limit for a child's end, or for what only those processes can send."""
        number, *arguments = system_call(pid, thread)
        try:
            numbers = _awaited_descriptors(pid, number, [int(argument, 16) for argument in arguments])
            ends = [_other_end(os.readlink(f"/proc/{pid}/fd/{fd}")) for fd in numbers]
        except (OSError, ValueError, struct.error):
            return False
        # What we have too, the program has inherited from outside.
        are_inside = (
            end not in self._ends(os.getpid()) and any(end in self._ends(peer) for peer in peers)
            for end in ends
        )
        return number in FOR_A_CHILD or (bool(ends) and all(are_inside))


def system_call(pid: int, thread: int) -> list[str]:
    """Its number and arguments, or else one other word."""
    return read_task(pid, thread, "syscall").split() or [""]


def switches_of(pid: int, thread: int) -> list[int]:
    """How often it has left a core: of its own accord, and not."""
    return [*map(int, re.findall(r"voluntary_ctxt_switches:\s*(\d+)", read_task(pid, thread, "status")))]


def read_task(pid: int, thread: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/task/{thread}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def _awaited_descriptors(pid: int, number: str, arguments: list[int]) -> list[int]:
    if number in _READS:
        return arguments[:1]
    is_endless = (number == _POLL and arguments[2] >> 31 & 1) or (number == _PPOLL and not arguments[2])
    if not is_endless or arguments[1] > _MOST_POLLED:
        return []
    with open(f"/proc/{pid}/mem", "rb") as memory:
        polled = os.pread(memory.fileno(), arguments[1] * _POLLED.size, arguments[0])
    return [fd for fd, _, _ in _POLLED.iter_unpack(polled) if fd >= 0]


def _writable(pid: int) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                if entry.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                    yield os.readlink(entry.path)


def _other_end(link: str) -> str:
    """As /proc shows it. Anything but a pipe or a socket has none."""
    kind, _, inode = link.rstrip("]").partition(":[")
    return f"socket:[{_peer_of(int(inode))}]" if kind == "socket" else link if kind == "pipe" else ""


def _peer_of(inode: int) -> int:
    """It asks the kernel as `ss` does, and gives 0 for a socket that is no connected Unix one."""
    question = struct.pack("BBHIIIii", socket.AF_UNIX, 0, 0, 0, inode, _UDIAG_SHOW_PEER, -1, -1)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(question), _SOCK_DIAG_BY_FAMILY, 1, 0, 0) + question)
        answer = kernel.recv(256, socket.MSG_DONTWAIT)
    kind, attribute, peer = struct.unpack_from("4xH28xHI", answer)
    return int(peer) if (kind, attribute) == (_SOCK_DIAG_BY_FAMILY, _UNIX_DIAG_PEER) else 0

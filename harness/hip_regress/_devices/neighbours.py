"""Who else uses a card. Drivers list the host's PIDs, which mean nothing inside a container."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from hip_regress._units import format_bytes

_HOST_PID_NAMESPACE = "pid:[4026531836]"  # the kernel's PROC_PID_INIT_INO
_EXIT_SECONDS = 0.25

# PID as the driver knows it, and the bytes that it holds (0 if the driver does not say).
User = tuple[int, int]


def has_host_pids(root: Path = Path("/")) -> bool:
    try:
        return os.readlink(root / "proc/self/ns/pid") == _HOST_PID_NAMESPACE
    except OSError:
        return False


def other_jobs(users: Callable[[], Sequence[User]], own_pids: frozenset[int], root: Path) -> list[str]:
    listed = users()
    if has_host_pids(root):
        return [
            f"{name} (PID {pid})" + (f", holding {format_bytes(size)}" if size else "")
            for pid, size in listed
            if pid not in own_pids and (name := _name(root, pid))
        ]
    if len(listed) <= len(own_pids):
        return []
    # A driver goes on listing a process for a moment after it has exited, and that one may have been ours.
    time.sleep(_EXIT_SECONDS)
    extra = min(len(listed), len(users())) - len(own_pids)
    noun = "process" if extra == 1 else "processes"
    return [f"at least {extra} other {noun}, not visible from here"] if extra > 0 else []


def growth(before: Sequence[User], now: Sequence[User], own: int) -> int | None:
    """The bytes that others have taken since `before`, when none of our `own` processes had started.

    None if the driver's list does not tell.
    """
    held = dict(before)
    others = [(pid, size) for pid, size in now if pid in held]
    newcomers = len(now) - len(others)
    if not others:
        return 0 if newcomers <= own else None
    if newcomers != own or not all(size for _, size in others):
        return None
    return sum(max(0, size - held[pid]) for pid, size in others)


def _name(root: Path, pid: int) -> str:
    try:
        name = (root / f"proc/{pid}/comm").read_text(errors="replace").strip()
    except OSError:
        return ""
    return "".join(letter if letter.isprintable() else "?" for letter in name)

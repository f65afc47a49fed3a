"""Ties a process's life to its parent's."""

import ctypes
import os
import signal

_PR_SET_PDEATHSIG = 1
_PR_SET_PTRACER = 0x59616D61


def die_with(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() not in (parent, 0):  # A parent outside our PID namespace has no number in it.
        os._exit(1)


def allow_tracing_by(parent: int) -> None:
    """Lets the parent and its children read our stacks under Yama. Without Yama this fails, harmlessly."""
    _prctl(_PR_SET_PTRACER, parent)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))

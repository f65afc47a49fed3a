"""Starts a worker's process. It imports what it needs, and loads no GPU runtime until it is told to."""

import contextlib
import os
import socket
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hip_regress._processes.child import Child
from hip_regress._wire.call_log import CallLog
from hip_regress._wire.channel import Channel

WORKER_ENVIRONMENT = {"PYTHONUNBUFFERED": "1"}
_START = Path(__file__).resolve().parent.parent / "_worker" / "start.py"


class Launch(NamedTuple):
    child: Child
    channel: Channel


def launch_worker(name: str, environment: Mapping[str, str], cuda: bool) -> Launch:
    ours, theirs = socket.socketpair()
    with contextlib.ExitStack() as undo:
        undo.enter_context(ours)
        with theirs, open(CallLog.new_descriptor(), "rb") as log_file:
            fds = theirs.fileno(), log_file.fileno()
            backend = "cuda" if cuda else "hip"
            command = [sys.executable, str(_START), name, backend, *map(str, (os.getpid(), *fds))]
            log = undo.enter_context(contextlib.closing(CallLog(log_file.fileno())))
            child = Child(name, command, environment, fds, log)
        undo.pop_all()
    return Launch(child, Channel(ours))

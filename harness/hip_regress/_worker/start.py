"""A worker's entry point: `start.py NAME hip|cuda PARENT CHANNEL_FD LOG_FD LOADS_EARLY`. NAME is for `ps`."""

import contextlib
import ctypes
import faulthandler
import gc
import os
import resource
import signal
import socket
import sys


def main(backend: str, parent: int, channel_fd: int, log_fd: int, loads_early: int) -> None:
    gc.disable()  # modules live for good, so looking for garbage in them only slows the start and exit
    from hip_regress._wire.parent import allow_tracing_by, die_with

    die_with(parent)
    allow_tracing_by(parent)
    # A crash is an expected result here, and a core file of a GPU process can fill a disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    with contextlib.suppress(KeyError, OSError):  # first, so that faulthandler passes a crash on to it
        ctypes.CDLL(os.environ["HIP_REGRESS_CRASH_STACK"])
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    os.set_inheritable(channel_fd, False)

    from hip_regress._wire.call_log import CallLog
    from hip_regress._wire.channel import Channel
    from hip_regress._worker.backends import BACKENDS
    from hip_regress._worker.server import Server

    log = CallLog(log_fd)
    os.close(log_fd)
    with contextlib.suppress(Exception):  # it fails again when the supervisor listens
        BACKENDS[backend].import_bindings()
        if loads_early:
            BACKENDS[backend]()
    gc.freeze()
    gc.enable()
    Server(Channel(socket.socket(fileno=channel_fd)), log, BACKENDS[backend]).serve()


if __name__ == "__main__":
    # The supervisor's copy of the package, whether or not it is the installed one.
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    main(sys.argv[2], *map(int, sys.argv[3:]))

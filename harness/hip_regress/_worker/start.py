"""A template for workers: `start.py NAME hip|cuda PARENT CHANNEL_FD LOADS_EARLY`. NAME is for `ps`.

It imports what a worker needs, makes no GPU call, and forks a worker whenever the supervisor asks for one.
"""

import contextlib
import ctypes
import faulthandler
import gc
import mmap
import os
import resource
import signal
import socket
import sys
from collections.abc import Mapping, Sequence

_MOST_SHIFT = 1 << 18  # in pages


def main(backend: str, parent: int, channel_fd: int, loads_early: int) -> None:
    gc.disable()  # modules live for good, so looking for garbage in them only slows the start and exit
    from hip_regress._wire.parent import allow_tracing_by, die_with

    die_with(parent)
    # A crash is an expected result here, and a core file of a GPU process can fill a disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    with contextlib.suppress(KeyError, OSError):  # first, so that faulthandler passes a crash on to it
        ctypes.CDLL(os.environ["HIP_REGRESS_CRASH_STACK"])
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)

    from hip_regress._wire import forking
    from hip_regress._wire.call_log import CallLog
    from hip_regress._wire.channel import Channel
    from hip_regress._worker.backends import BACKENDS
    from hip_regress._worker.server import Server

    with contextlib.suppress(Exception):  # it fails again in the worker, when the supervisor listens
        BACKENDS[backend].import_bindings()
        if loads_early:
            BACKENDS[backend]()
    gc.freeze()
    gc.enable()

    template = os.getpid()
    variables, (*streams, channel_fd, log_fd) = forking.serve(socket.socket(fileno=channel_fd))
    die_with(template)
    allow_tracing_by(parent)
    _enter_case(variables, streams)
    log = CallLog(log_fd)
    os.close(log_fd)
    with _shifted_addresses():
        Server(Channel(socket.socket(fileno=channel_fd)), log, BACKENDS[backend]).serve()


def _enter_case(variables: Mapping[str, str | None], streams: Sequence[int]) -> None:
    from hip_regress._wire import leftovers

    os.setsid()
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    leftovers.mark(os.environ[leftovers.OWNER_VARIABLE])
    standard_input, output = streams
    for stream, number in ((standard_input, 0), (output, 1), (output, 2)):
        os.dup2(stream, number)
    for stream in streams:
        os.close(stream)
    # Our preloaded libraries read the case's folders from the environment as the template started.
    for name in ("hip_regress_find_ledger", "vgpu_reload"):
        getattr(ctypes.CDLL(None), name, int)()


def _shifted_addresses() -> mmap.mmap:
    """The kernel draws a layout only for a new program, and no verdict may rest on one draw."""
    pages = 1 + int.from_bytes(os.urandom(4), "little") % _MOST_SHIFT
    return mmap.mmap(-1, pages * mmap.PAGESIZE, mmap.MAP_PRIVATE, prot=0)


if __name__ == "__main__":
    # The supervisor's copy of the package, whether or not it is the installed one.
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    main(sys.argv[2], *map(int, sys.argv[3:]))

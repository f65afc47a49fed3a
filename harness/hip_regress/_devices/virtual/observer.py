"""Watches virtual GPUs from outside their processes, with the library's own accounting."""

import ctypes
import os
from functools import cache
from pathlib import Path

from hip_regress._devices.virtual.build import library
from hip_regress._errors import HarnessError

_ERROR_SIZE = 1024
_MAX_PROCESSES = 4096


class VirtualProbe:
    name = "virtual"

    def __init__(self, folder: Path, gpu: int = 0) -> None:
        self._folder = folder
        self._gpu = gpu

    def used(self) -> int:
        return _ask("vgpu_vram_used", self._folder, self._gpu)


def processes(folder: Path) -> list[int]:
    """The PIDs that have used the GPU and are still alive."""
    pids = (ctypes.c_int * _MAX_PROCESSES)()
    count = _ask("vgpu_processes", folder, pids, _MAX_PROCESSES)
    return list(pids[:count])


def _ask(question: str, folder: Path, *arguments: object) -> int:
    function = getattr(load(), question)
    function.restype = ctypes.c_int64
    error = ctypes.create_string_buffer(_ERROR_SIZE)
    answer: int = function(os.fsencode(folder), error, *arguments)
    if answer < 0:
        raise HarnessError(f"the virtual GPU cannot be read: {os.fsdecode(error.value)}")
    return answer


@cache
def load() -> ctypes.CDLL:
    """Opened this way the library replaces nothing, and this process gets no GPU."""
    try:
        return ctypes.CDLL(str(library()))
    except OSError as error:
        raise HarnessError(
            f"cannot load the virtual GPU: {error}; set HIP_REGRESS_CACHE to a folder that may hold programs"
        ) from error

"""Which IPC mode a runtime is in. The default has changed between releases, so a trial export tells."""

import os
import struct
from collections.abc import Mapping

from hip_regress._processes.worker import Worker
from hip_regress._release import Release
from hip_regress._session.session import Session
from hip_regress._symptoms import Failure
from hip_regress._units import MiB

_HANDLE = struct.Struct("8I")  # hsa_amd_ipc_memory_t
_PID_WORD = 2
_UNTOUCHED = b"\xff" * _HANDLE.size


def ipc_mode_of(session: Session, worker: Worker, release: Release) -> str | None:
    """None where it cannot be told. The worker may not survive this."""
    return _observed(session, worker) or _implied(release, session.supervisor.environment)


def _observed(session: Session, worker: Worker) -> str | None:
    """ROCr clears the handle, and in dma-buf mode puts its PID there before any step that can fail.

    The handle lies in a file, so that it can be read after a crash or a hang too.
    """
    buffer = worker.hipMalloc(2 * MiB)
    file = session.supervisor.scratch / "trial-handle"
    file.write_bytes(_UNTOUCHED)
    try:
        worker._host("export_into", os.fspath(file), buffer, 2 * MiB)
        returned = True
    except Failure:
        returned = False
    handle = file.read_bytes()
    if _HANDLE.unpack(handle)[_PID_WORD] == worker.pid:
        return "dmabuf"
    return "legacy" if returned and handle != _UNTOUCHED else None


def _implied(release: Release, environment: Mapping[str, str]) -> str | None:
    """From 7.2 on the default depends on the build, and AMD's development builds have gone both ways."""
    if release < Release(6, 3):
        return "legacy"
    default = "legacy" if release < Release(7, 2) else None
    return {"0": "dmabuf", "1": "legacy"}.get(environment.get("HSA_ENABLE_IPC_MODE_LEGACY", ""), default)

"""Faults of the machine that would otherwise pass for the runtime's."""

import contextlib
import shutil
from pathlib import Path

from hip_regress._units import MiB, format_bytes


def lack_of_room(scratch: Path) -> str | None:
    """ROCm compiles its own kernels in TMPDIR, and keeps events in /dev/shm. It crashes if they fill."""
    for folder, least, cure in (
        (scratch, 16 * MiB, "free some space, or set TMPDIR to a larger disk"),
        (Path("/dev/shm"), MiB // 4, "free some space there (in Docker: --shm-size)"),
    ):
        with contextlib.suppress(OSError):
            usage = shutil.disk_usage(folder)
            if usage.total and usage.free < least:
                return f"only {format_bytes(usage.free)} is free in {folder}; {cure}"
    return None

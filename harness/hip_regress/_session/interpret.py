"""What an exception out of a case means: the runtime's failure, a missing feature, or our own trouble."""

import contextlib
import shutil
from pathlib import Path

from hip_regress._calls.constants import Code
from hip_regress._calls.ledger import failed_assertion, is_failed_assertion
from hip_regress._calls.symptoms import Error, Failure
from hip_regress._errors import UnsupportedError, describe_fault
from hip_regress._units import MiB, format_bytes
from hip_regress._verdicts.observation import Observation


def interpret(error: BaseException, under_test: bool, crowded: bool = False) -> Observation:
    """With `crowded`, a lack of device memory may be another job's doing."""
    if isinstance(error, UnsupportedError):
        return Observation(unsupported=str(error), reason=error.reason)
    if isinstance(error, Failure):
        if crowded and Error(code=Code.hipErrorOutOfMemory).matches(error.symptom):
            return Observation(error=f"{error.symptom}; another job may have filled the GPU")
        return Observation(error.symptom, under_test)
    if is_failed_assertion(error):
        return Observation(failed_assertion(error), under_test)
    return Observation(error=describe_fault(error))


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

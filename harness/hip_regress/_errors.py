"""Failures that are the user's or the machine's. Each message names the cause and the cure."""

import errno
from enum import Enum

_CURES = {
    errno.EMFILE: "raise the limit with `ulimit -n`",
    errno.ENOSPC: "free some space, or set TMPDIR",
    errno.EAGAIN: "raise the process limit (`ulimit -u`, or the container's)",
    errno.ENOMEM: "the machine is out of memory",
}


class HipRegressError(Exception):
    """Printed as one message, without a traceback."""

    exit_status = 3


class UsageError(HipRegressError):
    """The request was wrong: an unknown ID, a malformed file, a contradictory option."""

    exit_status = 2


class HarnessError(HipRegressError):
    """The harness, a probe or the machine failed, so no verdict can be reached."""


class DeviceError(HarnessError):
    """The virtual GPU itself lacks something or failed, so any other failure only follows from that."""


class Reason(str, Enum):
    """Why a variant is `unsupported`."""

    ABSENT = "absent"  # the stack lacks something that it needs
    BLOCKED = "blocked"  # another case's bug stops it before it can tell
    HARMFUL = "harmful"  # it runs here only with --allow-harmful
    SKIPPED = "skipped"  # it was not tried, which says nothing of the stack

    def __str__(self) -> str:
        return self.value


class UnsupportedError(HipRegressError):
    """One case cannot run here. Other cases still can."""

    def __init__(self, message: str, reason: Reason = Reason.ABSENT) -> None:
        super().__init__(message)
        self.reason = reason


def describe_fault(error: BaseException) -> str:
    if isinstance(error, HipRegressError):
        return str(error)
    if isinstance(error, OSError) and error.errno in _CURES:
        return f"{error.strerror}; {_CURES[error.errno]}"
    return f"{type(error).__name__}: {error}"

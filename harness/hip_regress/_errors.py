"""Failures that are the user's or the machine's. Each message names the cause and the cure."""


class HipRegressError(Exception):
    """Printed as one message, without a traceback."""

    exit_status = 3


class UsageError(HipRegressError):
    """The request was wrong: an unknown ID, a malformed file, a contradictory option."""

    exit_status = 2


class HarnessError(HipRegressError):
    """The harness, a probe or the machine failed, so no verdict can be reached."""


class UnsupportedError(HipRegressError):
    """This stack lacks something that one case needs. Other cases can still run."""

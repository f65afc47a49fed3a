"""A plugin for the user's own pytest, which notes how each test ends. Any Python may load its copy."""

import contextlib
import json
import os
from typing import Any

_LOG = os.path.join(os.path.dirname(__file__), "outcomes")
_open, _write, _close, _dumps = os.open, os.write, os.close, json.dumps  # A test may patch them.


def _note(test: str, outcome: str) -> None:
    with contextlib.suppress(OSError):
        file = _open(_LOG, os.O_WRONLY | os.O_APPEND)
        _write(file, _dumps([test, outcome]).encode() + b"\n")
        _close(file)


def pytest_runtest_logstart(nodeid: str) -> None:
    _note(nodeid, "begun")


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed or report.skipped or (report.passed and report.when == "call"):
        _note(report.nodeid, report.outcome)
    elif report.when == "teardown":  # With --setup-only, there is no call.
        _note(report.nodeid, "unknown")

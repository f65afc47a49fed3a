"""Lets `pytest cases/` work in a checkout that is not installed."""

import importlib.util
import sys
from pathlib import Path

if importlib.util.find_spec("hip_regress") is None:
    sys.path.insert(0, str(Path(__file__).parent / "harness"))


def pytest_addoption(pluginmanager):
    if not pluginmanager.is_blocked("hip-regress"):
        pluginmanager.import_plugin("hip_regress._plugin.hooks")

"""Lets `pytest cases/` work in a checkout that is not installed."""

import importlib.util
import sys
from pathlib import Path

if importlib.util.find_spec("hip_regress") is None:
    sys.path.insert(0, str(Path(__file__).parent / "harness"))

pytest_plugins = ["hip_regress._plugin.hooks"]

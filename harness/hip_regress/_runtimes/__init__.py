"""HIP runtimes: the pinned releases that we install, and those already on the machine."""

from hip_regress._runtimes.find import find_system, resolve, versions_of
from hip_regress._runtimes.identify import release_of_library
from hip_regress._runtimes.loader import debian_tool
from hip_regress._runtimes.pinned import DEFAULT, LATEST, PINNED, install_tool, is_installed
from hip_regress._runtimes.runtime import Runtime

__all__ = [
    "DEFAULT",
    "LATEST",
    "PINNED",
    "Runtime",
    "debian_tool",
    "find_system",
    "install_tool",
    "is_installed",
    "release_of_library",
    "resolve",
    "versions_of",
]

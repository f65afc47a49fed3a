"""Pinned programs that are no part of a runtime: the SMI tools, and clients that the tests run."""

import os
from dataclasses import dataclass
from pathlib import Path

from hip_regress._runtimes import debian
from hip_regress._runtimes.loader import loader_environment
from hip_regress._runtimes.pinned import install


def install_tool(name: str) -> Path:
    """The executable of a tool from conda-forge. It is a Python script: run it with our own interpreter."""
    return install(name) / "bin" / name


@dataclass(frozen=True)
class DebianTool:
    root: Path

    def environment(self) -> dict[str, str]:
        """Variables under which the programs in `root`/usr/bin run, and are found."""
        path = os.pathsep.join([str(self.root / "usr/bin"), *os.get_exec_path()])
        libraries = loader_environment(self.root / "lib", new_glibc=True)
        return {"PATH": path, **libraries, **debian.relocations(self.root)}


def debian_tool(name: str) -> DebianTool:
    return DebianTool(install(name))

"""Makes a process and its children load libraries from a folder, with a newer glibc if those need one."""

import functools
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from hip_regress._cache import cached
from hip_regress._compiler import Compiler
from hip_regress._errors import HarnessError
from hip_regress._runtimes import debian
from hip_regress._runtimes.pinned import GLIBC, install, packages_of

LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT")

_SOURCE = Path(__file__).with_name("handover.cpp")
_LIBRARY = "handover.so"
_BUILD = (
    *("-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,defs"),
    *("-nostdlib", "-ffreestanding", "-fno-builtin", "-fno-exceptions", "-fno-stack-protector"),
)
_LONGEST_AUDIT_PATH = 254  # glibc ignores a longer one without a word


def loader_environment(*folders: Path, new_glibc: bool) -> dict[str, str]:
    variables = {"LD_LIBRARY_PATH": _first_in("LD_LIBRARY_PATH", *folders)}
    if new_glibc and _machine_glibc() < _numbers(packages_of(GLIBC)[0].version):
        variables["LD_AUDIT"] = _first_in("LD_AUDIT", _handover())
    return variables


@dataclass(frozen=True)
class DebianTool:
    """A pinned program that is no part of a runtime: amd-smi, or a client that the tests run."""

    root: Path

    def environment(self) -> dict[str, str]:
        """Variables under which the programs in `root`/usr/bin run, and are found."""
        path = os.pathsep.join([str(self.root / "usr/bin"), *os.get_exec_path()])
        libraries = loader_environment(self.root / "lib", new_glibc=True)
        return {"PATH": path, **libraries, **debian.relocations(self.root)}


def debian_tool(name: str) -> DebianTool:
    return DebianTool(install(name))


def _first_in(variable: str, *paths: Path) -> str:
    for path in paths:
        if ":" in str(path) or ";" in str(path):
            raise HarnessError(f"the dynamic loader cannot search {path}; use a path without ':' or ';'")
    return ":".join(dict.fromkeys([*map(str, paths), *filter(None, os.environ.get(variable, "").split(":"))]))


def _machine_glibc() -> list[int]:
    return _numbers(str(os.confstr("CS_GNU_LIBC_VERSION")).removeprefix("glibc "))


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.partition("-")[0].split(".")[:2]]


def _handover() -> Path:
    """The library that moves a starting process over to the pinned glibc, in a folder of links to that."""
    glibc = install(GLIBC)
    key = hashlib.sha256(os.fsencode(f"{glibc} {_BUILD}") + _SOURCE.read_bytes()).hexdigest()[:16]
    library = cached(f"glibc/{key}", functools.partial(_build, glibc / "lib")) / _LIBRARY
    if len(os.fsencode(library)) > _LONGEST_AUDIT_PATH:
        raise HarnessError(f"the dynamic loader cannot open {library}; give HIP_REGRESS_CACHE a shorter path")
    return library


def _build(glibc: Path, folder: Path) -> None:
    compiler = Compiler("the start-up code for Debian's newer glibc")
    compiler.run([*_BUILD, str(_SOURCE), "-o", str(folder / _LIBRARY)], folder)
    for library in glibc.glob("*.so.*"):
        (folder / library.name).symlink_to(library)

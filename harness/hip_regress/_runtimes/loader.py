"""Makes a process and its children load libraries from a folder, with a newer glibc if those need one."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from hip_regress._cache import cached
from hip_regress._compiler import Compiler
from hip_regress._errors import HarnessError
from hip_regress._runtimes import debian
from hip_regress._runtimes.pinned import GLIBC, install, packages_of

LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT")

_SOURCE = Path(__file__).with_name("handover.cpp")
_HEADER = Path(__file__).with_name("freestanding.h")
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


def preloadable(path: Path, cleanup: ExitStack) -> str:
    """The loader splits LD_PRELOAD at spaces and colons, expands dollars, and has no quoting."""
    if not any(character.isspace() or character in ":$" for character in str(path)):
        return str(path)
    return f"/proc/{os.getpid()}/fd/{cleanup.enter_context(path.open('rb')).fileno()}"


def _first_in(variable: str, *paths: Path) -> str:
    for path in paths:
        if ":" in str(path) or ";" in str(path):
            raise HarnessError(f"the dynamic loader cannot search {path}; use a path without ':' or ';'")
    return ":".join(dict.fromkeys([*map(str, paths), *filter(None, os.environ.get(variable, "").split(":"))]))


def _machine_glibc() -> list[int]:
    return _numbers(str(os.confstr("CS_GNU_LIBC_VERSION")).removeprefix("glibc "))


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.partition("-")[0].split(".")[:2]]


def audit_library(
    product: str, sources: Sequence[Path], *flags: str, fill: Callable[[Path], None] | None = None
) -> Path:
    """Builds the first of `sources` for LD_AUDIT. The rest are what else it depends on."""
    contents = b"".join(path.read_bytes() if path.is_file() else bytes(path) for path in (*sources, _HEADER))
    key = hashlib.sha256(f"{_BUILD} {flags}".encode() + contents).hexdigest()[:16]
    name = sources[0].stem

    def build(folder: Path) -> None:
        Compiler(product).run([*_BUILD, *flags, str(sources[0]), "-o", str(folder / f"{name}.so")], folder)
        if fill:
            fill(folder)

    library = cached(f"{name}/{key}", build) / f"{name}.so"
    if len(os.fsencode(library)) > _LONGEST_AUDIT_PATH or ":" in str(library):
        raise HarnessError(
            f"the dynamic loader cannot open {library}; give HIP_REGRESS_CACHE a shorter path, without ':'"
        )
    return library


def _handover() -> Path:
    """The library that moves a starting process over to the pinned glibc, in a folder of links to that."""
    glibc = install(GLIBC) / "lib"

    def link(folder: Path) -> None:
        for library in glibc.glob("*.so.*"):
            (folder / library.name).symlink_to(library)

    return audit_library("the start-up code for Debian's newer glibc", [_SOURCE, glibc], fill=link)

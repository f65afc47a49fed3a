"""Finds the user's copy of some software, or else installs the pinned one."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hip_regress import _installed
from hip_regress._errors import Reason, UnsupportedError
from hip_regress._runtimes import Runtime
from hip_regress._runtimes.libraries import HIP, loaded_with, names_of
from hip_regress._runtimes.loader import loader_environment
from hip_regress._runtimes.pinned import install
from hip_regress._software.wheels import MOONCAKE, MORI

Environment = Mapping[str, str]
_PINNED = "our pinned copy"
_PINNED_HIP = f"{HIP}.so.7"  # against which the pinned RCCL, Mooncake and mori were built
_FOR_WHEELS = "wheel-libraries"  # those of Debian's that Mooncake and mori expect a machine to have


@dataclass(frozen=True)
class Copy:
    origin: str  # in words
    variables: Environment = field(default_factory=dict)  # under which a program finds it
    python: str = sys.executable


@dataclass(frozen=True)
class Software:
    name: str
    # It takes the stack's runtime, which is None on CUDA, and the variables that a process gets there.
    find: Callable[[Runtime | None, Environment], Copy]
    # The library of the user's copy that is linked to HIP, if it can be told before a stack is chosen.
    users_library: Callable[[], Path | None] = lambda: None

    def own_rocm(self) -> Path | None:
        """The ROCm that the user's copy loads if it is left alone, as `--runtime` takes it."""
        if (library := self.users_library()) is None:
            return None
        linked = (path for path in loaded_with([library]) if path.name.startswith(HIP))
        # AMD's wheels of PyTorch load the runtime by hand, from a package beside their own.
        beside = (path for folder in library.parents[:3] for path in folder.glob("_rocm_sdk_core*"))
        return next(beside, None) or next(linked, None)


def _rccl(runtime: Runtime | None, environment: Environment) -> Copy:
    assert runtime is not None
    beside = [runtime.library.parent, *runtime.root.parent.glob("_rocm_sdk_libraries*/lib")]
    if library := _first("librccl", beside) or _users_rccl():
        return Copy(f"the copy in {library.parent}", {"RCCL_LIBRARY": str(library)})
    _check_fits_pinned("RCCL", runtime)
    root = install("rccl")
    return Copy(_PINNED, {**_debians(root, environment), "RCCL_LIBRARY": str(root / "lib/librccl.so.1")})


def _users_rccl() -> Path | None:
    searched = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    system = f"{os.environ.get('ROCM_PATH') or '/opt/rocm'}/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64"
    return _first("librccl", map(Path, [*searched, *system]))


def _open_mpi(runtime: Runtime | None, environment: Environment) -> Copy:
    """Only Open MPI has an `ompi_info`."""
    if found := shutil.which("ompi_info"):
        prefix = Path(found).resolve().parent.parent
        library = _first("libmpi", [prefix / "lib", prefix / "lib64", prefix / "lib/x86_64-linux-gnu"])
        variables = {"MPIRUN": str(prefix / "bin/mpirun"), "MPI_LIBRARY": str(library or "libmpi.so")}
        return Copy(f"the copy in {prefix}", variables)
    root = install("openmpi")
    variables = {
        "MPIRUN": str(root / "usr/bin/mpirun.openmpi"),
        "MPI_LIBRARY": str(root / "lib/libmpi.so.40"),
        "OMPI_PRTERUN": str(root / "usr/bin/prterun"),
        **dict.fromkeys(("OPAL_DESTDIR", "PMIX_DESTDIR", "PRTE_DESTDIR"), str(root)),
    }
    return Copy(_PINNED, _debians(root, environment) | variables)


def _mooncake(runtime: Runtime | None, environment: Environment) -> Copy:
    if package := _users_mooncake():
        return Copy(f"{package.version}, the copy in {package.folder}", python=package.python)
    _check_fits_pinned("Mooncake", runtime)
    variables = _debians(install(_FOR_WHEELS), environment) | {"PYTHONPATH": str(MOONCAKE.install())}
    return Copy(f"{MOONCAKE.version}, {_PINNED}", variables)


def _users_mooncake() -> _installed.Package | None:
    return _installed.package(MOONCAKE.name) or _installed.package(MOONCAKE.name.removesuffix("-rocm"))


def _mooncakes_engine() -> Path | None:
    package = _users_mooncake()
    return package and next(package.folder.glob("mooncake/engine*.so"), None)


def _mori(runtime: Runtime | None, environment: Environment) -> Copy:
    if (package := _installed.package(MORI.name)) and (library := _users_mori()):
        return Copy(f"{package.version}, the copy in {package.folder}", {"MORI_LIBRARY": str(library)})
    _check_fits_pinned("mori", runtime)
    library = MORI.install() / "mori/libmori_shmem.so"
    variables = _debians(install(_FOR_WHEELS), environment) | {"MORI_LIBRARY": str(library)}
    return Copy(f"{MORI.version}, {_PINNED}", variables)


def _users_mori() -> Path | None:
    package = _installed.package(MORI.name)
    return package and _first("libmori_shmem", [package.folder / "mori"])


def _pytorch(runtime: Runtime | None, environment: Environment) -> Copy:
    package = _installed.package("torch")
    platform = "hip" if runtime else "cuda"
    if package is None or not (package.folder / f"torch/lib/libc10_{platform}.so").exists():
        found = f"PyTorch {package.version} is no such build" if package else "none is installed"
        raise UnsupportedError(
            f"it needs PyTorch for {'ROCm' if runtime else 'CUDA'}, and {found}; activate the environment "
            "that has yours",
            Reason.SKIPPED,
        )
    return Copy(f"{package.version}, the copy in {package.folder}", python=package.python)


def _pytorchs_library() -> Path | None:
    package = _installed.package("torch")
    return package and _first("libc10_hip", [package.folder / "torch/lib"])


def _first(library: str, folders: Iterable[Path]) -> Path | None:
    return next((path for folder in folders if folder.is_dir() for path in names_of(library, folder)), None)


def _check_fits_pinned(name: str, runtime: Runtime | None) -> None:
    if runtime and not (runtime.library.parent / _PINNED_HIP).exists():
        raise UnsupportedError(
            f"our pinned {name} is built for HIP 7, which ROCm {runtime.release} does not have; install a "
            "copy that is built for this release",
            Reason.SKIPPED,
        )


def _debians(root: Path, environment: Environment) -> dict[str, str]:
    """The stack's own libraries stay first, so that HIP and ROCr are those under test."""
    ours = loader_environment(root / "lib", new_glibc=True)
    paths = {name: [*environment.get(name, "").split(":"), *value.split(":")] for name, value in ours.items()}
    return {name: ":".join(dict.fromkeys(filter(None, parts))) for name, parts in paths.items()}


SOFTWARE = {
    software.name: software
    for software in (
        Software("RCCL", _rccl, _users_rccl),
        Software("Open MPI", _open_mpi),
        Software("Mooncake", _mooncake, _mooncakes_engine),
        Software("mori", _mori, _users_mori),
        Software("PyTorch", _pytorch, _pytorchs_library),
    )
}

"""One HIP runtime on disk, and how to make a process load it and no other."""

import functools
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from hip_regress._cache import cached
from hip_regress._errors import HarnessError
from hip_regress._release import Release
from hip_regress._runtimes import conda, debian
from hip_regress._runtimes.libraries import HIP, ROCM_LIBRARIES, ROCR, loaded_with, names_of
from hip_regress._runtimes.loader import loader_environment
from hip_regress._runtimes.pinned import GLIBC, install
from hip_regress._units import MiB


@dataclass(frozen=True)
class Runtime:
    root: Path
    library: Path  # libamdhip64, with links resolved
    release: Release | None
    origin: str  # conda-forge, Debian, index, path, ROCM_PATH, system, distribution or wheel
    base: "Runtime | None" = None  # the pinned release from which a tree with CLR alone takes the rest

    def environment(self) -> dict[str, str]:
        """Variables under which hip-python, and any program linked to HIP, loads this runtime."""
        rest = self.base or self
        folders = [runtime._search_folder() for runtime in (self, self.base) if runtime]
        variables = loader_environment(*folders, new_glibc=debian.is_tree(rest.root))
        return {"ROCM_PATH": str(self.root), **variables, **debian.relocations(rest.root)}

    def prepare(self) -> None:
        """Fills the cache for use without a network, also on a machine with an older glibc."""
        if debian.is_tree(self.root):
            install(GLIBC)
        self.environment()

    def hashes(self) -> dict[str, str]:
        """SHA-256 of the HIP and ROCr libraries. They tell apart builds that share a version number."""
        files = {HIP: self.library}
        # Someone's own build of HIP uses the ROCr of another tree.
        rocr = names_of(ROCR, (self.base or self).library.parent) or [
            path for path in loaded_with([self.library]) if path.name.startswith(ROCR)
        ]
        if rocr:
            files[ROCR] = rocr[0]
        try:
            return {name: sha256_of(path) for name, path in files.items()}
        except OSError as error:
            raise HarnessError(f"cannot read {error.filename}: {error.strerror}") from error

    def _search_folder(self) -> Path:
        """The library folder, or links into it where putting it on the loader's path would not do.

        hip-python opens `libamdhip64.so`, a name that wheels and distributions' runtime packages lack. And a
        folder shared with other software would replace the libraries of bash or Python.
        """
        folder = self.library.parent
        in_conda = (self.root / "conda-meta").is_dir()
        shared = self.origin != conda.ORIGIN and (in_conda or (folder / "libc.so.6").exists())
        if not shared and (folder / f"{HIP}.so").exists():
            return folder

        def link(view: Path) -> None:
            own = {library: names_of(library, folder) for library in ROCM_LIBRARIES}
            # $ORIGIN is the link's folder, so what the libraries find through it must be there too.
            targets = [path for names in own.values() for path in names] if shared else [*folder.iterdir()]
            if in_conda:
                targets += [path for path in loaded_with(targets) if path.parent == folder]
            links = {f"{library}.so": names[0] for library, names in own.items() if names}
            for name, target in (links | {path.name: path for path in targets}).items():
                (view / name).symlink_to(target)

        key = hashlib.sha256(os.fsencode(f"{self.library} {_stamp(self.library)} {_stamp(folder)}"))
        return cached(f"links/{key.hexdigest()[:16]}", link)


def sha256_of(path: Path) -> str:
    return _sha256(path, _stamp(path))


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@functools.lru_cache(maxsize=32)
def _sha256(path: Path, _stamp: object) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(MiB):
            digest.update(chunk)
    return digest.hexdigest()

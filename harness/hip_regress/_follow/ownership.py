"""Tells the user's files from those of ROCm, the system and installed packages."""

import re
from functools import lru_cache
from pathlib import Path

from hip_regress._cache import cache_root

_SYSTEMS = re.compile(r"(/usr(/local)?)?/(lib(64|exec)?|s?bin|include|share)/|/opt/rocm|/rustc/|/rust/deps/")
_PACKAGES = re.compile(
    r"/(site-packages|dist-packages|lib(64)?/python3[.\dt]*|\.cargo/(registry|git)|\.rustup|_deps"
    r"|include/(c\+\+|hip|hsa|thrust|rocprim|hipcub)|googletest)/"
)
_NEVER_OWN = re.compile(
    r"(lib(c|m|dl|pthread|stdc\+\+|c\+\+|gcc_s|gomp|omp|ffi|[atu]b?san|gtest|gtest_main|gmock|python3"
    r"|amdhip64|hsa-runtime64|hiprtc|amd_comgr|rccl|hip(blas|blaslt|cub|fft|rand|solver|sparse)"
    r"|roc(blas|fft|rand|solver|sparse|shmem)|MIOpen|hip-regress)|ld-linux|follower|python3?|_ctypes)([.-]|$)"
)


@lru_cache(maxsize=4096)
def is_installed(path: Path) -> bool:
    """Whether the file is the system's or a package's, rather than in a project of the user's."""
    if _SYSTEMS.match(str(path)) or _PACKAGES.search(str(path)) or path.is_relative_to(cache_root()):
        return True
    # Python's environments have programs and libraries too, and ROCm may lie anywhere.
    prefixes = [folder.parent for folder in path.parents if folder.name in ("bin", "lib", "include")]
    return any(
        (prefix / "conda-meta").is_dir()
        or (prefix / ".info/version").exists()
        or any(prefix.glob("lib/python3*"))
        for prefix in prefixes
    )


def may_be_own(binary: Path) -> bool:
    """The user may have installed a library of their own, which only its debug information can tell."""
    return not (_NEVER_OWN.match(binary.name) or binary.is_relative_to(cache_root()))

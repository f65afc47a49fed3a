"""A pinned release in the shape of /opt/rocm, so that a user's command can build against it.

The tree is small: links to the release's libraries and headers, CMake's packages, and scripts in the place of
the compilers, which install those when they first run.
"""

import hashlib
import os
import re
import sys
from functools import partial
from pathlib import Path

from hip_regress._cache import cached
from hip_regress._runtimes import conda, debian
from hip_regress._runtimes.libraries import HIP, ROCM_LIBRARIES, names_of
from hip_regress._runtimes.pinned import install
from hip_regress._runtimes.runtime import Runtime

VARIABLE = "HIP_REGRESS_SDK"
RUNTIME_LINK = ".runtime"
# HIP keeps its ABI within a major version, and we have no package of the headers of conda-forge's releases.
HEADERS = {"6": "headers-6.4.3", "7": "headers-7.2.4"}
COMPILERS = ("bin/hipcc", "bin/hipconfig", "bin/rocm_agent_enumerator", "llvm/bin/clang", "llvm/bin/clang++")

TEMPLATES = Path(__file__).with_name("sdk_files")
_LINKERS = "hip-regress-linkers"  # linker.sh knows this name
_COPIES = {
    **dict.fromkeys(COMPILERS, "compiler.sh"),
    **dict.fromkeys((f"{_LINKERS}/{name}" for name in ("ld", "ld.bfd")), "linker.sh"),
    **{f"lib/cmake/{name}/{name}-config.cmake": f"{name}.cmake" for name in ("hip", "hiprtc", "hip-lang")},
    **{f"lib/cmake/{name}/{name}-config-version.cmake": "version.cmake" for name in ("hip", "hiprtc")},
    "include/hip/hip_version.h": "hip_version.h",
    "share/hip/version": "version.txt",
}


def is_pinned(runtime: Runtime) -> bool:
    return runtime.origin in (conda.ORIGIN, debian.ORIGIN)


def tree_of(runtime: Runtime) -> Path:
    major, minor, patch = re.findall("[0-9]+", runtime.library.name.removeprefix(HIP))[:3]
    values = {"MAJOR": major, "MINOR": minor, "PATCH": patch}
    texts = {
        name: re.sub("@([A-Z]+)@", lambda match: values[match[1]], (TEMPLATES / template).read_text())
        for name, template in _COPIES.items()
    }
    texts[".info/version"] = f"{runtime.release}\n"
    headers = install(HEADERS[major]) / "usr/include"
    key = hashlib.sha256(repr((runtime.root, headers, texts)).encode()).hexdigest()[:8]
    return cached(f"sdk/{runtime.release}-{key}", partial(_fill, runtime, headers, texts))


def environment(runtime: Runtime) -> dict[str, str]:
    """Variables by which compilers, linkers and build systems find the release before any other."""
    tree = tree_of(runtime)
    searched = {
        "PATH": tree / "bin",
        "C_INCLUDE_PATH": tree / "include",
        "CPLUS_INCLUDE_PATH": tree / "include",
        "LIBRARY_PATH": tree / "lib",
        "COMPILER_PATH": tree / _LINKERS,
        "CMAKE_PREFIX_PATH": tree,
    }
    inherited = {"PATH": os.defpath, **os.environ}
    return {
        **{
            name: os.pathsep.join(filter(None, [str(folder), inherited.get(name)]))
            for name, folder in searched.items()
        },
        **dict.fromkeys((VARIABLE, "ROCM_PATH", "HIP_PATH"), str(tree)),
        "HIP_CLANG_PATH": str(tree / "llvm/bin"),  # also for another hipcc, that is called by its full path
        "HIP_REGRESS_PYTHON": sys.executable,
    }


def _fill(runtime: Runtime, headers: Path, texts: dict[str, str], tree: Path) -> None:
    for name, text in texts.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
        if text.startswith("#!"):
            (tree / name).chmod(0o755)
    own_hsa = runtime.root / "include/hsa"
    links = {RUNTIME_LINK: runtime.root, "include/hsa": own_hsa if own_hsa.is_dir() else headers / "hsa"}
    links |= {f"include/hip/{path.name}": path for path in (headers / "hip").iterdir()}
    for library in ROCM_LIBRARIES:
        links |= {f"lib/{path.name}": path for path in names_of(library, runtime.library.parent)}
    for name in links.keys() - texts.keys():
        (tree / name).symlink_to(links[name])

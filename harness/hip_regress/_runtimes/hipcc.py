"""Lets the machine's hipcc work beside another runtime, and build for that runtime.

hipcc and clang look for their own files in ROCM_PATH, which must name the runtime for hip-python and for
users' programs. So they start through scripts that first put back the variables that they came with.
"""

import hashlib
import os
import shlex
import shutil
from functools import partial
from pathlib import Path

from hip_regress._cache import cached
from hip_regress._errors import HarnessError
from hip_regress._release import Release
from hip_regress._runtimes import Runtime

_RESTORED = ("ROCM_PATH", "HIP_CLANG_PATH", "LD_LIBRARY_PATH", "LD_AUDIT")


def hipcc_environment(runtime: Runtime, target: str, program: str) -> dict[str, str]:
    """`program` is about to run, and may be a hipcc that is not on PATH."""
    hipcc = shutil.which(program if os.path.basename(program) == "hipcc" else "hipcc")
    if hipcc is None:
        return {}
    variables = {"HCC_AMDGPU_TARGET": os.environ.get("HCC_AMDGPU_TARGET", target)}
    if (runtime.root / "llvm/bin").is_dir():  # the runtime has a compiler of its own, which hipcc will find
        return variables
    scripts = _scripts(Path(hipcc).absolute())
    key = hashlib.sha256(repr(scripts).encode()).hexdigest()[:16]
    try:
        folder = cached(f"hipcc/{key}", partial(_write, scripts))
    except HarnessError:  # a warm cache may be read-only, and few programs need hipcc
        return variables
    # With --as-needed, the linker drops hipcc's own HIP, which comes later.
    link = ["-Xlinker", str(runtime.library), "-Wl,--as-needed,--allow-shlib-undefined"]
    variables |= {
        "PATH": os.pathsep.join([str(folder / "bin"), *os.get_exec_path()]),
        "HIP_CLANG_PATH": str(folder),  # for a hipcc that is called by its full path
        "HIPCC_LINK_FLAGS_APPEND": f"{shlex.join(link)} {os.environ.get('HIPCC_LINK_FLAGS_APPEND', '')}",
    }
    if runtime.release and runtime.release < Release(6, 4):  # it cannot load a newer clang's default
        inherited = os.environ.get("HIPCC_COMPILE_FLAGS_APPEND", "")
        variables["HIPCC_COMPILE_FLAGS_APPEND"] = f"-mcode-object-version=5 {inherited}"
    return variables


def _scripts(hipcc: Path) -> dict[str, str]:
    restore = "".join(
        f"export {name}={shlex.quote(os.environ[name])}\n" if name in os.environ else f"unset {name}\n"
        for name in _RESTORED
    )
    hipconfig = shlex.quote(str(hipcc.with_name("hipconfig")))
    programs = {"bin/hipcc": shlex.quote(str(hipcc)), "bin/hipconfig": hipconfig}
    programs |= {name: f'"$({hipconfig} --hipclangpath)/{name}"' for name in ("clang", "clang++")}
    return {name: f'#!/bin/sh\n{restore}exec {program} "$@"\n' for name, program in programs.items()}


def _write(scripts: dict[str, str], folder: Path) -> None:
    (folder / "bin").mkdir()
    for name, text in scripts.items():
        (folder / name).write_bytes(os.fsencode(text))
        (folder / name).chmod(0o700)

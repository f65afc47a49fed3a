"""Starts a user's command on a runtime, with the compilers set to build for that runtime."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hip_regress._cache import cached
from hip_regress._errors import HarnessError, UsageError
from hip_regress._progress import notice
from hip_regress._runtimes import sdk
from hip_regress._runtimes.hipcc import code_object_flags
from hip_regress._runtimes.mixing import check_pairing, check_program, check_same_hip
from hip_regress._runtimes.runtime import Runtime

_LOADER_FAILURE = 127  # the exit status of a program that lacks a library or a symbol
_LAUNCHERS = ("env", "nice", "nohup", "stdbuf", "taskset", "time", "timeout")
_RESTORED = ("ROCM_PATH", "HIP_CLANG_PATH", "LD_LIBRARY_PATH", "LD_AUDIT")


@dataclass(frozen=True)
class Command:
    runtime: Runtime
    words: Sequence[str]
    environment: Mapping[str, str]

    @classmethod
    def of(
        cls, runtime: Runtime, words: Sequence[str], target: str, variables: Mapping[str, str]
    ) -> "Command":
        """A hipcc that it runs builds for the GPU `target`. `variables` are added to its environment."""
        building = _build_environment(runtime, target, words[0])
        return cls(runtime, words, {**os.environ, **runtime.environment(), **variables, **building})

    def check(self) -> None:
        """Raises if the program that it plainly starts would load another runtime than this one."""
        # Any mixture of HIP and ROCr that links will do, since nothing is judged by the release.
        check_pairing(self.runtime, self.environment, release_is_stated=True)
        for word in self.words:
            if word.startswith("LD_"):
                return  # the command chooses its libraries itself
            program = shutil.which(word)
            if program and os.path.basename(program) not in _LAUNCHERS:
                check_program(self.runtime, Path(program), self.environment)
                return

    def check_loaded(self, libraries: Iterable[Path]) -> None:
        """Raises if one of the HIP libraries that its processes have loaded is not this runtime's."""
        if not any(word.startswith("LD_") for word in self.words):  # Then it chooses its libraries itself.
            check_same_hip(self.runtime, libraries)

    def start(self, variables: Mapping[str, str], **settings: Any) -> subprocess.Popen[bytes]:
        """`variables` are added, such as a device's. `settings` are Popen's."""
        try:
            return subprocess.Popen(self.words, env={**self.environment, **variables}, **settings)
        except OSError as error:
            raise UsageError(f"cannot run {self.words[0]}: {error.strerror}; check its path") from error

    def exit_status(self, returncode: int) -> int:
        """As a shell gives it. If the loader gave up on a program that is built for another HIP, says so."""
        if returncode == _LOADER_FAILURE:
            in_shell_lines = re.findall(r"""[^\s;&|()<>'"]+""", " ".join(self.words))
            for program in filter(None, map(shutil.which, dict.fromkeys([*self.words, *in_shell_lines]))):
                check_program(self.runtime, Path(program), self.environment)
        return returncode if returncode >= 0 else 128 - returncode


def _build_environment(runtime: Runtime, target: str, program: str) -> dict[str, str]:
    variables = {"HCC_AMDGPU_TARGET": os.environ.get("HCC_AMDGPU_TARGET", target)}
    try:
        found = sdk.environment(runtime) if sdk.is_pinned(runtime) else _machines_hipcc(runtime, program)
    except HarnessError as error:  # A warm cache may be read-only or offline, and few commands build.
        notice(f"the command runs, but cannot build against this ROCm: {error}")
        return variables
    return variables | found


def _machines_hipcc(runtime: Runtime, program: str) -> dict[str, str]:
    """For a runtime that is not pinned. `program` is about to run, and may be a hipcc that is not on PATH.

    hipcc and clang look for their own files in ROCM_PATH, which must name the runtime for hip-python and for
    users' programs. So they start through scripts that first put back the variables that they came with.
    """
    hipcc = shutil.which(program if os.path.basename(program) == "hipcc" else "hipcc")
    if hipcc is None or (runtime.root / "llvm/bin").is_dir():  # hipcc finds a runtime's own compiler
        return {}
    scripts = _hipcc_scripts(Path(hipcc).absolute())
    key = hashlib.sha256(repr(scripts).encode()).hexdigest()[:16]
    folder = cached(f"hipcc/{key}", partial(_write_scripts, scripts))
    # With --as-needed, the linker drops hipcc's own HIP, which comes later.
    link = ["-Xlinker", str(runtime.library), "-Wl,--as-needed,--allow-shlib-undefined"]
    variables = {
        "PATH": os.pathsep.join([str(folder / "bin"), *os.get_exec_path()]),
        "HIP_CLANG_PATH": str(folder),  # for a hipcc that is called by its full path
        "HIPCC_LINK_FLAGS_APPEND": f"{shlex.join(link)} {os.environ.get('HIPCC_LINK_FLAGS_APPEND', '')}",
    }
    if flags := code_object_flags(runtime.release):
        inherited = os.environ.get("HIPCC_COMPILE_FLAGS_APPEND", "")
        variables["HIPCC_COMPILE_FLAGS_APPEND"] = " ".join([*flags, inherited])
    return variables


def _hipcc_scripts(hipcc: Path) -> dict[str, str]:
    restore = "".join(
        f"export {name}={shlex.quote(os.environ[name])}\n" if name in os.environ else f"unset {name}\n"
        for name in _RESTORED
    )
    hipconfig = shlex.quote(str(hipcc.with_name("hipconfig")))
    programs = {"bin/hipcc": shlex.quote(str(hipcc)), "bin/hipconfig": hipconfig}
    programs |= {name: f'"$({hipconfig} --hipclangpath)/{name}"' for name in ("clang", "clang++")}
    return {name: f'#!/bin/sh\n{restore}exec {program} "$@"\n' for name, program in programs.items()}


def _write_scripts(scripts: dict[str, str], folder: Path) -> None:
    (folder / "bin").mkdir()
    for name, text in scripts.items():
        (folder / name).write_bytes(os.fsencode(text))
        (folder / name).chmod(0o700)

"""Compiles a kernel for the device, once per source, target and compiler."""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hip_regress import _runtimes
from hip_regress._cache import cached
from hip_regress._errors import HarnessError
from hip_regress._package import KERNELS
from hip_regress._release import Release
from hip_regress._runtimes import Runtime, conda, debian
from hip_regress._runtimes.libraries import ROCM_LIBRARIES
from hip_regress._runtimes.mixing import check_loaded, own_files
from hip_regress._session.testbed import Testbed
from hip_regress._wire.leftovers import OWNER_VARIABLE

_COMPILE = Path(__file__).resolve().parent.parent / "_worker" / "compile_kernel.py"
_HIPRTC = "libhiprtc"


class _CompileError(Exception):
    """Another compiler may do better."""


def kernel_image(testbed: Testbed, name: str, source: Path | None) -> bytes:
    path = Path(source or KERNELS / f"{name}.cu")
    try:
        text = path.read_bytes()
    except OSError as error:
        raise HarnessError(f"cannot read the kernel {path}: {error.strerror}") from error
    complaint = ""
    for compiler in _compilers(testbed):
        key = hashlib.sha256(repr((testbed.device.info.target, _identity(testbed, compiler), text)).encode())
        try:
            folder = cached(f"kernels/{key.hexdigest()[:24]}", partial(_compile, testbed, compiler, path))
        except _CompileError as error:
            complaint = str(error)
        else:
            return (folder / "image").read_bytes()
    raise HarnessError(f"cannot compile {path} for {testbed.device.info.target}: {complaint}")


def _compilers(testbed: Testbed) -> Iterator[Runtime | None]:
    """hiprtc ends the process in conda-forge's 6.0.2 and 6.1.0. What 6.3.3 compiles loads on both."""
    runtime = testbed.runtime
    if runtime is None:
        yield None
        return
    is_old = runtime.release is not None and runtime.release < Release(6, 3)
    if not (is_old and runtime.origin == "conda-forge"):
        yield runtime
    may_download = not testbed.is_hardware or (runtime.root / "conda-meta").is_dir()
    if may_download and (is_old or not own_files(runtime, _HIPRTC)):
        yield _runtimes.resolve(_runtimes.DEFAULT)


def _identity(testbed: Testbed, compiler: Runtime | None) -> object:
    """Two builds can share a release, and one can be replaced where it lies."""
    if compiler is None:
        return testbed.device.info.driver_version
    options = sorted(variable for variable in os.environ.items() if variable[0].startswith("HIPRTC_"))
    # Its folder is named by its packages' checksums. Its files' times change when a cache is copied.
    if compiler.origin in (conda.ORIGIN, debian.ORIGIN):
        return compiler.root.name, options
    files = [path for library in ROCM_LIBRARIES for path in own_files(compiler, library)]
    return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files], options


def _compile(testbed: Testbed, compiler: Runtime | None, source: Path, folder: Path) -> None:
    environment = compiler.environment() if compiler else {}
    try:
        child = subprocess.run(
            [sys.executable, _COMPILE, source, testbed.device.info.target, folder / "image"],
            env={**os.environ, **environment, OWNER_VARIABLE: str(testbed.workspace.path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120 * testbed.timeout_scale,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise HarnessError(f"compiling {source} timed out; try a larger --timeout-scale") from error
    if child.returncode or not (folder / "image").exists():
        raise _CompileError(child.stderr.decode(errors="replace").strip()[-2000:])
    if compiler:
        try:
            check_loaded(
                compiler, "the compiler", json.loads((folder / "libraries.json").read_text()), _HIPRTC
            )
        except HarnessError as error:
            raise _CompileError(error) from error
